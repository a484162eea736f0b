package filter

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/imserver/imserver/search/words"
)

func compile(t testing.TB, filters ...*filter) *matcher {
	t.Helper()
	m := new(matcher)
	for _, f := range filters {
		if err := m.add(f); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

var masks = &filter{
	Action: mask, Patterns: []string{`\d{3}-\d{4}`, `(?i)bit\.ly/\w+`},
	Words: []string{"darn", "Straße", "café", "son of a gun", "c++", "f*ck", "傻瓜", "ばか", "ガキ", "바보", "ควาย", "🖕", "❤", "office", "株式"},
}

func TestAMaskCoversEachCharacterOfTheOriginal(t *testing.T) {
	m := compile(t, masks)
	for text, want := range map[string]string{
		"DARN it, darn.":                 "**** it, ****.",
		"darned undarn darn2":            "darned undarn darn2",
		"ßßß STRASSE straße darn":        "ßßß ******* ****** ****",
		"ＤＡＲＮ é cafe\u0301 CAFE!":        "**** é ***** ****!",
		"da\u00adrn o\ufb03ce x":         "***** **** x",
		"a Son  of-a gun; son of a bun":  "a *************; son of a bun",
		"c, C++ and f*ck, fo ck":         "c, *** and ****, fo ck",
		"你是傻瓜吗 傻 瓜":                      "你是**吗 傻 瓜",
		"はか ばか は\u00ad\u3099か darn ｶﾞｷだ": "はか ** **** **** ***だ",
		"이 바보야 ไอ้ควายนี่":               "이 **야 ไอ้****นี่",
		"so🖕 ❤\ufe0f!":                   "so* **!",
		"x㍿y":                            "x*y",
		"é 555-0100 or BIT.LY/x1 darn":   "é ******** or ********* ****",
	} {
		if got := m.judge("", text).text; got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}

func TestOnlyMatchesThatReachTheNewTextCount(t *testing.T) {
	m := compile(t, masks, &filter{Action: refuse, Words: []string{"ass"}}, &filter{nameRequest{"scams"}, []string{"wire", "cash"}, nil, "report"})
	for _, c := range []struct {
		earlier, text string
		want          verdict
	}{
		{"é caf", "é here", verdict{text: "* here", maskEarlier: 3}},
		{"傻", "瓜", verdict{text: "*", maskEarlier: 1}},
		{"cl", "ass", verdict{text: "ass"}},
		{"a", "ss", verdict{text: "ss", refused: true}},
		{"ass, wire, darn", " more", verdict{text: " more"}},
		{"", "wire cash, darn", verdict{text: "wire cash, ****", reporters: []string{"scams"}}},
	} {
		if got := m.judge(c.earlier, c.text); fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%q after %q gives %+v, want %+v", c.text, c.earlier, got, c.want)
		}
	}
}

func TestPastTheLimitOfMatchesTheRestIsMasked(t *testing.T) {
	got := compile(t, &filter{Action: mask, Patterns: []string{"x"}}).judge("", strings.Repeat("x ", maxMatches+2)).text
	if want := strings.Repeat("* ", maxMatches) + "****"; got != want {
		t.Errorf("got %q", got)
	}
}

// FuzzFilter holds words to what search finds, and patterns to package regexp with no prefilter.
func FuzzFilter(f *testing.F) {
	f.Add("STRASSE", `(?i)kiss`, "die Straße, \u212aiſS")
	f.Add("ばか", `(?:\d[ -]?){4}|[à-ü]{2}`, "は\u00ad\u3099か 1 2-34")
	f.Add("가", `(a|bc){2}x*[^a]`, "ㄱㅏ abcé")
	f.Add("a b", `^\pL+(?:ab){0,2}$`, "A\u0301 ㍿ b")
	f.Fuzz(func(t *testing.T, word, source, text string) {
		if !utf8.ValidString(word + " " + text) { // which no request has
			return
		}
		if tree, err := syntax.Parse(source, syntax.Perl); err == nil && !prefilterOf(tree, 1)(summarise(text)) && regexp.MustCompile(source).MatchString(text) {
			t.Errorf("the prefilter of %q hides its match in %q", source, text)
		}
		var m matcher
		if m.add(&filter{Action: mask, Words: []string{word}}) != nil {
			return
		}
		masked := m.judge("", text).text
		if !slices.EqualFunc([]rune(text), []rune(masked), func(was, is rune) bool { return is == was || is == '*' }) {
			t.Errorf("%q became %q", text, masked)
		}
		if isPlain := regexp.MustCompile(`^[\pL\pN]+$`).MatchString(words.Fold(word)); isPlain && words.Parse(`"`+word+`"`).Matcher().Matches(text) != (masked != text) {
			t.Errorf("search disagrees that %q turns %q into %q", word, text, masked)
		}
	})
}

// BenchmarkJudge has 10,000 words and 50 patterns, and texts that match none.
func BenchmarkJudge(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(first, letters rune, length int) string {
		return strings.Map(func(rune) rune { return first + random.Int32N(letters) }, strings.Repeat(" ", length))
	}
	f := &filter{Action: refuse, Patterns: []string{
		`\b\d{3}[-. ]?\d{3}[-. ]?\d{4}\b`, `(?:\d[ -]?){13,16}`, `[\w.+-]+@[\w-]+\.[\w.]+`, `https?://\S+`, `\b[A-Z]{2}\d{2}[A-Z0-9]{11,30}\b`,
		`0x[0-9a-fA-F]{40}`, `(?i)whats\s*app|telegram|signal\.me`, `[A-Z]{20,}`, `(?i)\bfree\s+(money|crypto|gift)`, `\b\d{1,3}(\.\d{1,3}){3}\b`,
	}}
	for range 20 {
		f.Patterns = append(f.Patterns, `(?i)\b`+word('a', 26, 5)+`\w*\s+\d+`, `(?i)(`+word('a', 26, 4)+`|`+word('a', 26, 6)+`)\.(com|net)`)
	}
	for range 5000 {
		f.Words = append(f.Words, word('a', 26, 6+random.IntN(4)), word('一', 20000, 2))
	}
	m := compile(b, f)
	for _, c := range [][2]string{
		{"English", "Hi Ann, I'm running a bit late. Could we meet at 6:30 by the station instead? See you soon!"},
		{"French", "Salut Anne, j’ai un peu de retard. On se retrouve à 18 h 30 près de la gare ? À bientôt 🙂"},
		{"Russian", "Привет, Аня! Я немного опаздываю. Встретимся в 18:30 у вокзала?"},
		{"Chinese", "安，你好！我要晚一点到。我们六点半在车站见面好吗？"},
	} {
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if m.judge("", c[1]).refused {
					b.Fatal("it matches")
				}
			}
		})
	}
}
