package post

import (
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// An Addressee is a user whom a comment is for, and the kind of activity that it is to them.
type Addressee struct{ User, Kind string }

// TallyKey names the record that sums up a post's comments for one addressee.
func TallyKey(id timeline.ID, to Addressee) timeline.Key {
	return Owner(id).Lookup("tally\x00" + to.Kind + "\x00" + to.User)
}

// Tally sums up a post's comments for one addressee.
func Tally(s timeline.Source, id timeline.ID, to Addressee) Responses {
	r := codec.Reader(s.Get(TallyKey(id, to)))
	return readResponses(&r)
}

// Count adds a new comment to the tallies of those whom it tells.
func Count(tx *timeline.Tx, id timeline.ID, comment Event) {
	for _, to := range comment.Value.Told {
		sum := Tally(tx, id, to)
		sum.add(Response{comment.Seq, comment.Value.Author}, Listed)
		PutTally(tx, id, to, &sum)
	}
}

// Discount undoes Count.
func Discount(tx *timeline.Tx, id timeline.ID, comment Event) {
	for _, to := range comment.Value.Told {
		sum := Tally(tx, id, to)
		if sum.Count <= 1 {
			tx.Delete(TallyKey(id, to))
			continue
		}
		sum.remove(tx, Comments(id), comment.Seq, Listed, func(c Comment) bool { return slices.Contains(c.Told, to) })
		PutTally(tx, id, to, &sum)
	}
}

// Tallies works out every tally of a post from its comments.
func Tallies(s timeline.Source, id timeline.ID) map[Addressee]*Responses {
	all := map[Addressee]*Responses{}
	for e := range Comments(id).All(s) {
		for _, to := range e.Value.Told {
			if all[to] == nil {
				all[to] = &Responses{}
			}
			all[to].add(Response{e.Seq, e.Value.Author}, Listed)
		}
	}
	return all
}

// PutTally replaces a tally.
func PutTally(tx *timeline.Tx, id timeline.ID, to Addressee, sum *Responses) {
	tx.Put(TallyKey(id, to), sum.append(nil))
}
