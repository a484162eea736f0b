package storetest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/timeline"
)

// base makes IDs too large for a double to tell apart.
const base timeline.ID = 1<<62 + 1<<32 - 300

// inboxCheck calls one reader's inbox.
type inboxCheck struct {
	t     *testing.T
	store inbox.Store
	name  inbox.Name
}

func (c inboxCheck) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c inboxCheck) begin() uint64 {
	ticket, err := c.store.Begin(c.t.Context(), c.name)
	c.must(err)
	return ticket
}

func (c inboxCheck) complete(ticket uint64, floor timeline.ID, ids ...timeline.ID) {
	c.must(c.store.Complete(c.t.Context(), c.name, ticket, 7, inbox.Window{IDs: ids, Floor: floor}))
}

func (c inboxCheck) push(id timeline.ID, resting inbox.Treatment, want inbox.Outcome) {
	c.t.Helper()
	got, err := c.store.Push(c.t.Context(), c.name.Feed, []string{"nobody", c.name.User}, id, resting)
	c.must(err)
	if got != want {
		c.t.Fatalf("pushing %d gave %+v, want %+v", id, got, want)
	}
}

func (c inboxCheck) expect(before timeline.ID, limit int, floor timeline.ID, ids ...timeline.ID) {
	c.t.Helper()
	got, found, err := c.store.Read(c.t.Context(), c.name, 7, before, limit)
	c.must(err)
	if !found || got.Floor != floor || !slices.Equal(got.IDs, ids) {
		c.t.Fatalf("read %v (found: %v), want %v above %d", got, found, ids, floor)
	}
}

func (c inboxCheck) expectMissing(version uint64) {
	c.t.Helper()
	got, found, err := c.store.Read(c.t.Context(), c.name, version, math.MaxInt64, 10)
	c.must(err)
	if found {
		c.t.Fatalf("found %v", got)
	}
}

// Inboxes checks an inbox.Store. age makes an inbox go unread for a while.
func Inboxes(t *testing.T, store inbox.Store, age func(inbox.Name, time.Duration)) {
	for user, check := range map[string]func(inboxCheck){
		"building": checkBuilding,
		"cap":      checkCap,
		"resting":  func(c inboxCheck) { checkResting(c, func(d time.Duration) { age(c.name, d) }) },
	} {
		check(inboxCheck{t, store, inbox.Name{Feed: "home", User: user}})
	}
}

func checkBuilding(c inboxCheck) {
	c.push(base, inbox.Feed, inbox.Outcome{})
	c.expectMissing(0)
	overtaken, ticket := c.begin(), c.begin()
	c.push(base+5, inbox.Drop, inbox.Outcome{Fed: 1})
	c.push(base+3, inbox.Skip, inbox.Outcome{Fed: 1})
	c.push(base+1, inbox.Feed, inbox.Outcome{Fed: 1})
	c.complete(overtaken, 0, base+9)
	c.expectMissing(0)
	c.expectMissing(7)
	c.complete(ticket, base+1, base+4, base+3, base+2)
	c.expect(math.MaxInt64, 10, base+1, base+5, base+4, base+3, base+2)
	c.expectMissing(8)

	c.must(c.store.Remove(c.t.Context(), c.name, []timeline.ID{base + 9, base + 4, base + 5}))
	c.expect(math.MaxInt64, 10, base+1, base+3, base+2)
}

func checkCap(c inboxCheck) {
	const seed = 1
	c.t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	c.complete(c.begin(), 0)
	var kept []timeline.ID // ascending
	var floor timeline.ID
	for range 1500 {
		id := base + timeline.ID(random.IntN(1200))
		at, found := slices.BinarySearch(kept, id)
		want := inbox.Outcome{}
		if !found && id > floor {
			kept, want.Fed = slices.Insert(kept, at, id), 1
			if len(kept) > inbox.Cap {
				floor, kept = kept[0], kept[1:]
			}
		}
		c.push(id, inbox.Feed, want)
	}
	slices.Reverse(kept)
	c.expect(math.MaxInt64, 1000, floor, kept...)
	c.expect(kept[10], 5, floor, kept[11:16]...)
	c.expect(floor, 5, floor)
}

func checkResting(c inboxCheck, age func(time.Duration)) {
	c.complete(c.begin(), 0)
	age(inbox.RestAfter + time.Minute)
	c.push(base+1, inbox.Skip, inbox.Outcome{Resting: 1})
	c.push(base+2, inbox.Feed, inbox.Outcome{Fed: 1})
	c.push(base+3, inbox.Skip, inbox.Outcome{Resting: 1})
	c.expect(math.MaxInt64, 10, 0, base+2)
	c.push(base+4, inbox.Drop, inbox.Outcome{Fed: 1})

	age(inbox.RestAfter + time.Minute)
	c.push(base+5, inbox.Drop, inbox.Outcome{Resting: 1})
	c.expectMissing(7)

	c.complete(c.begin(), 0)
	age(inbox.Life + time.Minute)
	c.push(base+6, inbox.Feed, inbox.Outcome{})
	c.expectMissing(7)
}
