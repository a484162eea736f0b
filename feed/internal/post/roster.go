package post

import (
	"cmp"
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// MaxMomentResponses bounds a moment's likes, and its comments, since each reader counts them afresh.
const MaxMomentResponses = 5000

// rosterRun is how many numbers one row of a roster covers.
const rosterRun = 32

// A Roster has those of a moment's likes, or comments, that its record no longer lists. Each row is a short
// run of them, so adding one writes little, and reading all passes over none that was taken back.
type Roster timeline.Partition

// RosterOf returns the roster beside a timeline of likes or comments.
func RosterOf(id timeline.ID, kind *timeline.Kind[Comment]) Roster {
	return Roster(Owner(id).Part("roster\x00" + kind.Name))
}

// Key names the row that a seq belongs in.
func (r Roster) Key(seq uint64) timeline.Key {
	return timeline.Partition(r).Key(timeline.ID(seq / rosterRun).Row())
}

// Rows returns all of the roster's rows.
func (r Roster) Rows(s timeline.Source) []timeline.Row {
	return s.Scan(timeline.Range{Partition: timeline.Partition(r), Limit: MaxMomentResponses})
}

// All returns every response that a moment's record sums up, oldest first.
func (r Roster) All(s timeline.Source, sum Responses) []Response {
	if sum.Whole() {
		return sum.Latest
	}
	all := make([]Response, 0, min(sum.Count, MaxMomentResponses))
	for _, row := range r.Rows(s) {
		for _, older := range decodeRun(row.Value) {
			if len(sum.Latest) == 0 || older.Seq < sum.Latest[0].Seq { // one that has moved back into the record stays here too
				all = append(all, older)
			}
		}
	}
	return append(all, sum.Latest...)
}

func (r Roster) add(tx *timeline.Tx, added Response) {
	run := decodeRun(tx.Get(r.Key(added.Seq)))
	at, found := slices.BinarySearchFunc(run, added.Seq, func(kept Response, seq uint64) int { return cmp.Compare(kept.Seq, seq) })
	if !found {
		tx.Put(r.Key(added.Seq), appendResponses(nil, slices.Insert(run, at, added)))
	}
}

// Remove takes out the response at seq, if it is there.
func (r Roster) Remove(tx *timeline.Tx, seq uint64) {
	run := decodeRun(tx.Get(r.Key(seq)))
	switch at := slices.IndexFunc(run, func(kept Response) bool { return kept.Seq == seq }); {
	case at < 0:
	case len(run) == 1:
		tx.Delete(r.Key(seq))
	default:
		tx.Put(r.Key(seq), appendResponses(nil, slices.Delete(run, at, at+1)))
	}
}

func decodeRun(row codec.Reader) []Response { return readResponseList(&row) }
