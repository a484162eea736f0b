package words

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// plainlyMatches tries each phrase at each word of the text.
func plainlyMatches(p Pattern, text string) bool {
	fits := func(w, found word) bool {
		return w.isWhole(found) || w.starred && strings.HasPrefix(found.text, w.text)
	}
	all := split(Fold(text))
	return !slices.ContainsFunc(p, func(ph phrase) bool {
		for rest := all; len(rest) >= len(ph); rest = rest[1:] {
			if slices.EqualFunc(ph, rest[:len(ph)], fits) {
				return false
			}
		}
		return true
	})
}

func TestTheMatcherAgreesWithAPlainScan(t *testing.T) {
	random, matches := rand.New(rand.NewPCG(3, 6)), 0
	spellings := []string{"a ", "a ", "a ", "ab ", "abc-", "猫", "猫 "}
	for range 1000 {
		text := make([]string, 1+random.IntN(200))
		for i := range text {
			text[i] = spellings[random.IntN(len(spellings))]
		}
		q := ""
		for range 1 + random.IntN(3) {
			from := random.IntN(len(text))
			quoted := slices.Clone(text[from : from+1+random.IntN(len(text)-from)])
			quoted[random.IntN(len(quoted))] = []string{"a* ", "a* ", "ab* ", "a ", "猫"}[random.IntN(5)]
			q += `"` + strings.Join(quoted, "") + `" `
		}
		pattern, whole := Parse(q), strings.Join(text, "")
		want := plainlyMatches(pattern, whole)
		if pattern.Matcher().Matches(whole) != want {
			t.Fatalf("%s in %q: want %t", q, whole, want)
		}
		if want {
			matches++
		}
	}
	if matches < 100 || matches > 900 {
		t.Errorf("%d of 1,000 matched, which tries too little of one side", matches)
	}
}

// A matcher that takes each word once, and keeps none, cannot go back to try a phrase at another place.
func TestALongPhraseTakesOnePassOverAText(t *testing.T) {
	const length = 16_000
	m, text := Parse(`"`+strings.Repeat("a ", 509)+`b"`).Matcher(), strings.Repeat("a ", length-1)+"b"
	taken, found := 0, make(bitset, len(m.last))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	m.scan(func(yield func(word) bool) {
		wordsIn(text)(func(w word) bool { taken++; return yield(w) })
	}, found)
	runtime.ReadMemStats(&after)
	if kept := after.TotalAlloc - before.TotalAlloc; taken != length || kept >= length || !slices.Equal(found, m.last) {
		t.Errorf("it took %d words of %d, allocated %d bytes, and found %x of %x", taken, length, kept, found, m.last)
	}
}

func TestAWordHasABoundedNumberOfTerms(t *testing.T) {
	want := []string{"a*", "ab*", "abc*", "abcd*", "abcde*", "abcdef*", "abcdefg*", "abcdefgh*", "abcdefghijk", "猫"}
	if got := Terms("abcdefghijk 猫"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzMatcher(f *testing.F) {
	f.Add(`"a b*" 在吗 10.0.1`, "在吗？A bc 10.0.1.2")
	f.Add(`"a a b`, "a a a")
	f.Fuzz(func(t *testing.T, q, text string) {
		if p := Parse(q); len(p) > 0 && p.Matcher().Matches(text) != plainlyMatches(p, text) {
			t.Errorf("a plain scan disagrees on %q in %q", q, text)
		}
	})
}
