package moderation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const (
	filtersPath = "/v1/admin/filters"
	chatPath    = "/v1/conversations/conv:ann:bob/messages"
)

func putFilter(s *Server, name, action string, words ...string) {
	s.Admin().Do("PUT", filtersPath+"/"+name, M{"action": action, "words": words})
}

// withFiles gives a cluster somewhere to keep uploads.
func withFiles(t *testing.T) Option {
	return func(c *Config) { c.Files = t.TempDir() }
}

// write is a request that writes a text.
type write struct {
	method, path string
	body         M
}

// everyWrite returns Ann's writes of a text, one for each place that takes one.
func everyWrite(s *Server, text string) []write {
	ann := s.User("ann")
	s.User("bob")
	message := fmt.Sprint(chatPath, "/", ann.Post("/v1/messages", M{"to": "bob", "text": "fine"}).At("seq"))
	post := "/v1/posts/" + ann.Post("/v1/posts", M{"feed": "home", "text": "fine"}).At("id").Str()
	group := ann.Post("/v1/groups", M{"name": "fine"}).At("conv").Str()
	return []write{
		{"POST", "/v1/messages", M{"to": "bob", "text": text, "client_id": "k"}},
		{"POST", "/v1/messages", M{"to": "bob", "attachments": []M{{"url": "https://example.com/a", "name": text}}, "client_id": "a"}},
		{"PATCH", message, M{"text": text}},
		{"PUT", message + Path("/reactions/%s", text), nil},
		{"POST", "/v1/posts", M{"feed": "home", "text": text, "client_id": "k"}},
		{"PATCH", post, M{"text": text}},
		{"POST", post + "/comments", M{"text": text, "client_id": "k"}},
		{"POST", "/v1/groups", M{"name": text, "client_id": "k"}},
		{"PATCH", "/v1/conversations/" + group, M{"name": text}},
		{"PATCH", "/v1/me", M{"name": text}},
		{"POST", Path("/v1/files?name=%s", text), M{"any": "bytes"}},
	}
}

func TestAFilterRefusesOrMasksEveryText(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, writes := s.User("ann"), everyWrite(s, "so DÄRN")
		putFilter(s, "rude", "refuse", "darn")
		for _, w := range writes {
			ann.Fails("forbidden", w.method, w.path, w.body)
		}
		Expect(t, ann.Connect("now").Try("message.send", M{"to": "bob", "text": "darn"}), M{"error": M{"code": "forbidden"}})
		expectTexts(t, ann, chatPath, map[string]int{"fine": 1})

		putFilter(s, "rude", "mask", "darn")
		for _, w := range writes {
			if got := ann.Do(w.method, w.path, w.body).String(); !strings.Contains(got, `"so ****"`) || strings.Contains(got, "DÄRN") {
				t.Errorf("%s %s answered %s", w.method, w.path, got)
			}
		}
		expectTexts(t, s.User("bob"), chatPath, map[string]int{"so ****": 2, "": 1})

		for _, change := range []func(){func() {}, func() { putFilter(s, "rude", "refuse", "darn") }, func() { s.Admin().Do("DELETE", filtersPath+"/rude", nil) }} {
			change()
			for _, w := range writes {
				if w.body["client_id"] != nil {
					Expect(t, ann.Do(w.method, w.path, w.body), M{"duplicate": true})
				}
			}
		}
		Expect(t, ann.Post("/v1/messages", M{"to": "bob", "text": "darn"}), M{"text": "darn"})
	}, withFiles(t))
}

func TestAFilterReportsEachWriteOnce(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		admin, ann, writes := s.Admin(), s.User("ann"), everyWrite(s, "wire cash")
		putFilter(s, "scams", "report", "wire", "cash")
		var answers []Value
		for _, w := range writes {
			answers = append(answers, ann.Do(w.method, w.path, w.body))
			ann.Do(w.method, w.path, w.body)
		}
		ann.Fails("not_found", "POST", "/v1/messages", M{"to": "nobody", "text": "wire"})
		said, named := M{"text": "wire cash"}, M{"name": "wire cash"}
		want := []M{
			{"conv": "conv:ann:bob", "seq": 2, "content": answers[0]}, {"seq": 3, "content": answers[1]}, {"seq": 1, "content": said},
			{"seq": 1, "content": M{"emoji": "wire cash"}}, {"post": answers[4].At("id"), "content": said}, {"post": answers[5].At("id"), "content": said},
			{"post": answers[5].At("id"), "comment": answers[6].At("id"), "content": said},
			{"conv": answers[7].At("conv"), "seq": nil, "content": named}, {"conv": answers[8].At("conv"), "content": named},
			{"user": "ann", "content": named}, {"user": "ann", "content": named},
		}
		for _, report := range want {
			report["filter"], report["reporter"], report["author"] = "scams", nil, "ann"
		}
		slices.Reverse(want)
		Expect(t, admin.Get(reportsPath), M{"items": want})

		awaitJob(t, s, admin.Do("DELETE", "/v1/admin/users/ann", nil))
		if left := admin.Get(reportsPath).String(); strings.Contains(left, "wire") {
			t.Errorf("the erasure left %s", left)
		}
	}, withFiles(t))
}

func TestAStreamIsJudgedByItsTextSoFar(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		socket, bob := s.User("ann").Connect("now"), s.User("bob")
		putFilter(s, "hard", "refuse", "ass")
		putFilter(s, "soft", "mask", "därned", "傻瓜")
		putFilter(s, "scams", "report", "wire")
		socket.Do("message.send", M{"to": "bob", "text": "a dä", "streaming": true})
		part := func(n int, text string) M { return M{"conv": "conv:ann:bob", "seq": 1, "part": n, "text": text} }
		var sent []int
		for i, text := range []string{"r", "", "ned cl", "ass 傻", "瓜 wi", "re, wire", " wire a"} { // without waiting for the answers
			sent = append(sent, socket.Send("message.append", part(i+1, text)))
		}
		for _, id := range sent {
			Expect(t, socket.Reply(id), M{"error": nil})
		}
		const soFar = "a ****** class ** wire, wire wire a"
		Expect(t, bob.Get(chatPath+"/1"), M{"text": soFar, "version": 8})
		Expect(t, socket.Try("message.append", part(8, "ss")), M{"error": M{"code": "forbidden"}})
		Expect(t, socket.Try("message.append", part(9, "ss")), M{"error": M{"code": "conflict"}})
		Expect(t, socket.Do("message.append", part(3, "ned cl")), M{"duplicate": true})
		last := part(8, "nd")
		last["done"] = true
		socket.Do("message.append", last)
		Expect(t, bob.Get(chatPath+"/1"), M{"text": soFar + "nd", "streaming": nil})
		Expect(t, s.Admin().Get(reportsPath), M{"items": []M{{"filter": "scams", "seq": 1}}})
	})
}

func TestFiltersRunBeforeTheHook(t *testing.T) {
	t.Parallel()
	var asked atomic.Value
	s := Start(t, func(c *Config) {
		c.Control.HookOps = []string{"message.send"}
		c.Control.Hook = func(_ context.Context, r imserver.HookRequest) (imserver.HookAnswer, error) {
			asked.Store(string(r.Data))
			return imserver.HookAnswer{}, nil
		}
	})
	ann := s.User("ann")
	putFilter(s, "hard", "refuse", "spam")
	s.Admin().Do("PUT", filtersPath+"/phones", M{"action": "mask", "patterns": []string{`\d{3}-\d{4}`}})
	ann.Post("/v1/messages", M{"to": "ann", "text": "call 555-0100"})
	ann.Fails("forbidden", "POST", "/v1/messages", M{"to": "ann", "text": "spam"})
	Expect(t, Parse(t, []byte(asked.Load().(string))), M{"text": "call ********"})
}

func TestFiltersAreBoundedAndOutliveARestart(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		admin, ann := s.Admin(), s.User("ann")
		for code, filters := range map[string][]M{
			"invalid":   {{}, {"words": []string{"$$"}}, {"words": []string{""}}, {"patterns": []string{"("}}, {"patterns": []string{"a*"}}, {"patterns": slices.Repeat([]string{"a"}, 101)}},
			"too_large": {{"words": []string{strings.Repeat("a", 129)}}, {"patterns": []string{"a{1000}b{1000}c"}}},
		} {
			for _, filter := range filters {
				filter["action"] = "refuse"
				admin.Fails(code, "PUT", filtersPath+"/bad", filter)
			}
		}
		admin.Fails("invalid", "PUT", filtersPath+"/bad", M{"words": []string{"a"}, "action": "shout"})
		admin.Fails("not_found", "DELETE", filtersPath+"/bad", nil)
		for i := range 32 {
			putFilter(s, fmt.Sprint("f", i), "refuse", fmt.Sprint("word", i))
		}
		admin.Fails("invalid", "PUT", filtersPath+"/more", M{"words": []string{"a"}, "action": "mask"})
		putFilter(s, "f0", "refuse", "spam")

		s.Restart()
		ann.Fails("forbidden", "POST", "/v1/messages", M{"to": "ann", "text": "spam"})
		all := admin.All(filtersPath + "?limit=5")
		if Expect(t, all[0], M{"name": "f0", "action": "refuse", "words": []string{"spam"}}); len(all) != 32 {
			t.Errorf("%d filters are listed", len(all))
		}
	})
}

func TestAFilterReachesEveryNodeWithoutRedis(t *testing.T) {
	t.Parallel()
	clustered, redis := Clustered(t), testenv.StartRedis(t)
	s := Start(t, clustered, func(c *Config) { c.Cluster.Redis = "redis://" + redis.Address })
	ann := s.Peer.User("ann")
	send := func() string { return ann.Try("POST", "/v1/messages", M{"to": "ann", "text": "spam"}).Code() }
	redis.Kill()
	putFilter(s, "spam", "refuse", "spam")
	testenv.Eventually(t, "the other node to refuse", func() bool { return send() == "forbidden" })
	s.Admin().Do("DELETE", filtersPath+"/spam", nil)
	testenv.Eventually(t, "the other node to allow", func() bool { return send() == "" })
}
