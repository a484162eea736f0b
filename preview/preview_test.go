package preview

import (
	"strings"
	"testing"
)

func TestLinksEndWhereTheirSentenceGoesOn(t *testing.T) {
	for text, want := range map[string]string{
		"see https://a.test/x?y=1#z.":                                               "https://a.test/x?y=1#z",
		"(HTTP://a.test/x), [b](http://b.test) <http://c.test>":                     "HTTP://a.test/x http://b.test http://c.test",
		"https://a.test/Go_(game)!":                                                 "https://a.test/Go_(game)",
		"(https://a.test/Go_(game))":                                                "https://a.test/Go_(game)",
		"看https://a.test/页，好":                                                       "https://a.test/页",
		"http://a http://a http://b http://c http://d":                              "http://a http://b http://c",
		"ftp://a.test http:// https://. http://a.test/" + strings.Repeat("x", 3000): "",
	} {
		if got := strings.Join(linksIn(text), " "); got != want {
			t.Errorf("%.60q has the links %q, want %q", text, got, want)
		}
	}
}
