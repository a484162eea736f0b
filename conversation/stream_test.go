package conversation

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/webhook"
)

func TestASilentStreamEndsByItselfAndLeavesNoParts(t *testing.T) {
	db, hub := timeline.New(storetest.InMemory(t, 1), timeline.Options{}), bus.NewHub()
	webhooks, err := webhook.New(db, "", "")
	if err != nil {
		t.Fatal(err)
	}
	s := New(Options{
		DB: db, Hub: hub, Accounts: account.NewRegistry(db, db), Sync: imsync.New(db, hub, zap.NewNop(), time.Hour), Webhooks: webhooks,
		Committed: func() {}, StreamSilence: time.Millisecond,
	})
	c := conv.Between("bot", "bot")
	ref := messageCommand{membership.Actor{Conv: c, User: "bot"}, 1, true}
	storetest.Start(t, db)(func(tx *timeline.Tx) { // one commit, so that the silence cannot come first
		_, err := s.runSend(tx, &sendCommand{draft: draft{Actor: ref.Actor, Content: []byte(`{"text":"a","streaming":true}`), Streaming: true}, Permit: true})
		tx.Fail(err)
		_, err = s.streams.runAppend(tx, &appendCommand{messageCommand: ref, partFields: partFields{1, "b"}})
		tx.Fail(err)
	})
	var m *message
	testenv.Eventually(t, "the parts to go", func() bool {
		gone, _ := timeline.Read(context.Background(), db, func(v *timeline.View) (bool, error) {
			gone := v.Get(chunkKey(c, 1, 1)) == nil
			m = parseMessage(v, c.Messages().Event(v, 1).Value)
			return gone, nil
		})
		return gone
	})
	if m.Streaming || m.Text != "ab" || m.Version != 3 {
		t.Fatalf("it ended as %+v", m)
	}
}
