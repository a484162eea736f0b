package timeline

import (
	"errors"
	"slices"
)

// A store that is not local costs a round trip for each read, so rows must be fetched many at a time.
// No feature lists them. Its code is rehearsed instead: run against what is already known, where a row
// that is missing is noted and reads as it would after a failure. The rows noted by all who share the
// round are fetched together, and those who missed any are rehearsed again. A run that missed nothing stands.

const (
	// maxRehearsals bounds the round trips that are shared. What is still missing is then read in turn.
	maxRehearsals = 4
	// With manyCommands, a round trip for the rows that their plans name costs less than rehearsing to find them.
	manyCommands = 8
)

var errUnread = errors.New("a row has not been read yet")

type rehearsal struct {
	missing []Key
	// undone is for a command whose turn has not come, so that its run cannot stand.
	undone bool
}

func (tx *Tx) noteMissing(keys []Key) {
	for _, key := range keys {
		if !tx.Holds(key.Partition.Slot()) {
			tx.Fail(errUnread) // the run in turn says what is wrong
		} else if tx.cache.find(key) == nil {
			tx.rehearsal.missing = append(tx.rehearsal.missing, key)
			tx.Fail(errUnread)
		}
	}
}

// rehearse fetches what the group's commands will read, and runs each as soon as it can.
func (w *writer) rehearse() {
	tx := &w.tx
	if len(w.group) >= manyCommands {
		w.fetchPlanned()
	}
	for round := 0; round < maxRehearsals && tx.err == nil; round++ {
		chat, bulk := w.rehearseWaiting()
		if len(chat.missing)+len(bulk.missing) == 0 {
			return
		}
		tx.fetch(chat.missing, tx.cache.keep)
		tx.fetch(bulk.missing, tx.cache.pass)
	}
}

// waitingTasks are those of a group that could not run yet. Another may pass them, but never one for its own slot.
// A task that is not a Call may be for any slot.
type waitingTasks struct {
	tasks    []accepted
	slots    [Slots]bool
	anywhere bool
}

func (w *waitingTasks) add(t accepted) {
	_, isCall := t.task.(Call)
	w.tasks, w.slots[t.plan().Slot], w.anywhere = append(w.tasks, t), true, w.anywhere || !isCall
}

func (w *waitingTasks) letPass(t accepted) bool {
	_, isCall := t.task.(Call)
	return len(w.tasks) == 0 || isCall && !w.anywhere && !w.slots[t.plan().Slot]
}

// rehearseWaiting tries the commands that have not run. Those that stand move ahead of those that still wait.
func (w *writer) rehearseWaiting() (chat, bulk rehearsal) {
	var waiting waitingTasks
	for _, t := range w.group[len(w.outcomes):] {
		r := &chat
		if t.plan().Lane == Bulk {
			r = &bulk
		}
		if stands, err := w.tx.rehearse(&t, r, waiting.letPass(t) && !w.isFull(w.tx.now)); stands {
			w.group[len(w.outcomes)], w.outcomes = t, append(w.outcomes, outcome{err, len(w.tx.effects)})
		} else {
			waiting.add(t)
		}
	}
	copy(w.group[len(w.outcomes):], waiting.tasks)
	w.tx.rehearsal, w.tx.err = nil, nil
	return chat, bulk
}

// rehearse runs a task on the cache alone. The run stands if its turn has come and it missed no row.
func (tx *Tx) rehearse(t *accepted, r *rehearsal, inTurn bool) (stands bool, _ error) {
	if !t.repeatable() || t.hasItsRows && !inTurn {
		return false, nil
	}
	missed := len(r.missing)
	tx.rehearsal, r.undone = r, !inTurn
	err := tx.attempt(t.term, t.plan().Lane, t.run)
	t.hasItsRows = len(r.missing) == missed
	return inTurn && t.hasItsRows && !errors.Is(err, errUnread), err
}

// Map returns f of each item. f may be called more than once for an item, and must only read from s.
// In return, all the items share their round trips to the store.
func Map[T, R any](s Source, items []T, f func(T) R) []R {
	results, unsure := make([]R, len(items)), make([]int, len(items))
	for i := range unsure {
		unsure[i] = i
	}
	v, isView := s.(*View)
	for round := 0; isView && round < maxRehearsals && len(unsure) > 0 && v.mayRehearse(); round++ {
		var r rehearsal
		unsure = slices.DeleteFunc(unsure, func(i int) bool {
			return v.rehearse(&r, func() { results[i] = f(items[i]) })
		})
		v.Prefetch(r.missing...)
	}
	for _, i := range unsure {
		results[i] = f(items[i])
	}
	return results
}

// Filter returns the items that keep accepts, in order. keep is called as by [Map].
func Filter[T any](s Source, items []T, keep func(T) bool) (kept []T) {
	for i, accepted := range Map(s, items, keep) {
		if accepted {
			kept = append(kept, items[i])
		}
	}
	return kept
}

func (v *View) mayRehearse() bool { return v.rehearsal == nil && v.err == nil && !v.reader.Local() }

// rehearse reports whether read found all that it needed, so that its outcome stands.
func (v *View) rehearse(r *rehearsal, read func()) (complete bool) {
	v.rehearsal = r
	defer func() {
		v.rehearsal = nil
		complete = !errors.Is(v.err, errUnread)
		if !complete {
			v.err = nil
			_ = recover() // it had only part of its rows
		}
	}()
	read()
	return true
}

func (v *View) noteMissing(keys []Key) {
	for _, key := range keys {
		if _, known := v.seen[key]; !known {
			v.rehearsal.missing = append(v.rehearsal.missing, key)
			v.Fail(errUnread)
		}
	}
}
