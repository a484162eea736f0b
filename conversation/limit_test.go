package conversation

import (
	"strings"
	"testing"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

func TestAUserWithTheMostConversationsHasNoRoom(t *testing.T) {
	db := inCommand(t, func(tx *timeline.Tx) {
		for _, user := range []string{"full", "freed"} {
			summary{entries: maxConversations - 1, indexing: 1}.put(tx, user)
			new(lists).update(tx, user, news{what: wasAnnounced, conv: "group:1", seq: 1, id: 1})
		}
		new(lists).update(tx, "freed", news{what: wasRemoved, conv: "group:1"})
	})
	s := &Service{options: Options{DB: db}}
	if refusal, err := s.checkLimit(t.Context(), direct, "freed", "new"); refusal != nil || err != nil {
		t.Fatal(refusal, err)
	}
	if refusal, err := s.checkLimit(t.Context(), direct, "new", "full"); err != nil || refusal == nil || !strings.Contains(refusal.Message, "50000") {
		t.Fatal(refusal, err)
	}
}

func TestOnlyAFirstMessageNeedsRoomAndAPeer(t *testing.T) {
	s := &Service{active: new(account.Registry).NewMemo(), options: Options{DB: inCommand(t, func(tx *timeline.Tx) {
		for _, user := range []string{"full", "old", "new"} {
			account.Create(tx, user)
		}
		summary{entries: maxConversations}.put(tx, "full")
		directConv("full", "old").messages().Append(tx, stored{})
	})}}
	for _, c := range []struct {
		from, to        string
		atLimit, active bool
		code            problem.Code
	}{
		{from: "old", to: "full", active: true},
		{from: "old", to: "new"},
		{from: "new", to: "full", atLimit: true},
		{from: "full", to: "new", atLimit: true},
		{from: "old", to: "nobody", code: problem.NotFound},
		{from: "old", to: "a\x00b", code: problem.Invalid},
	} {
		conv := directConv(c.from, c.to)
		atLimit, err := s.checkOpening(t.Context(), actor{conv, c.from}, "to")
		if (atLimit != nil) != c.atLimit || s.active.Names().Has(conv.name) != c.active || (err != nil || c.code != "") && !c.code.Is(err) {
			t.Errorf("%+v: got %v, %v", c, atLimit, err)
		}
	}
}
