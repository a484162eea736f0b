package chatlist

import (
	"strings"
	"testing"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

func TestAUserWithTheMostConversationsHasNoRoom(t *testing.T) {
	db := stocked(t, func(tx *timeline.Tx) {
		for _, user := range []string{"full", "freed"} {
			summary{entries: maxConversations - 1, indexing: 1}.put(tx, user)
			new(Lists).Update(tx, user, conv.News{What: conv.WasAnnounced, Conv: "group:1", Seq: 1, ID: 1})
		}
		new(Lists).Update(tx, "freed", conv.News{What: conv.WasRemoved, Conv: "group:1"})
	})
	l := &Lists{db: db}
	if refusal, err := l.CheckLimit(t.Context(), conv.Direct, "freed", "new"); refusal != nil || err != nil {
		t.Fatal(refusal, err)
	}
	if refusal, err := l.CheckLimit(t.Context(), conv.Direct, "new", "full"); err != nil || refusal == nil || !strings.Contains(refusal.Message, "50000") {
		t.Fatal(refusal, err)
	}
}

func TestOnlyAFirstMessageNeedsRoomAndAPeer(t *testing.T) {
	db := stocked(t, func(tx *timeline.Tx) {
		for _, user := range []string{"full", "old", "new", "sought"} {
			account.Create(tx, user)
		}
		summary{entries: maxConversations}.put(tx, "full")
		conv.Between("full", "old").Messages().Append(tx, conv.Stored{})
		summary{entries: maxConversations + maxRequests - 1, requests: maxRequests}.put(tx, "sought")
	})
	for _, c := range []struct {
		from, to         string
		atLimit, request bool
		code             problem.Code
	}{
		{from: "old", to: "full"},
		{from: "old", to: "new"},
		{from: "new", to: "full", atLimit: true},
		{from: "full", to: "new", atLimit: true},
		{from: "old", to: "nobody", code: problem.NotFound},
		{from: "new", to: "sought"},
		{from: "new", to: "sought", request: true, atLimit: true},
	} {
		chat := conv.Between(c.from, c.to)
		atLimit, err := timeline.Read(t.Context(), db, func(v *timeline.View) (*problem.Error, error) {
			return CheckOpening(v, membership.Actor{Conv: chat, User: c.from}, func() bool { return c.request })
		})
		if (atLimit != nil) != c.atLimit || (err != nil || c.code != "") && !c.code.Is(err) {
			t.Errorf("%+v: got %v, %v", c, atLimit, err)
		}
	}
}

// stocked returns a fresh store on which a function has run as a command.
func stocked(t *testing.T, run func(*timeline.Tx)) *timeline.DB {
	db := timeline.New(storetest.InMemory(t, 1), timeline.Options{})
	storetest.Start(t, db)(run)
	return db
}

func TestThreadsTakeNoRoomFromConversations(t *testing.T) {
	db := stocked(t, func(tx *timeline.Tx) {
		summary{entries: maxConversations - 1, indexing: 1}.put(tx, "ann")
		new(Lists).Update(tx, "ann", conv.News{What: conv.WasSent, Conv: "thread:1", Seq: 1, ID: 1})
	})
	if refusal, err := (&Lists{db: db}).CheckLimit(t.Context(), conv.Direct, "ann"); refusal != nil || err != nil {
		t.Fatal(refusal, err)
	}
}
