package preview

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"

	"github.com/imserver/imserver/gateway/api"
)

const (
	// fetchTimeout is for one page or one image, with its redirects and its body.
	fetchTimeout   = 5 * time.Second
	maxRedirects   = 5
	maxHeaderBytes = 64 << 10
	// The bounds on bodies count bytes after any decompression.
	maxPageBytes, maxImageBytes = 1 << 20, 2 << 20

	maxTitleRunes, maxDescriptionRunes = 300, 1000
)

// newClient uses no proxy, which would dial in its place, and keeps no cookies and no connections.
func newClient(allowPrivate bool) *http.Client {
	dialer, _ := api.GuardedDialer(fetchTimeout, allowPrivate)
	return &http.Client{
		Timeout:   fetchTimeout,
		Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes},
		CheckRedirect: func(_ *http.Request, earlier []*http.Request) error {
			if len(earlier) > maxRedirects {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// fetchAll leaves out the links that fail. They are not tried again.
func (s *Service) fetchAll(ctx context.Context, author string, links []string) []Preview {
	previews := make([]Preview, len(links))
	var all sync.WaitGroup
	for i, link := range links {
		all.Go(func() { previews[i] = s.fetch(ctx, author, link) })
	}
	all.Wait()
	return slices.DeleteFunc(previews, func(p Preview) bool { return p.Title+p.Description+p.Image == "" })
}

func (s *Service) fetch(ctx context.Context, author, link string) Preview {
	response, page := s.get(ctx, link, "text/html", maxPageBytes)
	if page == nil {
		return Preview{}
	}
	decoded, err := charset.NewReader(bytes.NewReader(page), response.Header.Get("Content-Type"))
	if err != nil {
		return Preview{}
	}
	said := readHead(decoded)
	p := Preview{
		URL:         link,
		Title:       tidy(cmp.Or(said["og:title"], said["twitter:title"], said["<title>"]), maxTitleRunes),
		Description: tidy(cmp.Or(said["og:description"], said["twitter:description"], said["description"]), maxDescriptionRunes),
	}
	source := cmp.Or(said["og:image"], said["twitter:image"])
	if address, err := response.Request.URL.Parse(source); err == nil && source != "" && author != "" { // a file needs an uploader
		if _, image := s.get(ctx, address.String(), "", maxImageBytes+1); len(image) <= maxImageBytes {
			p.Image, _ = s.files.KeepPicture(ctx, author, image) // a preview does without one
		}
	}
	return p
}

// get returns the start of a body whose type begins with kind, or nil if there is none to be had.
func (s *Service) get(ctx context.Context, link, kind string, limit int64) (*http.Response, []byte) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, nil
	}
	request.Header.Set("User-Agent", "imserver (link preview bot)")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, nil
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), kind) {
		return nil, nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	if err != nil {
		return nil, nil
	}
	return response, body
}

// readHead returns the first content of each of a page's meta tags by name, and its title as "<title>".
// It builds no tree, so its cost is linear whatever the page.
func readHead(page io.Reader) map[string]string {
	said, tokens := map[string]string{}, html.NewTokenizer(page)
	for tokens.Next() != html.ErrorToken {
		tag := tokens.Token()
		name, content := "", ""
		switch {
		case tag.Type == html.StartTagToken && tag.Data == "title" && tokens.Next() == html.TextToken:
			name, content = "<title>", tokens.Token().Data
		case tag.Data == "meta":
			name, content = strings.ToLower(cmp.Or(attribute(tag, "property"), attribute(tag, "name"))), attribute(tag, "content")
		}
		said[name] = cmp.Or(said[name], strings.TrimSpace(content))
	}
	return said
}

func attribute(tag html.Token, name string) string {
	if i := slices.IndexFunc(tag.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return tag.Attr[i].Val
	}
	return ""
}

// tidy makes a page's words one short line of UTF-8.
func tidy(text string, runes int) string {
	return fmt.Sprintf("%.*s", runes, strings.Join(strings.Fields(strings.ToValidUTF8(text, "\uFFFD")), " "))
}
