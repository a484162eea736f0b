package timeline_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imserver/imserver/timeline"
)

// listener follows a pretend timeline, whose events are the numbers up to head.
type listener struct {
	mu    sync.Mutex
	tail  timeline.Tail
	head  uint64
	full  bool
	got   []uint64
	reads int
}

// pageOfListener is how many events one read of a listener takes.
const pageOfListener = 3

func newListener() *listener {
	l := &listener{tail: timeline.NewTail(0)}
	l.tail.EndRead(0, false)
	return l
}

func (l *listener) hint(seqs ...uint64) {
	for _, seq := range seqs {
		l.head = max(l.head, seq)
		l.tail.Hint(seq-1, seq, func() bool {
			if !l.full {
				l.got = append(l.got, seq)
			}
			return !l.full
		})
	}
}

// catchUp reads while the tail is behind. during runs in each read, and says whether it succeeds.
func (l *listener) catchUp(ctx context.Context, turns timeline.Turns, during func() bool) {
	for l.tail.BeginRead() {
		l.tail.Read(ctx, turns, &l.mu, func(after uint64) bool {
			l.reads++
			head := l.head
			if !during() {
				return false
			}
			end := min(head, after+pageOfListener)
			for seq := after + 1; seq <= end; seq++ {
				l.got = append(l.got, seq)
			}
			l.tail.EndRead(end, end < head)
			return true
		})
	}
}

func (l *listener) expect(t *testing.T, reads int) {
	t.Helper()
	var all []uint64
	for seq := range l.head {
		all = append(all, seq+1)
	}
	if !slices.Equal(l.got, all) || l.reads != reads {
		t.Errorf("got %v in %d reads, want %v in %d", l.got, l.reads, all, reads)
	}
}

func TestATailGivesEachEventOnceAndReadsOnlyWhenItMust(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*listener)
		reads  int
	}{
		"hints in order": {func(l *listener) { l.hint(1, 2, 3) }, 0},
		"a repeat":       {func(l *listener) { l.hint(1, 2, 2, 1, 3) }, 0},
		"a gap":          {func(l *listener) { l.hint(1, 3, 2, 4) }, 1},
		"a lost hint":    {func(l *listener) { l.hint(1); l.head = 2; l.tail.Missed() }, 1},
		"a slow reader":  {func(l *listener) { l.hint(1); l.full = true; l.hint(2, 3); l.full = false; l.hint(4, 5, 6) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			l := newListener()
			c.happen(l)
			l.catchUp(t.Context(), make(timeline.Turns, 1), func() bool { return true })
			l.hint(l.head + 1)
			l.expect(t, c.reads)
		})
	}
}

func TestAHintDuringATailsReadCausesAnother(t *testing.T) {
	l := newListener()
	l.tail.Missed()
	l.catchUp(t.Context(), make(timeline.Turns, 1), func() bool {
		if l.reads == 1 {
			l.hint(1)
			if len(l.got) > 0 || l.tail.BeginRead() {
				t.Error("the tail took a hint, or began a read, during a read")
			}
		}
		return true
	})
	l.expect(t, 2)
}

func TestATailsFailingReadIsRetriedAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, failing, other := make(timeline.Turns, 1), newListener(), newListener()
		failing.hint(2)
		other.hint(2)
		var tasks sync.WaitGroup
		tasks.Go(func() { failing.catchUp(t.Context(), turns, func() bool { return failing.reads == 3 }) })
		synctest.Wait()
		began := time.Now()
		other.catchUp(t.Context(), turns, func() bool { return true })
		if waited := time.Since(began); waited > 0 {
			t.Errorf("another tail waited %v", waited)
		}
		tasks.Wait()
		failing.expect(t, 3)
		other.expect(t, 1)
	})
}

func TestTailsTakeTurnsUntilTheirContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := make(timeline.Turns, 1)
		turns.Do(t.Context(), func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if turns.Do(ctx, func() bool { return true }) {
				t.Error("two reads ran in one turn")
			}
			return true
		})
	})
}

func TestAHintCostsATailNoAllocation(t *testing.T) {
	l := newListener()
	l.got = make([]uint64, 0, 200)
	if n := testing.AllocsPerRun(100, func() { l.hint(l.head + 1) }); n > 0 {
		t.Errorf("a hint made %v allocations", n)
	}
	l.expect(t, 0)
}
