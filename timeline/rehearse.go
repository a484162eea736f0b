package timeline

import (
	"errors"
	"slices"
)

// A store that is not local costs a round trip for each read, so rows must be fetched many at a time.
// No feature lists them. Its code is rehearsed instead: run against what is already known, where a row
// that is missing is noted and reads as it would after a failure. The rows noted by all who share the
// round are fetched together, and those who missed any are rehearsed again.

// maxRehearsals bounds the round trips that are shared. What is still missing is then read in turn.
const maxRehearsals = 4

var errUnread = errors.New("a row has not been read yet")

type rehearsal struct{ missing []Key }

func (tx *Tx) noteMissing(keys []Key) {
	for _, key := range keys {
		if tx.cache.find(key) == nil && tx.Holds(key.Partition.Slot()) {
			tx.rehearsal.missing = append(tx.rehearsal.missing, key)
			tx.Fail(errUnread)
		}
	}
}

// rehearse fetches what the group's commands will read. Each is undone, so none sees another's writes.
func (w *writer) rehearse() {
	tx := &w.tx
	unsure := slices.DeleteFunc(slices.Clone(w.group), func(t accepted) bool { return !t.repeatable() })
	for round := 0; round < maxRehearsals && len(unsure) > 0; round++ {
		var chat, bulk rehearsal
		unsure = slices.DeleteFunc(unsure, func(t accepted) bool {
			tx.rehearsal = &chat
			if t.plan().Lane == Bulk {
				tx.rehearsal = &bulk
			}
			before := len(tx.rehearsal.missing)
			_ = tx.attempt(t.term, t.plan().Lane, t.run) // a rehearsal always fails
			return len(tx.rehearsal.missing) == before
		})
		tx.rehearsal, tx.err = nil, nil
		tx.fetch(chat.missing, tx.cache.keep)
		tx.fetch(bulk.missing, tx.cache.pass)
		if tx.err != nil {
			return
		}
	}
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
