package conversation

import (
	"context"
	"testing"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestASilentStreamEndsByItselfAndLeavesNoParts(t *testing.T) {
	s, commit := newTestService(t, time.Millisecond)
	c := conv.Between("bot", "bot")
	ref := messageCommand{membership.Actor{Conv: c, User: "bot"}, 1, granted}
	commit(func(tx *timeline.Tx) { // one commit, so that the silence cannot come first
		_, err := s.runSend(tx, &sendCommand{draft: draft{Actor: ref.Actor, Content: []byte(`{"text":"a","streaming":true}`), Streaming: true}, Permit: granted})
		tx.Fail(err)
		_, err = s.streams.runAppend(tx, &appendCommand{messageCommand: ref, partFields: partFields{1, "b"}})
		tx.Fail(err)
	})
	var m *message
	testenv.Eventually(t, "the parts to go", func() bool {
		gone, _ := timeline.Read(context.Background(), s.options.DB, func(v *timeline.View) (bool, error) {
			gone := streamStateOf(v, c, 1).textAfter(v, c, 1, 0) == ""
			m = parseMessage(v, c.Messages().Event(v, 1).Value)
			return gone, nil
		})
		return gone
	})
	if m.Streaming || m.Text != "ab" || m.Version != 3 || !m.Interrupted || m.Parts != 0 {
		t.Fatalf("it ended as %+v", m)
	}
}
