package operations

import (
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestADraftThatNoListShowsIsErased(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	ann, drafter := s.User("ann"), s.User("drafter")
	group := ann.Post("/v1/groups", M{"members": []string{"drafter"}}).At("conv").Str()
	thread := ann.Post("/v1/messages", M{"conv": group, "thread": 1, "text": "reply"}).At("conv").Str()
	for _, conv := range []string{group, thread, "conv:ann:drafter"} {
		drafter.Do("PATCH", "/v1/conversations/"+conv, M{"draft": "unsent words"})
	}
	s.Settle()
	erase(t, s, "drafter")
	s.Stop()
	withStore(t, s.Config, func(store timeline.Store) {
		testenv.Must(t, store.Walk(t.Context(), "", func(key timeline.Key, value []byte) error {
			if strings.Contains(string(value), "unsent words") {
				t.Errorf("%q keeps the draft", key)
			}
			return nil
		}))
	})
}
