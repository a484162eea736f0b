package filter

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Package regexp takes microseconds for each pattern even on a short text. Nearly every pattern needs some
// literal, or so many digits, and nearly every text lacks them, which is far quicker to see.

// summary is what prefilters are shown of a text.
type summary struct {
	caseless string
	// below counts, for each ASCII character, the text's characters that sort before it.
	below [utf8.RuneSelf + 1]int32
}

func summarise(text string) *summary {
	s := &summary{caseless: caseless(text)}
	for i := range len(text) {
		if text[i] < utf8.RuneSelf {
			s.below[text[i]+1]++
		}
	}
	for c := range utf8.RuneSelf {
		s.below[c+1] += s.below[c]
	}
	return s
}

// caseless replaces each character with the first of those that (?i) takes for the same.
func caseless(text string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToUpper(r)
		}
		next := unicode.SimpleFold(r) // which goes up through them, and then wraps round to the first
		for next > r {
			next = unicode.SimpleFold(next)
		}
		return next
	}, text)
}

// prefilter is false only for a text in which its pattern has no match.
type prefilter func(*summary) bool

// prefilterOf returns that of an expression which must match so many times.
func prefilterOf(re *syntax.Regexp, times int) prefilter {
	switch re.Op {
	case syntax.OpLiteral:
		literal := caseless(string(re.Rune))
		return func(s *summary) bool { return strings.Count(s.caseless, literal) >= times }
	case syntax.OpCharClass:
		return needsASCII(re.Rune, times)
	case syntax.OpCapture, syntax.OpPlus:
		return prefilterOf(re.Sub[0], times)
	case syntax.OpRepeat:
		if re.Min > 0 {
			return prefilterOf(re.Sub[0], times*re.Min)
		}
	case syntax.OpConcat:
		all := prefiltersOf(re.Sub, times)
		return func(s *summary) bool { return !slices.ContainsFunc(all, func(p prefilter) bool { return !p(s) }) }
	case syntax.OpAlternate:
		some := prefiltersOf(re.Sub, 1)
		return func(s *summary) bool { return slices.ContainsFunc(some, func(p prefilter) bool { return p(s) }) }
	}
	return func(*summary) bool { return true }
}

func prefiltersOf(subs []*syntax.Regexp, times int) (all []prefilter) {
	for _, sub := range subs {
		all = append(all, prefilterOf(sub, times))
	}
	return all
}

// needsASCII counts the characters of a class, given as pairs of a first and a last. It passes any text if the
// class has more than ASCII.
func needsASCII(ranges []rune, times int) prefilter {
	return func(s *summary) bool {
		count := 0
		for i := 0; i < len(ranges); i += 2 {
			if ranges[i+1] >= utf8.RuneSelf {
				return true
			}
			count += int(s.below[ranges[i+1]+1] - s.below[ranges[i]])
		}
		return count >= times
	}
}
