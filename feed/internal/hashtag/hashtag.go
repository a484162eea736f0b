// Package hashtag finds hashtags in text.
package hashtag

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const (
	// MaxBytes is the length of the longest hashtag.
	MaxBytes = 256
	// maxEach is how many of a text's hashtags count.
	maxEach = 100
)

const (
	name = `[\pL\pM\p{Nd}_]+`
	// A URL runs to a space, or to the punctuation of a script that has none.
	url = `(?:[a-zA-Z]+://|(?i:www)\.|[a-zA-Z0-9]\.[a-zA-Z]{2,}/)[^\s\p{Z}<>"、。，！？；「」（）]*`
)

var (
	urlOrHashtag = regexp.MustCompile(url + `|#` + name)
	lone         = regexp.MustCompile(`^#?` + name + `$`)
)

// fold gives all the spellings of a hashtag one form.
func fold(hashtag string) string {
	return norm.NFKC.String(cases.Fold().String(norm.NFKC.String(strings.TrimPrefix(hashtag, "#"))))
}

// Parse returns the folded form of one hashtag, with or without its #, if it is one.
func Parse(hashtag string) (_ string, valid bool) {
	if len(strings.TrimPrefix(hashtag, "#")) > MaxBytes || !lone.MatchString(hashtag) {
		return "", false
	}
	return fold(hashtag), true
}

// In returns the folded forms of a text's hashtags, each once.
func In(text string) (found []string) {
	if !strings.Contains(text, "#") {
		return nil
	}
	for word := range strings.SplitSeq(text, " ") {
		if !strings.Contains(word, "#") {
			continue // the pattern is slow, and no match has a space
		}
		for _, match := range urlOrHashtag.FindAllString(word, -1) {
			if match[0] != '#' || len(match) > 1+MaxBytes || len(found) == maxEach {
				continue
			}
			if folded := fold(match); !slices.Contains(found, folded) {
				found = append(found, folded)
			}
		}
	}
	return found
}
