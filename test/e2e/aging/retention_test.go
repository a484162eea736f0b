package aging

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// past is conversations of each kind, whose messages all hold the word "doomed".
type past struct {
	ann, bob *Client
	rooms    []room
	threads  []room
	cursors  []string // each in the middle of a room's history
}

func newPast(d *deployment) *past {
	p := &past{ann: d.User("ann"), bob: d.User("bob")}
	p.rooms = []room{direct, create(p.ann, "group", "bob"), create(p.ann, "channel", "bob")}
	return p
}

// write leaves every trace that a message can.
func (p *past) write() {
	for _, r := range p.rooms {
		seq := r.say(p.ann, "doomed one", "bob")
		p.bob.Do("PUT", r.path("/messages/", seq, "/reactions/doomed-emoji"), nil)
		p.ann.Do("PUT", r.path("/pins/", seq), nil)
		reply := p.bob.Post("/v1/messages", M{"conv": r, "thread": seq, "client_id": "doomed", "text": "doomed reply"})
		streamed := p.ann.Post("/v1/messages", M{"conv": r, "streaming": true}).At("seq").Int()
		p.ann.Post(r.path("/messages/", streamed, "/parts"), M{"part": 1, "text": "doomed part"})
		p.ann.Do("DELETE", r.path("/messages/", r.say(p.ann, "doomed recall")), nil)
		r.say(p.ann, "doomed two")
		p.threads = append(p.threads, room(reply.At("conv").Str()))
		p.cursors = append(p.cursors, p.bob.Get(r.path("/messages?after=0&limit=3")).At("next_cursor").Str())
	}
}

func (p *past) expectHidden(t *testing.T, d *deployment) {
	t.Helper()
	for i, r := range p.rooms {
		for _, tail := range []string{"", "/messages", "/messages?after=0", "/messages?around=3", "/messages?cursor=" + p.cursors[i], "/pins"} {
			expectWithout(t, "doomed", p.bob.Get(r.path(tail)))
		}
		expectWithout(t, "doomed", d.Admin().Get("/v1/admin/conversations/"+string(r)+"/messages"))
		Expect(t, p.bob.Get(r.path()), M{"mentioned": false})
		p.bob.Fails("not_found", "GET", p.threads[i].path("/messages"), nil)
		p.bob.Fails("not_found", "POST", "/v1/messages", M{"conv": p.threads[i], "text": "late"})
	}
	expectWithout(t, "doomed", []any{p.bob.Get("/v1/conversations"), p.bob.All("/v1/sync"), p.ann.All("/v1/sync"), p.bob.All(p.rooms[2].path("/sync"))})
	Expect(t, p.bob.Get("/v1/threads").At("items"), []M{})
	if d.Config.Search != "" {
		Expect(t, p.bob.Get("/v1/search?q=doomed").At("items"), []M{})
	}
}

func (d *deployment) awaitNoTraces() {
	d.t.Helper()
	d.awaitNoRow("doomed", "stream/", "mentions/", "reactions/", "\x00!bob")
	testenv.Eventually(d.t, "the threads to go", func() bool {
		return !slices.ContainsFunc(d.rows("thread:"), func(key string) bool { return !strings.Contains(key, "sync@") })
	})
	d.Settle()
}

func TestTheServersRetentionTakesWhatWasStoredBeforeItWasSet(t *testing.T) {
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, d *deployment) {
		p := newPast(d)
		p.write()
		d.fill("ann", direct, 300, func(i int) string { return fmt.Sprint("doomed ", i) })
		d.Restart(earlier(0), keptFor(time.Hour))
		for _, r := range p.rooms {
			seq := r.say(p.ann, "fresh")
			Expect(t, p.bob.Get(r.path()), M{"first_seq": seq, "last_seq": seq, "unread": 1, "last_message": M{"text": "fresh"}})
			p.bob.Fails("not_found", "GET", r.path("/messages/", seq-1), nil)
			p.ann.Fails("not_found", "PATCH", r.path("/messages/", seq-1), M{"text": "back again"})
			p.ann.Fails("not_found", "DELETE", r.path("/messages/", seq-1), nil)
			p.ann.Fails("not_found", "POST", "/v1/messages", M{"conv": r, "thread": seq - 1, "text": "late"})
		}
		p.expectHidden(t, d)
		d.awaitNoTraces()
		p.expectHidden(t, d)
		Expect(t, p.bob.Get("/v1/conversations?limit=1"), M{"total_unread": 3})

		d.Restart(keptFor(0))
		p.expectHidden(t, d)
		same(t, "the history", direct.texts(p.bob, "after=0"), []string{"fresh"})
		d.expectSound()
	}, earlier(2*time.Hour))
}

func TestExpiredMessagesAreHiddenButNotDroppedWhileTheClockIsInDoubt(t *testing.T) {
	t.Parallel()
	d := start(t, earlier(48*time.Hour), func(c *Config) { c.Search = "embedded" })
	p := newPast(d)
	p.write()
	d.Restart(earlier(0), keptFor(time.Hour))
	p.expectHidden(t, d)
	for _, r := range p.rooms {
		shown := p.bob.Get(r.path())
		Expect(t, shown, M{"unread": 0, "last_message": nil, "first_seq": shown.At("last_seq").Int() + 1})
	}
	Expect(t, p.bob.Get("/v1/conversations"), M{"total_unread": 0})
	same(t, "the stored messages", len(d.rows(`"text":"doomed two"`)), 3)
	d.expectSound()
}

func TestMessagesDisappearFromAmongThoseThatStay(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, d *deployment) {
		p := newPast(d)
		// Whatever is written must fit in the time, however slow the machine.
		began := time.Now()
		for _, r := range p.rooms {
			r.say(p.ann, "before")
		}
		seconds := 2 + int(20*time.Since(began).Seconds())
		for _, r := range p.rooms {
			Expect(t, r.retain(p.ann, seconds), M{
				"settings": M{"retention_seconds": seconds}, "last_message": M{"from": "ann", "system": M{"type": "retention", "retention_seconds": seconds}},
			})
		}
		p.write()
		var last Value
		for _, r := range p.rooms {
			last = p.bob.Get(r.path()).At("last_message")
			r.retain(p.ann, nil)
			r.say(p.ann, "after")
		}
		expires, err := time.Parse(time.RFC3339, last.At("expires_at").Str())
		testenv.Must(t, err)
		testenv.Eventually(t, "the time to come", func() bool { return time.Now().After(expires) })

		expect := func() {
			t.Helper()
			p.expectHidden(t, d)
			for _, r := range p.rooms {
				same(t, "forwards", r.texts(p.bob, "after=0&limit=1"), []string{"before", "after"})
				same(t, "backwards", r.texts(p.bob, "limit=2"), []string{"after", "before"})
				Expect(t, p.bob.Get(r.path()), M{"first_seq": 1, "unread": 2, "settings": M{"retention_seconds": 0}})
			}
		}
		expect()
		d.awaitNoTraces()
		expect()
		Expect(t, p.bob.Get("/v1/conversations?limit=1"), M{"total_unread": 6})
		d.expectSound()

		// The server's retention then passes over the holes.
		d.Restart(keptFor(time.Millisecond))
		d.awaitNoRow("msg@", "\x00!ann", "\x00quiet")
		d.Settle()
		Expect(t, p.bob.Get("/v1/conversations?limit=1"), M{"total_unread": 0})
		d.expectSound()
	})
}

func TestEachMessageKeepsTheLifeThatItWasSentWith(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d := start(t, Sharded)
	ann, bob := d.User("ann"), d.User("bob")
	parent := direct.say(ann, "for good")
	direct.retain(bob, 3600)
	direct.say(ann, "for an hour")
	direct.retain(ann, 1)
	direct.say(ann, "doomed")
	thread := room(ann.Post("/v1/messages", M{"conv": direct, "thread": parent, "text": "doomed reply"}).At("conv").Str())
	d.awaitNoRow("doomed")
	Expect(t, bob.Get(direct.path()), M{"unread": 2, "last_message": M{"system": M{"type": "retention"}}})
	Expect(t, bob.Get(thread.path()), M{"unread": 0, "first_seq": 2, "last_message": nil})
	same(t, "the history", direct.texts(bob, "after=0"), []string{"for good", "for an hour"})

	// A deletion passes over the hole, and the chat can begin again.
	d.Admin().Do("DELETE", "/v1/admin/conversations/"+string(direct), nil)
	d.awaitNoRow("msg@")
	direct.say(ann, "afresh")
	same(t, "the new history", direct.texts(bob, "after=0"), []string{"afresh"})
	d.expectSound()
}

func TestWhoMaySetRetention(t *testing.T) {
	t.Parallel()
	d := start(t)
	ann, bob := d.User("ann"), d.User("bob")
	group, setting := create(ann, "group", "bob"), M{"settings": M{"retention_seconds": 60}}
	bob.Fails("forbidden", "PATCH", group.path(), setting)
	for _, bad := range []any{-1, 1.5, "60", 315360001} {
		ann.Fails("invalid", "PATCH", group.path(), M{"settings": M{"retention_seconds": bad}})
	}
	ann.Fails("invalid", "PATCH", direct.path(), M{"settings": M{"slow_mode_seconds": 1}})
	thread := room(ann.Post("/v1/messages", M{"conv": group, "thread": group.say(ann, "hi"), "text": "ho"}).At("conv").Str())
	ann.Fails("invalid", "PATCH", thread.path(), setting)

	Expect(t, direct.retain(bob, 60), M{"last_seq": 1})
	Expect(t, direct.retain(ann, 60), M{"last_seq": 1, "unread": 0})
	ann.Do("PUT", "/v1/blocks/bob", nil)
	bob.Fails("forbidden", "PATCH", direct.path(), M{"settings": M{"retention_seconds": 0}})
	ann.Fails("forbidden", "PATCH", direct.path(), M{"settings": M{"retention_seconds": 1}})
	d.expectSound()
}

func TestAThreadOutlivesItsParentsExpiry(t *testing.T) {
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, d *deployment) {
		p, uploads := newPast(d), cmp.Or(d.Config.Files, t.TempDir())
		var parents []int
		for _, r := range p.rooms {
			parents = append(parents, r.say(p.ann, "doomed parent"))
			p.threads = append(p.threads, room(p.bob.Post("/v1/messages", M{"conv": r, "thread": parents[len(parents)-1], "text": "doomed reply"}).At("conv").Str()))
		}
		d.Restart(earlier(0), func(c *Config) { c.Files = uploads })
		file := p.bob.Post("/v1/files", "bytes").At("url").Str()
		for _, thread := range p.threads {
			p.bob.Post("/v1/messages", M{"conv": thread, "text": "younger", "attachments": []M{{"url": file}}})
		}
		d.Restart(keptFor(time.Hour))
		d.awaitNoRow("doomed")
		d.Settle()
		for i, r := range p.rooms {
			p.bob.Fails("not_found", "GET", r.path("/messages/", parents[i]), nil)
			p.ann.Post("/v1/messages", M{"conv": r, "thread": parents[i], "text": "by seq"})
			p.threads[i].say(p.bob, "by name")
			same(t, "the replies", p.threads[i].texts(p.ann, "after=0"), []string{"younger", "by seq", "by name"})
			d.User("cat").Fails("forbidden", "GET", p.threads[i].path("/messages"), nil)
		}
		d.Settle()
		same(t, "the followed threads", len(p.ann.All("/v1/threads")), 3)
		if response, _ := p.ann.Raw("GET", file[strings.Index(file, "/v1/files/"):], nil); response.StatusCode != http.StatusOK {
			t.Fatalf("the replies' file is %s", response.Status)
		}
		if d.Config.Search != "" {
			testenv.Eventually(t, "the replies to be found", func() bool { return len(p.ann.All("/v1/search?q=younger")) == 3 })
		}
		d.expectSound()

		// One goes with its conversation, and the others with their last replies.
		d.Restart()
		d.Admin().Do("DELETE", "/v1/admin/conversations/"+string(direct), nil)
		p.bob.Fails("not_found", "GET", p.threads[0].path("/messages"), nil)
		testenv.Eventually(t, "its replies to go", func() bool { return len(d.rows(`"text":"younger"`)) == 2 })
		d.Restart(keptFor(time.Millisecond))
		d.awaitNoRow("younger", "orphans/")
		d.awaitNoTraces()
		d.expectSound()
	}, earlier(2*time.Hour))
}

func TestAnExpiredMessageThatIsStillStoredIsNeitherExportedNorSentAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d := start(t, earlier(48*time.Hour)) // so that nothing is dropped
	ann, bob := d.User("ann"), d.User("bob")
	rooms, parents := []room{direct, create(ann, "group", "bob")}, map[room]int{}
	for _, r := range rooms {
		parents[r] = r.say(ann, "doomed")
		ann.Do("PUT", r.path("/messages/", parents[r], "/reactions/doomed-emoji"), nil)
	}
	d.Restart(earlier(0))
	for _, r := range rooms {
		ann.Post("/v1/messages", M{"conv": r, "thread": parents[r], "text": "kept"})
	}
	d.Restart(keptFor(time.Hour))
	d.Settle()
	socket := bob.Connect("now")
	for _, r := range rooms {
		bob.Post("/v1/messages", M{"conv": r, "thread": parents[r], "text": "also kept"})
		r.say(bob, "last")
		for event := ""; !strings.Contains(event, `"last"`); {
			event = fmt.Sprint(socket.Event())
			expectWithout(t, "doomed", event)
		}
	}
	_, exported := d.Admin().Raw("GET", "/v1/admin/users/ann/export", nil)
	expectWithout(t, "doomed", string(exported))
	same(t, "the exported replies", strings.Count(string(exported), `"text":"kept"`), 2)
	same(t, "the stored messages", len(d.rows(`"text":"doomed"`)), 2)
	d.expectSound()
}
