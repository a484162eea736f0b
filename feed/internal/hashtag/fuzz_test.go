package hashtag

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzHashtags(f *testing.F) {
	f.Add("#Go and ＃猫 #ǅ https://example.com/#no #ß")
	f.Fuzz(func(t *testing.T, text string) {
		found := In(text)
		if len(slices.Compact(slices.Sorted(slices.Values(found)))) != len(found) || len(found) > maxEach {
			t.Fatalf("found %q", found)
		}
		for _, hashtag := range found {
			if hashtag == "" || !utf8.ValidString(hashtag) || strings.Contains(hashtag, "\x00") {
				t.Fatalf("%q cannot name a partition", hashtag)
			}
		}
		if asked, valid := Parse(text); valid && !slices.Contains(In("#"+strings.TrimPrefix(text, "#")), asked) {
			t.Fatalf("a post with %q is not listed under it", text)
		}
	})
}
