package client_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testproxy"
)

// channel makes an open channel with one member.
func (w *world) channel(member string) string {
	w.t.Helper()
	_, err := w.admin.PutUser(w.ctx, member, client.UserEdit{})
	w.check(err)
	made, err := w.admin.PutChannel(w.ctx, "news", client.GroupEdit{Members: []string{member}, Settings: client.Settings{Join: "open"}})
	w.check(err)
	w.server.Settle() // or a connection could learn of the membership, and be sent the channel from its start
	return made.Conv
}

// announce writes the texts of the numbers from first up to end, past the proxy.
func (w *world) announce(conv string, first, end int) {
	w.t.Helper()
	for i := first; i < end; i++ {
		_, err := w.admin.Send(w.ctx, conv, client.AppDraft{Text: strconv.Itoa(i)})
		w.check(err)
	}
}

func (w *world) follow(server, user string, cursors map[string]string) *client.Conn {
	w.t.Helper()
	conn, err := client.New(server, w.admin.Tokens(user)).ConnectWithChannels(w.ctx, "now", cursors)
	w.check(err)
	w.t.Cleanup(conn.Close)
	return conn
}

// expectInChannel is expect for a channel's events, and returns the channel's cursor.
func (w *world) expectInChannel(conn *client.Conn, first, end int) string {
	w.t.Helper()
	return w.until(conn, func(update client.Update) bool {
		if update.Channel == nil {
			return false
		}
		if len(update.Events) > 0 || update.Channel.Reset {
			w.t.Fatalf("got %+v beside %+v", update, update.Channel)
		}
		for _, event := range update.Channel.Events {
			if event.Message == nil || event.Message.Text != strconv.Itoa(first) {
				w.t.Fatalf("%s got %s %s, want the text %d", conn.User(), event.Type, event.Data, first)
			}
			first++
		}
		return first >= end
	}).Channel.Cursor
}

// relay passes sockets to the server, and gives the client as many copies of each frame as it is told to.
func (w *world) relay(copies func(frame []byte) int) (url string) {
	carry := func(from, to *websocket.Conn, copies func([]byte) int) {
		defer func() { _ = to.CloseNow() }()
		from.SetReadLimit(-1)
		for {
			kind, frame, err := from.Read(context.Background())
			if err != nil {
				return
			}
			for range copies(frame) {
				_ = to.Write(context.Background(), kind, frame) // the other direction sees a failure
			}
		}
	}
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		far, _, err := websocket.Dial(w.ctx, w.server.URL+"/v1/ws", nil)
		if err != nil {
			return
		}
		near, err := websocket.Accept(rw, r, nil)
		if err != nil {
			_ = far.CloseNow()
			return
		}
		go carry(near, far, func([]byte) int { return 1 })
		carry(far, near, copies)
	}))
	w.t.Cleanup(front.Close)
	return front.URL
}

func TestMissedAndRepeatedChannelPushesAreMadeGood(t *testing.T) {
	w := newWorld(t)
	conv := w.channel("bob")
	var pushes atomic.Int32
	bob := w.follow(w.relay(func(frame []byte) int {
		if !bytes.Contains(frame, []byte(`"push":"channel"`)) {
			return 1
		}
		if pushes.Add(1)%3 == 1 && !bytes.Contains(frame, []byte(`"text":"59"`)) { // the first, but never the last
			return 0
		}
		return 2
	}), "bob", nil)
	w.announce(conv, 0, 60)
	w.expectInChannel(bob, 0, 60)
	if pushes.Load() < 2 {
		t.Errorf("there were only %d pushes", pushes.Load())
	}
}

func TestAQuietChannelSurvivesAnOutageAndARestart(t *testing.T) {
	w := newWorld(t)
	conv, server := w.channel("bob"), "http://"+w.proxy.Address()
	bob := w.follow(server, "bob", nil)
	w.proxy.Cut(testproxy.Swallow)
	w.announce(conv, 0, 3)
	w.proxy.Mend()
	cursor := w.expectInChannel(bob, 0, 3)
	bob.Close()

	w.announce(conv, 3, 6)
	bob = w.follow(server, "bob", map[string]string{conv: cursor})
	w.announce(conv, 6, 9)
	w.expectInChannel(bob, 3, 9)
}

func TestAReaderThatFallsBehindAChannelMissesNothing(t *testing.T) {
	w := newWorld(t)
	conv := w.channel("bob")
	bob := w.connect("bob")
	w.announce(conv, 0, 350)
	w.expectInChannel(bob, 0, 350)
}

func TestAChannelIsFollowedFromJoiningIt(t *testing.T) {
	w := newWorld(t)
	conv := w.channel("alice")
	bob := w.connect("bob")
	_, err := bob.PutMember(w.ctx, conv, "bob", "")
	w.check(err)
	w.until(bob, func(u client.Update) bool { return u.Channel != nil })
	w.proxy.Cut(testproxy.Swallow)
	w.announce(conv, 0, 3)
	w.proxy.Mend()
	w.expectInChannel(bob, 0, 3)
}

func TestARefusedChannelCursorResets(t *testing.T) {
	w := newWorld(t)
	conv := w.channel("bob")
	bob := w.follow(w.server.URL, "bob", map[string]string{conv: "from another server", "channel:1": "of one that is gone"})
	if got := w.until(bob, func(u client.Update) bool { return u.Channel != nil }).Channel; !got.Reset || got.Conv != conv {
		t.Fatalf("got %+v", got)
	}
	w.announce(conv, 0, 1)
	w.expectInChannel(bob, 0, 1)
}

func TestPartsArriveAsHints(t *testing.T) {
	w := newWorld(t)
	bot, bob := w.connect("bot"), w.connect("bob")
	started, err := bot.Send(w.ctx, client.Draft{To: "bob", Streaming: true})
	w.check(err)
	part := client.Part{Conv: started.Conv, Seq: started.Seq, Part: 1, Text: "思考"}
	version, err := bot.Append(w.ctx, part)
	w.check(err)
	if got := w.until(bob, func(u client.Update) bool { return u.Part != nil }).Part; *got != part || version != started.Version+1 {
		t.Errorf("got %+v, and version %d", got, version)
	}
}

func TestAStreamThatWasCutShortIsReplaced(t *testing.T) {
	w := newWorld(t)
	bot := w.connect("bot")
	stream := func(clientID string, failure error, words ...string) (client.Message, error) {
		return bot.Stream(w.ctx, client.Draft{To: "bot", ClientID: clientID}, func(yield func(string, error) bool) {
			for _, word := range words {
				if !yield(word, nil) {
					return
				}
			}
			yield("", failure)
		})
	}
	crashed, err := bot.Send(w.ctx, client.Draft{To: "bot", ClientID: "crashed", Streaming: true})
	w.check(err)
	_, err = bot.Append(w.ctx, client.Part{Conv: crashed.Conv, Seq: crashed.Seq, Part: 1, Text: "old"})
	w.check(err)
	if _, err := stream("failed", io.ErrUnexpectedEOF, "old"); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatal(err)
	}
	for i, clientID := range []string{"crashed", "failed", "fresh"} {
		for _, words := range [][]string{{"new ", "text"}, {"never read"}} {
			whole, err := stream(clientID, nil, words...)
			if err != nil || whole.Seq != int64(i+1) || whole.Text != "new text" || whole.Streaming || whole.Interrupted {
				t.Errorf("%s, %q: got %+v, %v", clientID, words, whole, err)
			}
		}
	}
}

func TestSignalsAndReadMarksArriveAsHints(t *testing.T) {
	w := newWorld(t)
	alice, bob := w.connect("alice"), w.connect("bob")
	group, err := alice.CreateGroup(w.ctx, client.GroupDraft{Members: []string{"bob"}})
	w.check(err)
	w.check(alice.ConversationSignal(w.ctx, client.ConversationSignalRequest{Conv: group.Conv, Custom: []byte(`{"a":1}`)}))
	if got := w.until(bob, func(u client.Update) bool { return u.Signal != nil }).Signal; got.User != "alice" || string(got.Custom) != `{"a":1}` {
		t.Errorf("got %+v", got)
	}
	sent, err := alice.Send(w.ctx, client.Draft{Conv: group.Conv, Text: "hello"})
	w.check(err)
	w.check(bob.MarkRead(w.ctx, group.Conv, sent.Seq))
	if got := w.until(alice, func(u client.Update) bool { return u.Read != nil }).Read; *got != (client.Mark{Conv: group.Conv, User: "bob", Seq: sent.Seq}) {
		t.Errorf("got %+v", got)
	}
}
