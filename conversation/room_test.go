package conversation

import (
	"strings"
	"testing"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/recent"
	"github.com/imserver/imserver/internal/timeline"
)

func TestAUserWithTheMostConversationsHasNoRoom(t *testing.T) {
	engine := inCommand(t, func(tx *timeline.Tx) {
		for _, user := range []string{"full", "freed"} {
			countEntries(tx, user, maxConversations-1)
			updateEntry(tx, user, news{what: wasAnnounced, conv: "group:1", id: 1})
		}
		updateEntry(tx, "freed", news{what: wasRemoved, conv: "group:1"})
	})
	if refusal, err := checkRoom(t.Context(), engine, "freed", "new"); refusal != nil || err != nil {
		t.Fatal(refusal, err)
	}
	if refusal, err := checkRoom(t.Context(), engine, "new", "full"); err != nil || refusal == nil || !strings.Contains(refusal.Message, "50000") {
		t.Fatal(refusal, err)
	}
}

func TestOnlyAFirstMessageNeedsRoomAndAPeer(t *testing.T) {
	s := &Service{active: recent.New[struct{}](recent.Life), options: Options{Engine: inCommand(t, func(tx *timeline.Tx) {
		for _, user := range []string{"full", "old", "new"} {
			account.Create(tx, user)
		}
		countEntries(tx, "full", maxConversations)
		directConv("full", "old").messages().Append(tx, nil)
	})}}
	for _, c := range []struct {
		from, to       string
		noRoom, active bool
		code           problem.Code
	}{
		{from: "old", to: "full", active: true},
		{from: "old", to: "new"},
		{from: "new", to: "full", noRoom: true},
		{from: "full", to: "new", noRoom: true},
		{from: "old", to: "nobody", code: problem.NotFound},
		{from: "old", to: "a\x00b", code: problem.Invalid},
	} {
		conv := directConv(c.from, c.to)
		noRoom, err := s.checkOpening(t.Context(), actor{conv, c.from}, "to")
		if (noRoom != nil) != c.noRoom || s.active.Has(conv.name) != c.active || (err != nil || c.code != "") && !c.code.Is(err) {
			t.Errorf("%+v: got %v, %v", c, noRoom, err)
		}
	}
}
