package words

import (
	"strings"
	"sync"
	"unicode"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/char/asciifolding"
	"github.com/blevesearch/bleve/v2/analysis/lang/ar"
	"github.com/blevesearch/bleve/v2/analysis/lang/fa"
	"github.com/blevesearch/bleve/v2/analysis/lang/in"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Fold gives one form to the spellings that people take for the same: it takes away case, accents, width and
// what is not seen, and chooses among the variants of a letter or a digit. Search, hashtags, directories and
// filters all compare by it, so a change here needs a new Version.
func Fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return strings.ToLower(text)
	}
	text = strings.ToValidUTF8(text, "\uFFFD")
	if strings.ContainsFunc(text, func(r rune) bool { return '\u0900' <= r && r <= '\u0D7F' }) { // Devanagari to Malayalam
		text = filtered(text, in.NewIndicNormalizeFilter())
	}
	text = cases.Fold().String(norm.NFKD.String(abbreviations().Replace(text)))
	return norm.NFC.String(variants().Replace(text))
}

// filtered passes a text through Bleve's ports of Lucene's normalisers, a word at a time since their cost is
// quadratic in the length of a token.
func filtered(text string, filters ...analysis.TokenFilter) string {
	var result strings.Builder
	for word := range strings.SplitAfterSeq(text, " ") {
		tokens := analysis.TokenStream{{Term: []byte(word)}}
		for _, filter := range filters {
			tokens = filter.Filter(tokens)
		}
		result.Write(tokens[0].Term)
	}
	return result.String()
}

// abbreviations puts spaces around each sign that decomposes into several ASCII characters, such as ™ and ½,
// which would otherwise become part of the word before.
var abbreviations = sync.OnceValue(func() *strings.Replacer {
	var pairs []string
	rangetable.Visit(rangetable.Merge(unicode.So, unicode.Sc, unicode.No), func(r rune) {
		spelled := norm.NFKD.String(string(r))
		if len(spelled) > 1 && strings.ContainsFunc(spelled, func(r rune) bool { return r <= unicode.MaxASCII }) {
			pairs = append(pairs, string(r), " "+spelled+" ")
		}
	})
	return strings.NewReplacer(pairs...)
})

// accents are the marks that no one script owns and that writers often leave out. Others, such as Thai vowels
// and the voicing of kana, make another word.
var accents = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x0300, Hi: 0x036f, Stride: 1}, // Latin, Greek and Cyrillic accents
	{Lo: 0x064b, Hi: 0x065f, Stride: 1}, // Arabic vowels
	{Lo: 0x0670, Hi: 0x0670, Stride: 1},
	{Lo: 0x1ab0, Hi: 0x1aff, Stride: 1}, // further accents
	{Lo: 0x1dc0, Hi: 0x1dff, Stride: 1},
	{Lo: 0x20d0, Hi: 0x20ff, Stride: 1}, // keycaps and their like
}}

// variants works on decomposed text in lower case. Of two pairs for one character, the first counts.
var variants = sync.OnceValue(func() *strings.Replacer {
	pairs := []string{
		"ʼ", "'", "ٱ", "ا", "ە", "ه", // the last is what ۀ decomposes to
		"ך", "כ", "ם", "מ", "ן", "נ", "ף", "פ", "ץ", "צ", // Hebrew's final forms
		// Hindi's nasals and nukta. Lucene also merges long vowels with short, which would make a filter's word of another.
		"न्", "\u0902", "\u0901", "\u0902", "\u093c", "",
	}
	replace := func(with func(rune) string, tables ...*unicode.RangeTable) {
		rangetable.Visit(rangetable.Merge(tables...), func(r rune) {
			if plain := with(r); r > unicode.MaxASCII && plain != string(r) {
				pairs = append(pairs, string(r), plain)
			}
		})
	}
	replace(func(rune) string { return "" }, accents, unicode.Cf, unicode.Variation_Selector)
	replace(func(r rune) string {
		if unicode.IsMark(r) {
			return ""
		}
		return filtered(string(r), ar.NewArabicNormalizeFilter(), fa.NewPersianNormalizeFilter())
	}, unicode.Arabic, unicode.Hebrew, unicode.Syriac, rangetable.New(ar.Tatweel))
	replace(func(r rune) string {
		return strings.ToLower(string(asciifolding.New().Filter([]byte(string(r)))))
	}, unicode.Latin, unicode.P)
	digits := 0 // Unicode encodes each script's in a run from 0 to 9
	rangetable.Visit(unicode.Nd, func(r rune) {
		if r > unicode.MaxASCII {
			pairs = append(pairs, string(r), string(rune('0'+digits%10)))
		}
		digits++
	})
	for r := 'ァ'; r <= 'ヶ'; r++ {
		pairs = append(pairs, string(r), string(r-'ァ'+'ぁ'))
	}
	return strings.NewReplacer(pairs...)
})
