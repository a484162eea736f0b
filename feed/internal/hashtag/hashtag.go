// Package hashtag finds hashtags in text.
package hashtag

import (
	"regexp"
	"slices"
	"strings"

	"github.com/imserver/imserver/search/words"
)

const (
	// MaxBytes is the length of the longest hashtag.
	MaxBytes = 256
	// maxEach is how many of a text's hashtags count.
	maxEach = 100
)

// The syntax is a profile of UAX #31's for hashtags. It leaves out emoji, + and -, which end one here, and
// takes joiners and the punctuation that some scripts write within a word only between other characters.
const (
	signs  = "#＃﹟"
	run    = `[\pL\p{Nl}\p{Nd}\p{Pc}][\pL\p{Nl}\p{Nd}\p{Pc}\pM]*`
	medial = `[\x{200C}\x{200D}\x{AD}·・･゠׳״་]`
	name   = run + `(?:` + medial + `+(?:\pM+|` + run + `)+)*`
	// A URL runs to a space, or to the punctuation of a script that has none.
	url = `(?:[a-zA-Z]+://|(?i:www)\.|[a-zA-Z0-9]\.[a-zA-Z]{2,}/)[^\s\p{Z}<>"、。，！？；「」（）]*`
)

var (
	urlOrHashtag = regexp.MustCompile(url + `|[` + signs + `](` + name + `)`)
	lone         = regexp.MustCompile(`^[` + signs + `]?(` + name + `)$`)
)

// fold gives all the spellings of a hashtag one form, which is empty for what is too long or has nothing to see.
func fold(hashtag string) string {
	if len(hashtag) > MaxBytes {
		return ""
	}
	return words.Fold(hashtag)
}

// Parse returns the folded form of one hashtag, with or without its #, if it is one.
func Parse(hashtag string) (folded string, valid bool) {
	if match := lone.FindStringSubmatch(hashtag); match != nil {
		folded = fold(match[1])
	}
	return folded, folded != ""
}

// In returns the folded forms of a text's hashtags, each once.
func In(text string) (found []string) {
	for word := range strings.SplitSeq(text, " ") {
		if !strings.ContainsAny(word, signs) {
			continue // the pattern is slow, and no match has a space
		}
		for _, match := range urlOrHashtag.FindAllStringSubmatch(word, -1) {
			if folded := fold(match[1]); folded != "" && len(found) < maxEach && !slices.Contains(found, folded) {
				found = append(found, folded)
			}
		}
	}
	return found
}
