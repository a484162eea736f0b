package preview

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/imserver/imserver/gateway/api"
)

func FuzzLinks(f *testing.F) {
	f.Add("(see https://a.test/Go_(game)), 看HTTP://b.test/页，好")
	f.Add("http://a http://a) http://b http://c http://d https://.")
	f.Fuzz(func(t *testing.T, text string) {
		links := linksIn(text)
		if len(links) > maxLinks {
			t.Errorf("it found %d links", len(links))
		}
		for _, link := range links {
			if !strings.Contains(text, link) || !api.IsWebURL(link) || len(link) > api.MaxURLBytes {
				t.Errorf("%q was taken for a link in %q", link, text)
			}
		}
	})
}

func FuzzPage(f *testing.F) {
	f.Add(`<title>A &amp; B</title><meta property="OG:Title" content=" a&#10;b "><meta name=description content=x>`)
	f.Add("<title>\xff\x00" + strings.Repeat("页 ", maxTitleRunes))
	f.Fuzz(func(t *testing.T, page string) {
		for _, said := range readHead(strings.NewReader(page)) {
			line := tidy(said, maxTitleRunes)
			if !utf8.ValidString(line) || utf8.RuneCountInString(line) > maxTitleRunes || strings.ContainsAny(line, "\r\n") {
				t.Errorf("%q is not one short line", line)
			}
		}
	})
}
