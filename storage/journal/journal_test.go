package journal_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/test/simulated"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func onTwoMachines(t *testing.T, test func(t *testing.T, a, b *simulated.Machine)) {
	synctest.Test(t, func(t *testing.T) {
		world := simulated.New(1, 2)
		a, errA := world.Boot(t.Context(), "a")
		b, errB := world.Boot(t.Context(), "b")
		testenv.Must(t, errors.Join(errA, errB))
		test(t, a, b)
	})
}

func claim(t *testing.T, m *simulated.Machine, shard int) timeline.Shareable {
	t.Helper()
	j, err := m.Claim(t.Context(), shard)
	testenv.Must(t, err)
	return j.(timeline.Shareable)
}

func shareBoth(t *testing.T, m *simulated.Machine) timeline.SharedJournal {
	t.Helper()
	first := claim(t, m, 0)
	shared := first.NewShared()
	testenv.Must(t, errors.Join(shared.Admit(t.Context(), 0, first), shared.Admit(t.Context(), 1, claim(t, m, 1))))
	return shared
}

func key(slot timeline.Slot) timeline.Key { return slot.Owner("owner").Key("row") }

func put(slot timeline.Slot, value string) []timeline.Write {
	return []timeline.Write{{Key: key(slot), Value: []byte(value)}}
}

func expect(t *testing.T, m *simulated.Machine, slot timeline.Slot, want string) {
	t.Helper()
	if values, err := m.Get(t.Context(), key(slot)); err != nil || string(values[0]) != want {
		t.Fatalf("slot %d holds %q, want %q: %v", slot, values, want, err)
	}
}

func expectFenced(t *testing.T, j timeline.Journal) {
	t.Helper()
	for _, writes := range [][]timeline.Write{nil, put(0, "deposed")} {
		if err := j.Commit(t.Context(), writes); !errors.Is(err, timeline.ErrFenced) {
			t.Fatalf("a commit of %d writes gave %v", len(writes), err)
		}
	}
}

// runAhead leaves shard 1 with a commit from a clock that is an hour ahead.
func runAhead(t *testing.T, m *simulated.Machine) {
	_, err := m.Replace(t.Context(), journal.RowID{Number: 1}, journal.Row{},
		journal.Row{Writer: "fast", Stamp: time.Now().Add(time.Hour).UnixMicro(), Entry: timeline.AppendWrite(nil, put(1, "ahead")[0])})
	testenv.Must(t, err)
}

func TestClaimingOneShardFinishesItsSharedJournal(t *testing.T) {
	for _, committed := range []bool{false, true} {
		onTwoMachines(t, func(t *testing.T, a, b *simulated.Machine) {
			runAhead(t, a)
			shared := shareBoth(t, a)
			if committed {
				testenv.Must(t, shared.Commit(t.Context(), put(1, "shared")))
				expect(t, b, 1, "shared")
			}
			taken := claim(t, b, 1)
			expectFenced(t, shared)
			testenv.Must(t, taken.Commit(t.Context(), put(1, "taken")))
			expect(t, a, 1, "taken")
		})
	}
}

func TestAReleasedShardIsClaimedWithoutHarmToTheOthers(t *testing.T) {
	onTwoMachines(t, func(t *testing.T, a, b *simulated.Machine) {
		runAhead(t, a)
		shared := shareBoth(t, a)
		testenv.Must(t, shared.Commit(t.Context(), put(0, "shared")))
		a.Suffer(simulated.Faults{Repeat: 1})
		testenv.Must(t, shared.Release(t.Context(), 0))
		testenv.Must(t, claim(t, b, 0).Commit(t.Context(), put(0, "taken")))
		testenv.Must(t, shared.Commit(t.Context(), put(1, "kept")))
		expect(t, a, 0, "taken")

		testenv.Must(t, shared.Admit(t.Context(), 0, claim(t, a, 0)))
		time.Sleep(time.Minute) // in which the release lands again
		claim(t, b, 0)
		expectFenced(t, shared)
	})
}

func TestNobodyWritesUnderAnEarlierSharding(t *testing.T) {
	onTwoMachines(t, func(t *testing.T, a, b *simulated.Machine) {
		ctx, journals := t.Context(), b.Journals()
		runAhead(t, a)
		old := claim(t, a, 0)
		state, err := journals.State(ctx)
		testenv.Must(t, err)
		outdated := state
		state.Phase = journal.Switching
		state, err = journals.Advance(ctx, state)
		testenv.Must(t, err)
		refused := func(when string) {
			if _, err := a.Claim(ctx, 0); !errors.Is(err, journal.ErrOutdated) {
				t.Fatalf("a claim %s gave %v", when, err)
			}
		}
		state.Stamp, err = journals.Fence(ctx, state)
		testenv.Must(t, err)
		expectFenced(t, old)
		refused("during the switch")

		state.Sharding, state.Phase = timeline.NextSharding(state.Sharding, 1, 0), journal.Steady
		state, err = journals.Advance(ctx, state)
		testenv.Must(t, err)
		refused("under the old sharding")
		if _, err := a.Journals().Advance(ctx, outdated); !errors.Is(err, journal.ErrOutdated) {
			t.Fatalf("an outdated step gave %v", err)
		}
		journals.Adopt(state)
		testenv.Must(t, claim(t, b, 0).Commit(ctx, put(1, "moved")))
		expect(t, a, 1, "moved")
	})
}
