package operations

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/repair"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/storage/bleve"
	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/storage/opensearch"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

func erase(t *testing.T, s *Server, user string) (job Value) {
	t.Helper()
	job = s.Admin().Do("DELETE", Path("/v1/admin/users/%s", user), nil)
	testenv.Eventually(t, "the erasure", func() bool {
		job = s.Admin().Get("/v1/admin/jobs/" + job.At("id").Str())
		return job.At("state").Str() != "running" || job.At("error").Exists()
	})
	Expect(t, job, M{"kind": "erasure", "state": "done", "user": user, "error": nil})
	return job
}

// export returns the data of each line, by type.
func export(t *testing.T, s *Server, user string) map[string][]Value {
	t.Helper()
	response, text := s.Admin().Raw("GET", Path("/v1/admin/users/%s/export", user), nil)
	if response.Header.Get("Content-Type") != "application/x-ndjson" {
		t.Fatalf("the export is %s", text)
	}
	byType := map[string][]Value{}
	for line := range bytes.Lines(text) {
		parsed := Parse(t, line)
		byType[parsed.At("type").Str()] = append(byType[parsed.At("type").Str()], parsed.At("data"))
	}
	return byType
}

func expectLines(t *testing.T, got map[string][]Value, want map[string]int) {
	t.Helper()
	counts := map[string]int{}
	for lineType, lines := range got {
		counts[lineType] = len(lines)
	}
	if !maps.Equal(counts, want) {
		t.Fatalf("the export has %v, want %v:\n%s", counts, want, got)
	}
}

// withEverything turns on all that keeps a copy of anything.
func withEverything(t *testing.T) Option {
	silent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) }))
	t.Cleanup(silent.Close)
	return func(c *Config) {
		c.Push.PrivateEndpoints, c.Log = true, zap.NewNop()
		c.Webhooks = []webhook.Endpoint{{Name: "stuck", URL: silent.URL, Secret: "whsec_c3R1Y2s=", Events: []string{"*"}}}
	}
}

// indexOf returns the search index of a server that has stopped.
func indexOf(t *testing.T, c Config) words.Index {
	var index words.Index = bleve.New(bleve.Options{Dir: filepath.Join(c.Data, "search"), Shards: max(c.Test.Shards, 1), CheckRoom: func() error { return nil }, Log: zap.NewNop()})
	if len(c.Cluster.Cassandra) > 0 {
		testenv.Must(t, index.Close())
		var err error
		index, err = opensearch.New(c.Search, strings.ToLower(c.Cluster.Keyspace), func() int { return c.Cluster.Shards })
		testenv.Must(t, err)
	}
	return index
}

// hitsIn counts the documents of some scopes that have a word, whether or not anybody could be shown them.
func hitsIn(t *testing.T, s *Server, word string, scopes ...string) (count int) {
	t.Helper()
	withIndex(t, s, scopes, func(hits func(string) int) { count = hits(word) })
	return count
}

// withIndex stops the server, and is hitsIn for many words.
func withIndex(t *testing.T, s *Server, scopes []string, use func(hits func(word string) int)) {
	t.Helper()
	s.Stop()
	index := indexOf(t, s.Config)
	defer func() { testenv.Must(t, index.Close()) }()
	query := words.Query{Scopes: map[string]uint64{}, Before: words.SortKey{Time: math.MaxInt64 - 1}, Limit: 100}
	for _, scope := range scopes {
		query.Scopes[scope] = 0
	}
	for shard := range max(s.Config.Test.Shards, s.Config.Cluster.Shards, 1) {
		_, err := index.Checkpoint(t.Context(), shard) // which opens it
		testenv.Must(t, err)
	}
	use(func(word string) int {
		query.Terms = words.Parse(word).Terms()
		hits, err := index.Find(t.Context(), query)
		testenv.Must(t, err)
		return len(hits)
	})
}

func awaitIndexed(t *testing.T, s *Server) {
	t.Helper()
	s.Settle()
	testenv.Eventually(t, "the index", func() bool {
		status := s.Admin().Get("/v1/admin/status").At("search")
		return status.At("state").Str() == "ready" && status.At("backlog").Int() == 0
	})
}

// eachSearchedStore keeps all that it stores where a test can look.
func eachSearchedStore(t *testing.T, test func(*testing.T, *Server), options func(*testing.T) Option) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t, onDisk(t.TempDir()), options(t), func(c *Config) { c.Search, c.Files = "embedded", t.TempDir() }))
	})
	t.Run("cassandra", func(t *testing.T) {
		t.Parallel()
		address, _ := testenv.OpenSearch(t)
		test(t, Start(t, onCassandra(t), options(t), func(c *Config) {
			c.Search = address
			prefix := strings.ToLower(c.Cluster.Keyspace)
			t.Cleanup(func() { testenv.DeleteIndexes(t, address, prefix) })
		}))
	})
}

// mayNameTheErased is every row that keeps an erased user's ID. docs/data.md lists them.
var mayNameTheErased = regexp.MustCompile(strings.Join([]string{
	`^conv:`,                   // a direct chat, and the pair
	`^(call:\d+ |calls:conv:)`, // its name, in the calls that the other user keeps
	`^user:` + marked + ` (erased|chats|relations|notices-read|outbox/|\w+#|followers@)`, // the tombstone, and counters
	`^user:\S+ tie `, // how far a pair has got
	`^user:(ann|ben|cat) (chat/|channels |added |sync@|affinity)`, // what others keep
	`^(group|channel|thread):\d+ msg@`,                            // announcements and mentions
	`^post:\d+ (comments@|tally )`,                                // whom a comment answered
	`^(reports|jobs|/admin|notices|broadcast:\d+) `,               // what the admin keeps
	`^(shard|webhook:\w+|push) `,                                  // references in queues
}, "|"))

func expectNoTrace(t *testing.T, s *Server) {
	t.Helper()
	s.Stop()
	withStore(t, s.Config, func(store timeline.Store) {
		for _, row := range rowsOf(t, store, func(timeline.Key) bool { return true }) {
			name := strings.ReplaceAll(string(row.Key.Partition[2:])+" "+row.Key.Row, "\x00", " ")
			if whole := name + string(row.Value); strings.Contains(whole, mark) {
				t.Errorf("the mark is in %q: %q", name, row.Value)
			} else if strings.Contains(whole, marked) && !mayNameTheErased.MatchString(name) {
				t.Errorf("the user is named in %q: %q", name, row.Value)
			}
		}
	})
	testenv.Must(t, filepath.WalkDir(cmp.Or(s.Config.Files, filepath.Join(s.Config.Data, "files")), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != lock.Name {
			t.Errorf("the file %s is left", name)
		}
		return err
	}))
}

func TestErasureLeavesNoMark(t *testing.T) {
	testenv.Slow(t)
	eachSearchedStore(t, func(t *testing.T, s *Server) {
		m := writeMarks(t, s)
		scopes := []string{m.direct, m.owned, m.left, m.channel, "conv:" + marked + ":" + marked, "posts", "moments:" + marked}
		exported := export(t, s, marked)
		expectLines(t, exported, map[string]int{
			"profile": 1, "conversation": 7, "call": 2, "message": 10, "vote": 1, "scheduled": 1, "reaction": 2, "post": 3, "comment": 4, "like": 2,
			"friend": 2, "following": 1, "follower": 1, "block": 1, "tag": 1, "device": 1, "file": 1, "report": 1,
		})
		Expect(t, exported["profile"][0], M{"id": marked, "name": mark + " name", "custom": M{"bio": mark}})
		Expect(t, exported["file"][0], M{"url": m.upload})
		if text := fmt.Sprint(exported); strings.Contains(text, "from ann") || strings.Contains(text, "an answer") {
			t.Errorf("the export has what others wrote: %s", text)
		}
		awaitIndexed(t, s)
		if hits := hitsIn(t, s, mark, scopes...); hits < 10 {
			t.Fatalf("the index has the mark only %d times", hits)
		}
		s.Restart()

		erase(t, s, marked)
		m.expectOthersRight()
		if len(s.Config.Cluster.Cassandra) == 0 {
			expectNoTrace(t, restored(t, download(t, s)))
		}
		expectNoTrace(t, s)
		if hits := hitsIn(t, s, mark, scopes...); hits > 0 {
			t.Errorf("the index has the mark %d times", hits)
		}
		expectSound(t, runCheck(t, s, repair.Options{}))

		s.Restart()
		m.expectRemadeEmpty()
		expectSound(t, runCheck(t, s, repair.Options{}))
	}, withEverything)
}

func (m *marker) expectOthersRight() {
	t, ann, admin := m.t, as(m.s, "ann"), m.s.Admin()
	erased := M{"recalled": true, "from": nil, "text": nil, "client_id": nil, "pinned": nil}
	Expect(t, m.call("ann", "message.list", nil, m.direct).At("items"), []M{erased, erased, erased, erased, {"from": "ann", "text": "from ann", "reactions": nil}})
	Expect(t, m.call("ann", "conversation.get", nil, m.direct), M{"peer": marked, "unread": 0, "peer_read_seq": 5})
	Expect(t, m.call("ann", "message.get", nil, m.left, 3), erased)
	Expect(t, m.call("ann", "reaction.list", nil, m.left, 4).At("items"), []M{{"user": "ann"}})
	Expect(t, m.call("ann", "message.get", nil, m.left, 4), M{"text": "kept", "reactions": M{"👍": M{"count": 1}}})
	Expect(t, m.call("ann", "message.list", nil, m.thread).At("items"), []M{erased, {"text": "a reply"}})
	Expect(t, m.call("ann", "member.list", nil, m.owned).At("items"), []M{{"user": "ann", "role": "member"}, {"user": "ben", "role": "owner"}})
	Expect(t, m.call("ben", "conversation.get", nil, m.channel), M{"role": "owner", "member_count": 1, "last_message": erased})
	Expect(t, ann.Get("/v1/conversations"), M{"total_unread": 0})
	Expect(t, ann.Get("/v1/posts/"+m.theirPost), M{"like_count": 1, "comment_count": 1, "repost_count": 0})
	Expect(t, ann.Get("/v1/users/ann/followers"), M{"total": 0})
	Expect(t, as(m.s, "ben").Get("/v1/users/ben/following"), M{"total": 0})
	Expect(t, admin.Get("/v1/admin/tags").At("items"), []M{{"size": 1}})
	for user, list := range map[string]string{"ann": "/v1/friends", "ben": "/v1/activity", "cat": "/v1/blocks", "": "/v1/admin/users?q=the"} {
		Expect(t, as(m.s, user).Get(list).At("items"), []M{})
	}
	reports := admin.Get("/v1/admin/reports").At("items")
	Expect(t, reports.At(0), M{"content": M{"author": "ben", "repost": nil}})
	Expect(t, reports.At(1), M{"author": marked, "content": nil})
	Expect(t, reports.At(2), M{"content": M{"text": "by ann", "recent_comments": []M{{"text": "an answer"}}}})
	ann.Fails("not_found", "GET", "/v1/posts/"+m.reportedPost, nil)
	ann.Fails("not_found", "GET", m.upload, nil)
}

func (m *marker) expectRemadeEmpty() {
	t, s := m.t, m.s
	Expect(t, s.Admin().Do("PUT", "/v1/admin/users/"+marked, M{}), M{"name": "", "custom": nil, "last_seen": nil})
	m.call("ann", "message.edit", M{"text": "changed since"}, m.direct, 1)
	fresh := s.User(marked)
	for _, list := range []string{
		"/v1/sync", "/v1/conversations", "/v1/threads", "/v1/notices", "/v1/activity", "/v1/devices", "/v1/friends", "/v1/blocks", "/v1/feeds/home", "/v1/feeds/moments",
		"/v1/users/" + marked + "/posts", "/v1/users/" + marked + "/followers", Path("/v1/conversations/%s/messages", m.direct), Path("/v1/search?q=since&conv=%s", m.direct),
	} {
		Expect(t, fresh.Get(list).At("items"), []M{})
	}
	expectLines(t, export(t, s, marked), map[string]int{"profile": 1})
	fresh.Fails("forbidden", "GET", Path("/v1/conversations/%s/messages", m.thread), nil)

	m.call("ann", "message.send", M{"to": marked, "text": "welcome"})
	m.call("ann", "message.recall", nil, m.direct, 1)
	s.Settle()
	Expect(t, fresh.Get("/v1/conversations"), M{"total_unread": 1, "items": []M{{"first_seq": 6, "unread": 1}}})
	Expect(t, fresh.Post("/v1/messages", content("direct", M{"to": "ann"})), M{"seq": 7, "duplicate": nil})
	Expect(t, fresh.Post("/v1/groups", M{"client_id": mark}), M{"duplicate": nil})
	Expect(t, fresh.Post("/v1/posts", content("home", M{"feed": "home"})), M{"duplicate": nil})
	s.Admin().Post("/v1/admin/notices", M{"title": "again", "audience": M{"all": true}})
	s.Settle()
	Expect(t, fresh.Get("/v1/notices"), M{"unread": 1, "items": []M{{"title": "again"}}})
	Expect(t, fresh.Get("/v1/users/"+marked+"/posts").At("items"), []M{{"feed": "home"}})
}

func TestADeletedConversationLeavesTheIndex(t *testing.T) {
	eachSearchedStore(t, func(t *testing.T, s *Server) {
		ann := s.User("ann")
		var convs []string
		for range 2 {
			conv := ann.Post("/v1/groups", M{}).At("conv").Str()
			ann.Post("/v1/messages", M{"conv": conv, "thread": ann.Post("/v1/messages", M{"conv": conv, "text": mark}).At("seq"), "text": mark})
			convs = append(convs, conv)
		}
		awaitIndexed(t, s)
		s.Admin().Do("DELETE", Path("/v1/admin/conversations/%s", convs[0]), nil)
		awaitIndexed(t, s)
		if deleted, kept := hitsIn(t, s, mark, convs[0]), hitsIn(t, s, mark, convs[1]); deleted != 0 || kept != 2 {
			t.Errorf("the index has %d of the deleted messages, and %d of the 2 others", deleted, kept)
		}
	}, func(*testing.T) Option { return func(*Config) {} })
}

// holdingBack stops every erasure halfway while held is set.
func holdingBack(held *atomic.Bool) Option {
	return func(c *Config) {
		c.Log = zap.NewNop()
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { return unlisting{store, held} }
	}
}

// unlisting fails to list a user's footprints.
type unlisting struct {
	timeline.Store
	held *atomic.Bool
}

func (u unlisting) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	if u.held.Load() && strings.Contains(string(r.Partition), "footprints/") {
		return nil, errors.New("held back")
	}
	return u.Store.Scan(ctx, r)
}

func TestAnErasedUserIsGoneAtOnceAndOnlyAPutMakesThemAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, store := range map[string]func(*testing.T) Option{
		"embedded": func(*testing.T) Option { return Sharded }, "cluster": func(t *testing.T) Option { return Clustered(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var held atomic.Bool
			s := Start(t, store(t), holdingBack(&held))
			admin, ann, ben, elsewhere := s.Admin(), s.User("ann"), s.User("ben"), cmp.Or(s.Peer, s)
			for range 2 { // so that the chat is in every cache
				ann.Post("/v1/messages", M{"to": "ben", "text": "hi"})
			}
			socket := elsewhere.Bearer(ben.Token).Connect("now")
			admin.Fails("not_found", "DELETE", "/v1/admin/users/nobody", nil)
			admin.Fails("not_found", "GET", "/v1/admin/jobs/7", nil)

			held.Store(true)
			job := admin.Do("DELETE", "/v1/admin/users/ben", nil)
			Expect(t, job, M{"kind": "erasure", "state": "running"})
			if code, _ := socket.Closed(); code != 4401 {
				t.Errorf("the socket closed with %d", code)
			}
			expectGone := func() {
				ben.Fails("unauthorized", "GET", "/v1/sync", nil)
				as(s, "ben").Fails("unauthorized", "GET", "/v1/sync", nil)
				actor := elsewhere.Admin()
				actor.Header.Set("X-Act-As", "ben")
				actor.Fails("not_found", "GET", "/v1/sync", nil)
				admin.Fails("not_found", "POST", "/v1/admin/tokens", M{"user": "ben"})
				admin.Fails("not_found", "GET", "/v1/admin/users/ben/export", nil)
				Expect(t, admin.Post("/v1/admin/tags/all/users", M{"add": []string{"ben"}, "create": true}), M{"unknown": 1, "size": 0})
				Expect(t, admin.Post("/v1/admin/import", `{"user": "ben"}`+"\n"+`{"user": "ann", "follows": "ben"}`), M{"failed": 2, "created": 0})
				ann.Fails("not_found", "GET", "/v1/users/ben", nil)
				Expect(t, admin.Do("DELETE", "/v1/admin/users/ben", nil), M{"id": job.At("id")})
			}
			expectGone()
			testenv.Eventually(t, "the job to say why it is stuck", func() bool {
				return admin.Get("/v1/admin/jobs/"+job.At("id").Str()).At("error").Str() == "held back"
			})
			admin.Fails("conflict", "PUT", "/v1/admin/users/ben", M{})
			ann.Fails("not_found", "POST", "/v1/messages", M{"to": "ben", "text": "still there?"})
			ann.Fails("not_found", "PUT", "/v1/users/ben/follow", nil)

			s.Restart()
			held.Store(false)
			elsewhere = cmp.Or(s.Peer, s)
			testenv.Eventually(t, "the job to end", func() bool { return admin.Get("/v1/admin/jobs/"+job.At("id").Str()).At("state").Str() == "done" })
			expectGone()
			meanwhile := s.Bearer(Token(M{"sub": "ben", "iat": time.Now().Unix(), "exp": 1 << 40}))
			admin.Do("PUT", "/v1/admin/users/ben", M{"name": "Another Ben"})
			s.User("ben").Get("/v1/sync")
			ben.Fails("unauthorized", "GET", "/v1/sync", nil)
			meanwhile.Fails("unauthorized", "GET", "/v1/sync", nil)
			Expect(t, admin.Get("/v1/admin/users?q=another").At("items"), []M{{"id": "ben"}})
			if again := erase(t, s, "ben"); again.At("id").Str() == job.At("id").Str() {
				t.Errorf("the second erasure is the job of the first")
			}
		})
	}
}

func TestAChatWithAnErasedUserTakesNoWritesAndPassesNothingOn(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		const chat = "/v1/conversations/conv:ann:ben"
		admin, ann, ben, retention := s.Admin(), s.User("ann"), s.User("ben"), M{"settings": M{"retention_seconds": 3600}}
		for range 2 {
			ann.Post("/v1/messages", M{"to": "ben", "text": "hi"})
		}
		ann.Post("/v1/messages", M{"to": "ben", "streaming": true})
		ann.Do("PUT", chat+"/messages/1/reactions/x", nil)
		name := ann.Post("/v1/messages", M{"to": "ben", "thread": 1, "text": "a reply"}).At("conv").Str()
		thread := "/v1/conversations/" + name
		ann.Post("/v1/messages", M{"conv": name, "text": "so that the thread is in every cache"})
		ben.Do("PATCH", chat, retention)
		group := ann.Post("/v1/groups", M{"members": []string{"ben"}, "settings": M{"history": "all"}}).At("conv").Str()
		inGroup := "/v1/conversations/" + group
		hidden := Path("/messages/%d", ann.Post("/v1/messages", M{"conv": group, "text": "hidden by the first ben"}).At("seq").Int())
		testenv.Must(t, s.Call(t.Context(), "ben", "message.hide", M{"conv": group, "seq": ann.Get(inGroup).At("last_seq")}, nil))
		stranger := s.User("cat")
		job := erase(t, s, "ben")

		for _, conv := range []string{"conv:ann:ben", name} {
			for op, fields := range map[string]M{
				"message.send": {"text": "more"}, "message.edit": {"seq": 1, "text": "changed"}, "message.append": {"seq": 3, "part": 1, "text": "more"},
				"reaction.add": {"seq": 1, "emoji": "y"}, "pin.add": {"seq": 1}, "conversation.typing": {},
			} {
				fields["conv"] = conv
				if err := s.Call(t.Context(), "ann", op, fields, nil); !strings.Contains(fmt.Sprint(err), `user "ben" does not exist`) {
					t.Errorf("%s in %s: %v", op, conv, err)
				}
			}
			admin.Fails("not_found", "POST", "/v1/admin/conversations/"+conv+"/messages", M{"text": "from the app"})
		}
		ann.Fails("not_found", "POST", "/v1/messages", M{"to": "ben", "thread": 2, "text": "a new thread"})
		ann.Fails("not_found", "PATCH", chat, retention)
		stranger.Fails("not_found", "PATCH", "/v1/conversations/conv:ben:cat", retention)
		stranger.Fails("forbidden", "POST", "/v1/messages", M{"conv": name, "text": "who is here?"})

		// What takes away, and what only the peer sees, goes on.
		ann.Do("DELETE", chat+"/messages/1/reactions/x", nil)
		ann.Do("DELETE", chat+"/messages/2", nil)
		ann.Do("DELETE", thread+"/messages/1", nil)
		ann.Do("PATCH", chat, M{"muted": true})
		s.Settle()
		Expect(t, admin.Get("/v1/admin/jobs/"+job.At("id").Str()), M{"state": "done", "finished_at": job.At("finished_at")})

		admin.Do("PUT", "/v1/admin/users/ben", M{})
		ben = s.User("ben")
		Expect(t, ben.Post("/v1/messages", M{"to": "ann", "text": "hello"}), M{"expires_at": nil})
		ann.Post("/v1/messages", M{"conv": name, "text": "open again"})
		ann.Do("PUT", inGroup+"/members/ben", M{})
		later := ann.Post("/v1/messages", M{"conv": group, "text": "hidden by the second"}).At("seq")
		testenv.Must(t, s.Call(t.Context(), "ben", "message.hide", M{"conv": group, "seq": later}, nil))
		Expect(t, ben.Get(inGroup+hidden), M{"text": "hidden by the first ben"})
		expectSound(t, runCheck(t, s, repair.Options{}))
	})
}

func TestAWriteThatOutlastsTheErasureIsErasedToo(t *testing.T) {
	t.Parallel()
	asked, release := make(chan struct{}), make(chan struct{})
	s := Start(t, Sharded, func(c *Config) {
		c.Control.HookOps, c.Control.HookTimeout = []string{"comment.add"}, testenv.Patience
		c.Control.Hook = func(context.Context, imserver.HookRequest) (imserver.HookAnswer, error) {
			close(asked)
			<-release
			return imserver.HookAnswer{}, nil
		}
	})
	ann := s.User("ann")
	post := ann.Post("/v1/posts", M{"feed": "home", "text": "hi"}).At("id").Str()
	ben := s.User("ben")
	answered := make(chan Value)
	go func() { answered <- ben.Try("POST", "/v1/posts/"+post+"/comments", M{"text": mark}) }()
	<-asked
	erase(t, s, "ben")
	close(release)
	Expect(t, <-answered, M{"text": mark})
	testenv.Eventually(t, "the comment to go", func() bool { return ann.Get("/v1/posts/"+post).At("comment_count").Int() == 0 })
}

func TestErasureAndExportTakeInAProgramsOwnKinds(t *testing.T) {
	t.Parallel()
	var notes *timeline.Timelines[string]
	s := Start(t, Sharded, func(c *Config) {
		c.Setup = func(server *imserver.Server) {
			notes = timeline.Declare(server.DB(), timeline.Kind[string]{Name: "notes", Author: func(e timeline.Event[string]) string { return e.Value[:3] }})
		}
	})
	s.User("ben")
	for i := range 300 {
		_, err := notes.Append(t.Context(), "board", "", []string{"ann", "ben"}[i%2]+" writes")
		testenv.Must(t, err)
	}
	exported := export(t, s, "ben")
	expectLines(t, exported, map[string]int{"profile": 1, "event": 150})
	Expect(t, exported["event"][0], M{"kind": "notes", "key": "board", "seq": 2, "value": "ben writes"})
	erase(t, s, "ben")
	page, err := notes.Page(t.Context(), "board", timeline.Query{Limit: 500})
	testenv.Must(t, err)
	if len(page.Events) != 150 || slices.ContainsFunc(page.Events, func(e timeline.Event[string]) bool { return e.Value != "ann writes" }) {
		t.Errorf("%d events are left", len(page.Events))
	}
}

// A user leaves one footprint in each run of a group's messages that they write in, and erasure reads no other.
func TestErasureCostsByWhatTheUserWrote(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var touched sync.Map
	s := Start(t, func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { return scanWatcher{store, &touched} }
	})
	ann, ben := s.User("ann"), s.User("ben")
	conv := ann.Post("/v1/groups", M{"members": []string{"ben"}}).At("conv").Str()
	sockets := []*Socket{ann.Connect("now"), ben.Connect("now")}
	for i, count := range []int{1020, 100} { // Ben's are 1022 to 1121
		var last int
		for range count {
			last = sockets[i].Send("message.send", M{"conv": conv, "text": "hi"})
		}
		sockets[i].Reply(last)
	}
	s.Settle()
	s.Stop()
	withStore(t, s.Config, func(store timeline.Store) {
		if rows := rowsOf(t, store, named("user:ben\x00footprints/")); len(rows) != 2 {
			t.Errorf("100 messages in two runs left %d footprints", len(rows))
		}
	})
	s.Restart()
	touched.Clear()
	Expect(t, erase(t, s, "ben"), M{"progress": M{"erased": 100}})
	if _, read := touched.Load(conv + " msg@" + timeline.ID(2).Row()); read {
		t.Errorf("the erasure read a run of messages that has none of the user's")
	}
	if _, read := touched.Load(conv + "\x00msg@1 msg@" + timeline.ID(512).Row()); !read {
		t.Errorf("the store was not watched")
	}
	Expect(t, ann.Get("/v1/conversations"), M{"total_unread": 0})
}

// scanWatcher keeps where each scan begins.
type scanWatcher struct {
	timeline.Store
	starts *sync.Map
}

func (w scanWatcher) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	w.starts.Store(string(r.Partition[2:])+" "+r.From, true)
	return w.Store.Scan(ctx, r)
}

func TestWhatTheReleaseStoredIsExportedAndErased(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	packed, err := os.ReadFile("testdata/format-1.zip")
	testenv.Must(t, err)
	fixture, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	testenv.Must(t, err)
	test := func(t *testing.T, s *Server) {
		erase(t, s, dave)
		Expect(t, as(s, carol).Get("/v1/blocks").At("items"), []M{})
		expectLines(t, export(t, s, bob), map[string]int{
			"profile": 1, "conversation": 2, "message": 1, "reaction": 1, "post": 1, "comment": 2, "like": 1, "friend": 1, "following": 1, "follower": 1, "tag": 1,
		})
		erase(t, s, bob)
		Expect(t, as(s, alice).Get("/v1/feeds/moments").At("items", 0), M{"like_count": 0, "comment_count": 1})
		erase(t, s, alice)
		s.Stop()
		withStore(t, s.Config, func(store timeline.Store) {
			written := regexp.MustCompile(`message \d|edited|before|after[^"]|after"[^:]|another|private|liked|a reply|a comment|a\.txt|👍|!group`)
			for _, row := range rowsOf(t, store, func(key timeline.Key) bool { return !key.Partition.Owner().IsShard() }) { // whose audit log is kept
				if found := written.FindString(string(row.Key.Partition) + strings.ReplaceAll(string(row.Value), "edited_at", "")); found != "" {
					t.Errorf("%q is in %q", found, row.Key)
				}
			}
		})
		expectSound(t, runCheck(t, s, repair.Options{}))
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		testenv.Must(t, os.CopyFS(dir, fixture))
		test(t, Start(t, onDisk(filepath.Join(dir, "data")), keptForEver, soonAfter(t, fixture)))
	})
	t.Run("cassandra", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t, onCassandra(t), keptForEver, soonAfter(t, fixture), loadKeyspace(t, string(entry(t, fixture, "cassandra.cql")))))
	})
}
