package cluster

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/test/simulated"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestAMisfitMetLaterIsLeftOutAndLoggedOnce(t *testing.T) {
	core, logged := observer.New(zap.ErrorLevel)
	n, err := New(Options{DB: idleDB(t), Secrets: [][]byte{[]byte("secret")}, Log: zap.New(core)})
	testenv.Must(t, err)
	for range 3 {
		members := n.compatible(view{{ID: n.id, Willing: true}, {ID: "stranger", Willing: true, Keys: [][]byte{[]byte("another")}}})
		if len(members) != 1 || members[0].ID != n.id {
			t.Fatalf("the members are %+v", members)
		}
	}
	if logged.Len() != 1 {
		t.Fatalf("logged %v", logged.All())
	}
}

func TestTheSmallerSideOfMisfitsStandsDown(t *testing.T) {
	n, err := New(Options{DB: idleDB(t), Secrets: [][]byte{[]byte("secret")}, Address: "here", Log: zap.NewNop()})
	testenv.Must(t, err)
	now := time.Now()
	n.announced.Store(&now)
	self, friend := member{ID: n.id, Willing: true}, member{ID: "~friend", Address: "there", Willing: true, Keys: n.identities.keys()}
	lower, higher := member{ID: "0", Willing: true, Keys: [][]byte{[]byte("another")}}, member{ID: "~", Willing: true, Keys: [][]byte{[]byte("another")}}
	for _, c := range []struct {
		members    view
		standsDown bool
	}{
		{view{self, higher}, false},
		{view{self, lower}, true},
		{view{self, friend, lower}, false},
		{view{self, higher, higher}, true},
		{view{self}, false},
	} {
		n.view = n.compatible(c.members)
		if err := n.Ready(); (err != nil) != c.standsDown || c.standsDown && !strings.Contains(err.Error(), "--jwt-secret") {
			t.Errorf("among %+v: %v", c.members, err)
		}
	}
}

// withdrawals is a registry that only notes whose records are withdrawn.
type withdrawals struct {
	Registry
	of []string
}

func (w *withdrawals) Withdraw(_ context.Context, id string) error {
	w.of = append(w.of, id)
	return nil
}

func TestOnlyAMemberThatIsSilentInBothWaysIsEvicted(t *testing.T) {
	registry, engine := &withdrawals{}, idleDB(t)
	synctest.Test(t, func(t *testing.T) {
		n, err := New(Options{DB: engine, Registry: registry, Secrets: [][]byte{[]byte("secret")}, Log: zap.NewNop()})
		testenv.Must(t, err)
		for _, id := range []string{"dead", "cut off", "busy"} {
			n.links[id] = &link{heard: time.Now()}
		}
		n.links["busy"].wire = newWire(nil)
		var left view
		for beat := uint64(1); beat <= 4; beat++ {
			left = n.evictDead(view{
				{ID: "dead", Beat: 1}, {ID: "cut off", Beat: beat}, {ID: "busy", Beat: 1},
			}, time.Now())
			time.Sleep(beatEvery)
		}
		if len(left) != 2 || !slices.Equal(registry.of, []string{"dead"}) {
			t.Errorf("withdrew %v, and left %+v", registry.of, left)
		}
	})
}

func idleDB(t *testing.T) *timeline.DB {
	machine, err := simulated.New(1, 1).Boot(t.Context(), "here")
	testenv.Must(t, err)
	return timeline.New(machine, timeline.Options{})
}
