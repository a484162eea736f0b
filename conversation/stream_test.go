package conversation

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"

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
	c := directConv("bot", "bot")
	ref := messageCommand{actor{c, "bot"}, 1, true}
	storetest.Start(t, db)(func(tx *timeline.Tx) { // one commit, so that the silence cannot come first
		_, err := s.runSend(tx, &sendCommand{draft: draft{actor: ref.actor, Content: []byte(`{"text":"a","streaming":true}`), Streaming: true}, Permit: true})
		tx.Fail(err)
		_, err = s.streams.runAppend(tx, &appendCommand{messageCommand: ref, partFields: partFields{1, "b"}})
		tx.Fail(err)
	})
	var m *message
	testenv.Eventually(t, "the parts to go", func() bool {
		gone, _ := timeline.Read(context.Background(), db, func(v *timeline.View) (bool, error) {
			gone := v.Get(c.partKey(1, 1)) == nil
			m = c.messages().Event(v, 1).Value.parse(v)
			return gone, nil
		})
		return gone
	})
	if m.Streaming || m.Text != "ab" || m.Version != 3 {
		t.Fatalf("it ended as %+v", m)
	}
}
