package filter

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// maxInstructions bounds what a pattern costs for each byte of a text.
	maxInstructions = 2000
	// maxMatches of one pattern are looked for, since each search may read to the end of the text.
	maxMatches = 100
)

// matcher is all of the filters, compiled. It does not change once it is in use.
type matcher struct {
	filters  int
	words    words.Set[*filter]
	patterns []pattern
}

type pattern struct {
	*regexp.Regexp
	mayMatch prefilter
	of       *filter
}

// add refuses a filter that has a word which would match nothing, or a pattern which is unfit.
func (m *matcher) add(f *filter) error {
	m.filters++
	if err := m.addWords(f); err != nil {
		return problem.At("words", err)
	}
	return problem.At("patterns", m.addPatterns(f))
}

func (m *matcher) addWords(f *filter) error {
	for _, word := range f.Words {
		if len(word) > maxWordBytes {
			return problem.TooLarge.Errorf("the word %s has more than %d bytes", api.Quote(word), maxWordBytes)
		}
		if !m.words.Add(word, f) {
			return problem.Invalid.Errorf("the word %s has no letter, digit or emoji; make it a pattern", api.Quote(word))
		}
	}
	return nil
}

func (m *matcher) addPatterns(f *filter) error {
	for _, source := range f.Patterns {
		tree, err := syntax.Parse(source, syntax.Perl)
		if err != nil {
			return problem.Invalid.Errorf("the pattern %s is not RE2: %.200v", api.Quote(source), err)
		}
		if program, err := syntax.Compile(tree.Simplify()); err != nil || len(program.Inst) > maxInstructions {
			return problem.TooLarge.Errorf("the pattern %s repeats too much", api.Quote(source))
		}
		compiled := regexp.MustCompile(source) // it has just been through the same steps
		if compiled.MatchString("") {
			return problem.Invalid.Errorf("the pattern %s matches an empty text", api.Quote(source))
		}
		m.patterns = append(m.patterns, pattern{compiled, prefilterOf(tree, 1), f})
	}
	return nil
}

// find calls found for each match in a text. Past maxMatches, the rest of the text counts as one.
func (m *matcher) find(text string, found func(f *filter, start, end int)) {
	m.words.Find(text, found)
	if len(m.patterns) == 0 {
		return
	}
	summary := summarise(text)
	for _, p := range m.patterns {
		if !p.mayMatch(summary) {
			continue
		}
		for i, match := range p.FindAllStringIndex(text, maxMatches+1) {
			if i == maxMatches {
				match[1] = len(text)
			}
			found(p.of, match[0], match[1])
		}
	}
}

// verdict is what the filters make of a text.
type verdict struct {
	refused bool
	// reporters name the filters that report it.
	reporters []string
	// text is masked, and so must be the last maskEarlier characters of what came before it.
	text        string
	maskEarlier int
}

// judge looks at a text that continues an earlier one, which may be empty and has been judged already.
func (m *matcher) judge(earlier, text string) verdict {
	v, whole := verdict{text: text}, earlier+text
	var maskUntil []int // for each offset, the furthest end of the masks that start there
	m.find(whole, func(f *filter, start, end int) {
		switch {
		case end <= max(start, len(earlier)):
		case f.Action == refuse:
			v.refused = true
		case f.Action == mask:
			if maskUntil == nil {
				maskUntil = make([]int, len(whole))
			}
			maskUntil[start] = max(maskUntil[start], end)
		case !slices.Contains(v.reporters, f.Name):
			v.reporters = append(v.reporters, f.Name)
		}
	})
	if maskUntil == nil {
		return v
	}
	var masked strings.Builder
	until := 0
	for i, r := range whole {
		until = max(until, maskUntil[i])
		switch {
		case i < len(earlier) && i < until:
			v.maskEarlier++
		case i < len(earlier):
		case i < until:
			masked.WriteByte('*')
		default:
			masked.WriteRune(r)
		}
	}
	v.text = masked.String()
	return v
}
