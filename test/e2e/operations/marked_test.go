package operations

import (
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// The marked user writes the mark through every operation that there is.
const (
	marked = "the-marked-one"
	mark   = "zqxmark"
)

// marker calls operations by name, and remembers which the marked user has.
type marker struct {
	t      *testing.T
	s      *Server
	called map[string]bool
	// What the checks need.
	direct, owned, left, channel, thread, theirPost, upload string
	reportedPost                                            string
}

var pathField = regexp.MustCompile(`\{\w+\}`)

func (m *marker) call(user, op string, body any, segments ...any) Value {
	m.t.Helper()
	i := slices.IndexFunc(m.s.Operations(), func(o api.Operation) bool { return session.NameOf(&o) == op })
	if i < 0 {
		m.t.Fatalf("there is no operation %s", op)
	}
	method, path, _ := strings.Cut(m.s.Operations()[i].Route, " ")
	m.called[op] = m.called[op] || user == marked
	return as(m.s, user).Do(method, Path(pathField.ReplaceAllString(path, "%v"), segments...), body)
}

func (m *marker) mine(op string, body any, segments ...any) Value {
	m.t.Helper()
	return m.call(marked, op, body, segments...)
}

// content has the mark wherever it can go.
func content(name string, more M) M {
	fields := M{
		"client_id": mark + name, "text": mark + " " + name + " #" + mark, "custom": M{mark: mark},
		"attachments": []M{{"url": "https://example.com/" + mark, "name": mark}},
	}
	maps.Copy(fields, more)
	return fields
}

func writeMarks(t *testing.T, s *Server) *marker {
	m := &marker{t: t, s: s, called: map[string]bool{}}
	for _, user := range []string{"ann", "ben", "cat", marked} {
		s.User(user)
	}
	m.markProfile()
	m.markDirect()
	m.markCalls()
	m.markGroups()
	m.markChannel()
	m.markFeeds()
	m.markRelations()
	m.markPollAndSchedule()
	m.called["user.erase"] = true // it starts the same job as the admin's erasure, which the test goes on to
	for _, op := range s.Operations() {
		if op.Writes() && op.Access != api.ForAdmin && !m.called[session.NameOf(&op)] {
			t.Errorf("the marked user never calls %s: have them write the mark through it, and declare what it stores as a personal.Part", session.NameOf(&op))
		}
	}
	return m
}

func (m *marker) markProfile() {
	admin := m.s.Admin()
	admin.Do("PUT", "/v1/admin/users/"+marked, M{"name": mark + " before", "custom": M{"bio": mark}})
	admin.Get("/v1/admin/users") // which has the index take that name
	m.mine("user.update", M{"name": mark + " name", "avatar": "https://example.com/" + mark})
	m.call("ann", "report.create", M{"user": marked, "reason": "a bad name"})
	m.mine("report.create", M{"client_id": mark, "user": "cat", "reason": mark + " reason"})

	admin.Post("/v1/admin/tags/beta/users", M{"add": []string{marked, "ann"}})
	notice := admin.Post("/v1/admin/notices", M{"title": "hello", "audience": M{"tags": []string{"beta"}}}).At("id")
	admin.Post("/v1/admin/notices", M{"title": "unread", "audience": M{"all": true}})
	m.s.Settle()
	m.mine("notice.read", M{"id": notice})

	me := as(m.s, marked)
	m.upload, m.called["file.upload"] = me.Post("/v1/files?name="+mark+".txt", mark+" bytes").At("url").Str(), true
	m.mine("file.delete", nil, path.Base(me.Post("/v1/files?name="+mark, mark).At("url").Str()))
}

func (m *marker) markDevice() {
	key, err := ecdh.P256().GenerateKey(rand.Reader)
	testenv.Must(m.t, err)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }))
	m.t.Cleanup(receiver.Close)
	encode := base64.RawURLEncoding.EncodeToString
	for _, name := range []string{mark, mark + "2"} {
		subscription := M{"endpoint": receiver.URL + "/" + name, "keys": M{"p256dh": encode(key.PublicKey().Bytes()), "auth": encode(make([]byte, 16))}}
		m.mine("device.put", M{"provider": "webpush", "subscription": subscription}, name)
	}
	m.mine("device.remove", nil, mark+"2")
}

// markDirect leaves Ann with messages 2 to 5 unread, of which 4 is recalled.
func (m *marker) markDirect() {
	m.direct = m.call("ann", "message.send", M{"to": marked, "text": "from ann"}).At("conv").Str()
	m.mine("reaction.add", nil, m.direct, 1, mark)
	m.mine("message.send", content("direct", M{"to": "ann"}))
	m.mine("pin.add", nil, m.direct, 2)
	m.mine("message.send", M{"to": "ann", "text": "to be edited"})
	m.mine("message.edit", M{"text": mark + " edited"}, m.direct, 3)
	m.mine("message.send", content("recalled", M{"to": "ann"}))
	m.mine("message.recall", nil, m.direct, 4)
	m.mine("message.send", M{"to": "ann", "streaming": true})
	m.mine("message.append", M{"part": 1, "text": mark + " streaming"}, m.direct, 5)
	m.mine("message.send", content("to myself", M{"to": marked}))
	m.mine("conversation.update", M{"pinned": true, "notify": "none", "draft": mark + " draft"}, m.direct)
	m.mine("conversation.signal", M{"custom": M{"said": mark}}, m.direct)
	m.mine("conversation.read", M{"seq": 1}, m.direct)
	m.mine("conversation.delivered", M{"seq": 1}, m.direct)
	m.mine("conversation.typing", nil, m.direct)
	m.call("ann", "report.create", M{"conv": m.direct, "seq": 1, "reason": "the reaction"})
	m.call("ann", "report.create", M{"conv": m.direct, "seq": 2, "reason": "the message"})
}

func (m *marker) markGroups() {
	m.owned = m.mine("group.create", M{"client_id": mark, "name": "owned", "members": []string{"ann"}}).At("conv").Str()
	m.mine("member.put", M{"role": "admin"}, m.owned, "ben")
	m.mine("ban.add", nil, m.owned, "cat")
	m.mine("ban.remove", nil, m.owned, "cat")
	m.mine("invite.create", M{"client_id": mark}, m.owned)
	m.mine("invite.remove", nil, m.owned, m.mine("invite.create", M{}, m.owned).At("code").Str())
	parent := m.mine("message.send", content("parent", M{"conv": m.owned, "mentions": []string{"ann"}})).At("seq").Int()
	m.mine("pin.add", nil, m.owned, parent)
	m.mine("pin.remove", nil, m.owned, parent)
	m.thread = m.call("ann", "message.send", M{"conv": m.owned, "thread": parent, "text": "a reply", "mentions": []string{marked}}).At("conv").Str()
	m.mine("message.send", content("reply", M{"conv": m.thread}))
	m.mine("thread.unfollow", nil, m.thread)
	m.mine("thread.follow", nil, m.thread)
	streamed := m.mine("message.send", M{"conv": m.owned, "streaming": true}).At("seq").Int()
	m.mine("message.append", M{"part": 1, "text": mark + " streamed", "done": true}, m.owned, streamed)

	m.left = m.call("ann", "group.create", M{"name": "left"}).At("conv").Str()
	m.mine("invite.accept", nil, m.call("ann", "invite.create", M{}, m.left).At("code").Str())
	m.mine("message.send", content("left", M{"conv": m.left}))
	for _, text := range []string{"kept", "recalled"} {
		seq := m.call("ann", "message.send", M{"conv": m.left, "text": text}).At("seq").Int()
		m.call("ann", "reaction.add", nil, m.left, seq, "👍")
		for _, emoji := range []string{"👍", mark, mark + "2"} {
			m.mine("reaction.add", nil, m.left, seq, emoji)
		}
		m.mine("reaction.remove", nil, m.left, seq, mark+"2")
		m.mine("message.hide", nil, m.left, seq)
		if text == "recalled" {
			m.call("ann", "message.recall", nil, m.left, seq)
		}
	}
	m.mine("member.remove", nil, m.left, marked)

	m.mine("member.put", nil, m.call("ben", "group.create", M{"settings": M{"join": "request"}}).At("conv").Str(), marked)
	m.call("ben", "ban.add", nil, m.call("ben", "group.create", M{}).At("conv").Str(), marked)
}

func (m *marker) markChannel() {
	m.channel = m.mine("channel.create", M{"client_id": mark, "members": []string{"ben"}}).At("conv").Str()
	m.mine("message.send", content("channel", M{"conv": m.channel, "mentions": []string{"ben"}}))
	m.call("ben", "channel.create", M{"members": []string{marked}})
}

func (m *marker) markFeeds() {
	m.mine("friend.add", nil, "ann")
	m.call("ann", "friend.add", nil, marked)
	for _, feed := range []string{"moments", "home"} {
		m.theirPost = m.call("ann", "post.create", M{"feed": feed, "text": "by ann"}).At("id").Str()
		m.call("ann", "like.add", nil, m.theirPost)
		m.mine("like.add", nil, m.theirPost)
		comment := m.mine("comment.add", M{"client_id": mark, "text": mark + " comment"}, m.theirPost).At("id")
		m.call("ann", "comment.add", M{"text": "an answer", "reply_to": comment}, m.theirPost)

		m.reportedPost = m.mine("post.create", content(feed, M{"feed": feed, "mentions": []string{"ann"}})).At("id").Str()
		m.mine("post.edit", M{"text": mark + " edited " + feed + " #" + mark + "2"}, m.reportedPost)
		m.call("ann", "like.add", nil, m.reportedPost)
		m.mine("comment.add", M{"text": mark + " on my own"}, m.reportedPost)
	}
	m.mine("post.create", M{"feed": "home", "repost": m.theirPost, "text": mark + " repost"})
	shared := m.call("ben", "post.create", M{"feed": "home", "repost": m.reportedPost}).At("id").Str()
	m.mine("like.add", nil, shared)
	m.mine("like.remove", nil, shared)
	m.mine("comment.delete", nil, shared, m.mine("comment.add", M{"text": mark}, shared).At("id").Str())
	m.mine("post.delete", nil, m.mine("post.create", content("deleted", M{"feed": "home"})).At("id").Str())
	m.mine("activity.read", nil)
	for _, post := range []string{m.theirPost, m.reportedPost, shared} {
		m.call("cat", "report.create", M{"post": post, "reason": "a post"})
	}
}

func (m *marker) markPollAndSchedule() {
	own := m.mine("message.send", M{"conv": m.owned, "poll": M{"options": []string{mark, mark + "2"}}}).At("seq").Int()
	m.mine("vote.put", M{"options": []int{0}}, m.owned, own)
	m.mine("poll.close", nil, m.owned, own)
	later := M{"to": "ann", "send_at": time.Now().Add(time.Hour)}
	m.mine("scheduled.create", content("scheduled", later))
	m.mine("scheduled.remove", nil, m.mine("scheduled.create", content("unscheduled", later)).At("id").Str())
}

func (m *marker) markCalls() {
	m.mine("call.end", nil, m.mine("call.start", M{"to": "cat", "device": mark, "client_id": mark}).At("id").Str())
	id := m.call("cat", "call.start", M{"to": marked, "device": "phone", "client_id": "1"}).At("id").Str()
	m.mine("call.accept", M{"device": mark}, id)
	m.mine("call.signal", M{"device": mark, "data": M{mark: mark}}, id)
	m.mine("call.end", nil, id)
}

func (m *marker) markRelations() {
	m.mine("follow.add", nil, "ann")
	m.mine("user.update", M{"privacy": M{"follows": "request"}})
	m.call("ben", "follow.add", nil, marked)
	m.mine("follower.put", nil, "ben")
	m.call("cat", "follow.add", nil, marked)
	m.mine("follower.remove", nil, "cat")
	m.call("ben", "friend.add", nil, marked)
	for _, relation := range []string{"follow", "friend", "block"} {
		m.mine(relation+".add", nil, "cat")
		m.mine(relation+".remove", nil, "cat")
	}
	m.call("cat", "block.add", nil, marked)
	m.s.User("dan")
	m.mine("block.add", nil, "dan")
	m.markDevice()
}
