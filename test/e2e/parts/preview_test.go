package parts

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// site is the only host that these tests link to.
type site struct {
	*httptest.Server
	dialled, redirects atomic.Int32
	// The page /held tells held that it was asked for, and then waits until release is closed.
	held, release chan struct{}
}

func newSite(t *testing.T) *site {
	s := &site{held: make(chan struct{}, 100), release: make(chan struct{})}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		page := func(title, image string) {
			_, _ = fmt.Fprintf(w, `<title>no</title><meta property="og:title" content="%s"><META name=description content=" a &amp;
				b"><meta property="og:image" content="%s"/>`, title, image)
		}
		switch name := r.URL.Path[1:]; name {
		case "image":
			_, _ = w.Write(picture())
		case "large-image":
			_, _ = w.Write(append(picture(), make([]byte, 2<<20)...))
		case "has-large-image", "has-page":
			page(name, strings.TrimPrefix(name, "has-"))
		case "moved":
			http.Redirect(w, r, "/a", http.StatusFound)
		case "loop":
			s.redirects.Add(1)
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "missing":
			w.WriteHeader(http.StatusNotFound)
			page(name, "")
		case "latin":
			_, _ = w.Write([]byte("<meta charset=iso-8859-1><title>caf\xe9 <b></title>"))
		case "endless":
			page(strings.Repeat("é", 400), "")
			for _, err := w.Write(nil); err == nil; {
				_, err = w.Write(make([]byte, 64<<10))
			}
		case "silent":
			<-r.Context().Done()
		case "held":
			s.held <- struct{}{}
			select {
			case <-s.release:
			case <-r.Context().Done():
			}
			fallthrough
		default:
			page(name, "image")
		}
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.dialled.Add(1)
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// text has a link to each of some pages.
func (s *site) text(pages ...string) string {
	return "see " + s.URL + "/" + strings.Join(pages, ", "+s.URL+"/") + "."
}

func previewing(c *Config) { c.LinkPreviews, c.LinkPreviewsPrivate = true, true }

func awaitPreviews(t *testing.T, s *Server) {
	t.Helper()
	testenv.Eventually(t, "the previews", func() bool { return s.Admin().Get("/v1/admin/status").At("lanes", "preview", "backlog").Int() == 0 })
}

func TestPreviewsFollowTheLinksOfAMessageOrAPost(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		web, ann, ben := newSite(t), s.User("ann"), s.User("ben")
		socket := ben.Connect("now")
		var gone []string
		for _, write := range []func(M) string{
			func(fields M) string { fields["to"] = "ben"; return pathOf(ann.Post("/v1/messages", fields)) },
			func(fields M) string {
				fields["feed"] = "home"
				return "/v1/posts/" + ann.Post("/v1/posts", fields).At("id").Str()
			},
		} {
			await := func(path string, n int) (shown Value) {
				testenv.Eventually(t, "the previews", func() bool { shown = ben.Get(path); return len(shown.At("previews").List()) == n })
				return shown
			}
			path, without := write(M{"text": web.text("moved", "b", "b", "c", "d")}), write(M{"text": web.text("a"), "previews": false})
			first := await(path, 3)
			Expect(t, first, M{"edited_at": nil, "previews": []M{{"url": web.URL + "/moved", "title": "a", "description": "a & b"}, {"title": "b"}, {"title": "c"}}})
			image := func(shown Value, i int) string { return shown.At("previews", i, "image").Str() }
			_, copied := s.Bearer("").Raw("GET", image(first, 0), nil)
			same(t, "the image", copied, picture())

			ann.Do("PATCH", without, M{"text": web.text("b")})
			Expect(t, ann.Do("PATCH", path, M{"text": web.text("e", "b")}).At("previews", 0), M{"url": first.At("previews", 1, "url")})
			edited := await(path, 2)
			Expect(t, edited, M{"previews": []M{{"title": "e"}, {"image": image(first, 1)}}})
			awaitGone(t, s, image(first, 0), image(first, 2))
			same(t, "the kept image is served", isServed(s, image(first, 1)), true)
			Expect(t, ben.Get(without), M{"previews": nil})
			Expect(t, ann.Do("DELETE", path, nil), M{"previews": nil})
			gone = append(gone, image(edited, 0), image(edited, 1))
		}
		socket.Frame(func(frame Value) bool { return strings.Contains(frame.String(), `"title":"c"`) })
		awaitGone(t, s, gone...)
	}, previewing, withFiles(t))
}

func TestAFetchIsBounded(t *testing.T) {
	t.Parallel()
	web := newSite(t)
	s := Start(t, previewing, withFiles(t))
	ann := s.User("ann")
	send := func(pages ...string) string {
		return pathOf(ann.Post("/v1/messages", M{"to": "ann", "text": web.text(pages...)}))
	}
	failed, odd, imageless := send("silent", "loop", "missing"), send("endless", "latin", "a"), send("has-large-image", "has-page")
	streamed := pathOf(ann.Post("/v1/messages", M{"to": "ann", "streaming": true, "text": web.URL + "/who"}))
	ann.Post(streamed+"/parts", M{"part": 1, "text": "le", "done": true})
	awaitPreviews(t, s)
	Expect(t, ann.Get(failed), M{"version": 1, "previews": nil})
	same(t, "the redirects", web.redirects.Load(), 6)
	Expect(t, ann.Get(odd), M{"previews": []M{{"url": web.URL + "/endless"}, {"title": "café <b>"}, {"title": "a"}}})
	same(t, "a long title", len([]rune(ann.Get(odd).At("previews", 0, "title").Str())), 300)
	Expect(t, ann.Get(imageless), M{"previews": []M{{"title": "has-large-image", "image": nil}, {"title": "has-page", "image": nil}}})
	Expect(t, ann.Get(streamed), M{"previews": []M{{"title": "whole"}}})
	expectSound(t, s)
}

func TestSlowPagesHoldUpNobodyAndLeaveNothingOfWhatHasEnded(t *testing.T) {
	t.Parallel()
	web := newSite(t)
	s := Start(t, previewing, withFiles(t))
	ann, ben := s.User("ann"), s.User("ben")
	var paths []string
	for range 70 { // more than a node has workers
		paths = append(paths, pathOf(ann.Post("/v1/messages", M{"to": "ben", "text": web.text("held")})))
	}
	<-web.held
	other := pathOf(ben.Post("/v1/messages", M{"to": "ann", "text": web.text("a")}))
	testenv.Eventually(t, "another's preview", func() bool { return ben.Get(other).At("previews").Exists() })
	if len(web.held) > 30 {
		t.Errorf("one author had %d pages fetched", len(web.held))
	}
	ann.Do("PATCH", paths[0], M{"text": "no link"})
	for _, path := range paths[1:] {
		ann.Do("DELETE", path, nil)
	}
	close(web.release)
	awaitPreviews(t, s)
	for _, path := range paths {
		Expect(t, ann.Get(path), M{"previews": nil})
	}
	s.Settle()
	testenv.Eventually(t, "the unwanted images to go", func() bool { return len(exported(t, s, "ann", "file")) == 0 })
}

func TestNothingIsDialledWhilePreviewsAreOffOrTheAddressIsPrivate(t *testing.T) {
	t.Parallel()
	for _, on := range []bool{false, true} {
		web := newSite(t)
		s := Start(t, func(c *Config) { c.LinkPreviews = on })
		ann := s.User("ann")
		text := web.text("a") + " " + strings.Replace(web.URL, "127.0.0.1", "localhost", 1) + " " + strings.Replace(web.URL, "127.0.0.1", "[::ffff:127.0.0.1]", 1)
		path := pathOf(ann.Post("/v1/messages", M{"to": "ann", "text": text}))
		ann.Post("/v1/posts", M{"feed": "home", "text": text})
		awaitPreviews(t, s)
		Expect(t, ann.Get(path), M{"version": 1, "previews": nil})
		same(t, "the connections", web.dialled.Load(), 0)
	}
}
