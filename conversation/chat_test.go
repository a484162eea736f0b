package conversation

import (
	"errors"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/webhook"
)

// testChat is a Service on a fresh store, with one conversation of ann and bob.
type testChat struct {
	*Service
	conv   conv.Conv
	commit func(func(*timeline.Tx))
}

func newTestService(t *testing.T, streamSilence time.Duration) (*Service, func(func(*timeline.Tx))) {
	s := newServiceOn(t, storetest.InMemory(t, 1), streamSilence)
	return s, storetest.Start(t, s.options.DB)
}

// newServiceOn returns a Service whose DB has not started.
func newServiceOn(t testing.TB, store timeline.Store, streamSilence time.Duration) *Service {
	db := timeline.New(store, timeline.Options{})
	webhooks, err := webhook.New(db, "", "")
	if err != nil {
		t.Fatal(err)
	}
	accounts := account.NewRegistry(db, db)
	return New(Options{
		DB: db, Accounts: accounts, Sync: imsync.New(db, time.Hour), Webhooks: webhooks,
		Files: files.New(db, files.Options{Accounts: accounts}), Committed: func() {}, StreamSilence: streamSilence, Retention: time.Hour,
	})
}

// newTestChat makes a conversation whose admin, if it has any, is ann. A thread hangs from a message of bob's in a group.
func newTestChat(t *testing.T, kind conv.Kind) *testChat {
	c := &testChat{conv: conv.Between("ann", "bob")}
	c.Service, c.commit = newTestService(t, time.Hour)
	c.commit(func(tx *timeline.Tx) {
		account.Create(tx, "ann")
		account.Create(tx, "bob")
		if kind != conv.Direct {
			c.conv = conv.Keyed(conv.Group, "key")
			if kind == conv.Channel {
				c.conv = conv.Keyed(kind, "key")
			}
			tx.Fail(c.establish(tx, c.as("ann"), groupFields{Members: []string{"bob"}}))
		}
		if kind == conv.Thread {
			parent := c.write(tx, "bob", content{Text: "parent"}, 0)
			c.write(tx, "ann", content{Text: "first reply"}, parent)
			c.conv = parseMessage(tx, c.stored(tx, parent)).Thread.Conv
		}
	})
	return c
}

func (c *testChat) as(user string) membership.Actor {
	return membership.Actor{Conv: c.conv, User: user}
}

func (c *testChat) stored(s timeline.Source, seq uint64) conv.Stored {
	return conv.StoredOf(c.conv.Messages().Event(s, seq))
}

// write sends a message, in the thread of another unless that is 0, and returns the conversation's last seq.
func (c *testChat) write(tx *timeline.Tx, user string, said content, thread uint64) uint64 {
	d := draft{Actor: c.as(user), Content: timeline.EncodeJSON(tx, said), NamesOthers: len(said.Mentions) > 0, Streaming: said.Streaming}
	_, err := c.runSend(tx, &sendCommand{draft: d, Thread: thread, Permit: granted, mentions: mentions{Mentions: said.Mentions}})
	tx.Fail(err)
	return c.conv.Messages().Head(tx).Seq
}

func TestAWriteWithoutAPermitIsRefused(t *testing.T) {
	c := newTestChat(t, conv.Direct)
	c.commit(func(tx *timeline.Tx) {
		target := messageCommand{Actor: c.as("ann"), Seq: c.write(tx, "ann", content{Text: "a"}, 0)}
		streamed := messageCommand{Actor: c.as("ann"), Seq: c.write(tx, "ann", content{Streaming: true}, 0)}
		refusals := map[string]error{}
		_, refusals["send"] = c.runSend(tx, &sendCommand{draft: draft{Actor: c.as("ann"), Content: []byte(`{"text":"b"}`)}})
		_, refusals["edit"] = c.runEdit(tx, &editCommand{messageCommand: target, editFields: editFields{Text: api.Optional[string]{Set: true, Value: "b"}}})
		_, refusals["react"] = c.runReact(tx, &reactCommand{target, "x", true})
		_, refusals["pin"] = c.runPin(tx, &pinCommand{target, true})
		_, refusals["append"] = c.streams.runAppend(tx, &appendCommand{messageCommand: streamed, partFields: partFields{1, "b"}})
		_, refusals["retention"] = c.runUpdate(tx, &updateCommand{Actor: c.as("ann"), detailsEdit: detailsEdit{Settings: &settingsEdit{}}})
		for write, err := range refusals {
			if !errors.Is(err, errNoPermit) {
				t.Errorf("%s gave %v", write, err)
			}
		}
	})
	if p, err := c.permitWrite(t.Context(), api.Caller{}, c.as("ann")); p != granted || err != nil {
		t.Errorf("with both users: %v, %v", p, err)
	}
	if p, err := c.permitWrite(t.Context(), api.Caller{}, membership.Actor{Conv: conv.Between("ann", "gone"), User: "ann"}); p != noPermit || err == nil {
		t.Errorf("with one user: %v, %v", p, err)
	}
}

func TestStampWritesWhatEncodingWould(t *testing.T) {
	_, commit := newTestService(t, 0)
	commit(func(tx *timeline.Tx) {
		for _, clientID := range []string{"", "\"\n张"} {
			d := draft{Actor: membership.Actor{Conv: conv.Between(`a"\`, "张"), User: `a"\`}, ClientID: clientID, Content: jsontext.Value(`{"text":"x","reply_to":1}`)}
			m := d.stamp(tx, d.Conv.Messages().Next(tx), api.TimeOf(tx.Now()), 0).Value
			if encoded := timeline.EncodeJSON(tx, parseMessage(tx, m)); string(encoded) != string(m.JSON) {
				t.Errorf("stamped %s, encoded %s", m.JSON, encoded)
			}
		}
	})
}
