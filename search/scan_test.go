package search_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// spellings has each word in its plain form first. The scan below knows nothing else of text.
var spellings = [][]string{
	{"red", "RED", "Ｒed"}, {"reed"}, {"cafe", "Café"}, {"dog", "dog!"}, {"dogma", "(dogma)"}, {"北京大学"}, {"大学生"}, {"สวัสดี"},
}

// queries has what the plain form of a matching text must contain.
var queries = map[string][]string{
	"red": {" red "}, "CAFÉ dog": {" cafe ", " dog "}, "dog*": {" dog"}, "re* -dogma": {" re", " dogma "},
	`"red dog"`: {" red dog "}, `"dog re*" cafe`: {" dog re", " cafe "}, "学": {"学"}, "京大学 reed": {"京大学", " reed "}, "วัส": {"วัส"},
}

func plain(text string) string {
	for _, forms := range spellings {
		for _, form := range forms[1:] {
			text = strings.ReplaceAll(text, form, forms[0])
		}
	}
	return " " + text + " "
}

type world struct {
	*rand.Rand
	t      *testing.T
	users  []*Client
	groups []string // which the first user owns
	sent   []servertest.Value
}

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

func (w *world) text() string {
	var text []string
	for range 1 + w.IntN(6) {
		text = append(text, pick(w, pick(w, spellings)))
	}
	return strings.Join(text, " ")
}

// act does something at random, which may well be refused.
func (w *world) act() {
	user, other := pick(w, w.users), pick(w, w.users[1:])
	member := servertest.Path("/v1/conversations/%s/members/%s", pick(w, w.groups), other.ID)
	switch n := w.IntN(20); {
	case n < 11 || len(w.sent) == 0:
		draft := pick(w, []M{{"to": other.ID}, {"conv": pick(w, w.groups)}, {"conv": pick(w, w.groups)}})
		draft["text"] = w.text()
		if m := user.Try(http.MethodPost, "/v1/messages", draft); m.Code() == "" {
			w.sent = append(w.sent, m)
		}
	case n < 17:
		m := pick(w, w.sent)
		author := w.users[slices.IndexFunc(w.users, func(c *Client) bool { return c.ID == m.At("from").Str() })]
		if n < 15 {
			author.Try(http.MethodPatch, messagePath(m), M{"text": w.text()})
		} else {
			author.Try(http.MethodDelete, messagePath(m), nil)
		}
	case n < 19:
		w.users[0].Try(http.MethodPut, member, nil)
	default:
		w.users[0].Try(http.MethodDelete, member, nil)
	}
}

// compare holds each query against all that a user can list. Until the index has caught up it may lack
// something, but it must never show too much.
func (w *world) compare(user *Client, caughtUp bool) (results int) {
	var readable []servertest.Value
	for _, c := range user.All("/v1/conversations") {
		readable = append(readable, user.Try(http.MethodGet, servertest.Path("/v1/conversations/%s/messages?limit=500", c.At("conv").Str()), nil).At("items").List()...)
	}
	for q, parts := range queries {
		var want, got, times []string
		for _, m := range readable {
			text := plain(m.At("text").Str())
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
				want = append(want, m.String())
			}
		}
		for _, m := range found(w.t, user, path(q, "limit", "15")) {
			got, times = append(got, m.String()), append(times, m.At("created_at").Str())
		}
		if !caughtUp {
			want = slices.DeleteFunc(want, func(m string) bool { return !slices.Contains(got, m) })
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) || !slices.IsSortedFunc(times, func(a, b string) int { return cmp.Compare(b, a) }) {
			w.t.Fatalf("%s as %s, at %s:\n got %s\nwant %s", q, user.ID, times, got, want)
		}
		results += len(got)
	}
	return results
}

func TestSearchAgreesWithAPlainScan(t *testing.T) {
	testenv.Slow(t)
	eachEngine(t, func(t *testing.T, s *Server) {
		w := &world{Rand: rand.New(rand.NewPCG(21, 4)), t: t}
		for i := range 4 {
			w.users = append(w.users, s.User(fmt.Sprint("user", i)))
		}
		for range 2 {
			w.groups = append(w.groups, w.users[0].Post("/v1/groups", M{"name": "g", "members": []string{"user1", "user2"}}).At("conv").Str())
		}
		awaitIndex(t, s)
		results := 0
		for round := range 3 {
			for range 70 {
				w.act()
			}
			s.Settle()
			w.compare(pick(w, w.users), false)
			if round == 1 {
				s.Restart()
			}
			awaitIndex(t, s)
			for _, user := range w.users[round : round+2] {
				results += w.compare(user, true)
			}
		}
		if results < 300 {
			t.Errorf("only %d results were compared", results)
		}
	})
}
