package post

import (
	"cmp"
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// How many likes and comments a post shows. Its record lists as many of each as it shows of likes.
const (
	RecentLikes    = 10
	RecentComments = 3
	Listed         = RecentLikes
)

// refillWindow is how far back a removal looks for a response to list in place of the removed one.
const refillWindow = 64

// Response refers to one like, comment or repost.
type Response struct {
	Seq  uint64
	User string
}

// Responses sums up a post's likes, its comments or its reposts.
type Responses struct {
	Count uint64
	// Latest holds the last of them, oldest first. The rest of a moment's are in its Roster.
	Latest []Response
}

// Whole reports whether Latest has them all.
func (r *Responses) Whole() bool { return r.Count <= uint64(len(r.Latest)) }

// Omit stops listing and counting the latest responses of some users.
func (r *Responses) Omit(omitted func(user string) bool) {
	before := len(r.Latest)
	r.Latest = slices.DeleteFunc(r.Latest, func(one Response) bool { return omitted(one.User) })
	r.Count -= uint64(before - len(r.Latest))
}

// add counts a new response, and returns those that no longer fit.
func (r *Responses) add(added Response, keep int) (dropped []Response) {
	r.Count++
	r.Latest = append(r.Latest, added)
	excess := max(len(r.Latest)-keep, 0)
	dropped, r.Latest = r.Latest[:excess], r.Latest[excess:]
	return dropped
}

// remove stops counting the response at seq. Its place goes to an earlier event of t that belongs.
func (r *Responses) remove(s timeline.Source, t timeline.Timeline[Comment], seq uint64, keep int, belongs func(Comment) bool) {
	r.Count--
	at := slices.IndexFunc(r.Latest, func(kept Response) bool { return kept.Seq == seq })
	if at < 0 {
		return
	}
	oldest := r.Latest[0].Seq
	r.Latest = slices.Delete(r.Latest, at, at+1)
	if r.Whole() {
		return
	}
	for _, e := range slices.Backward(t.Events(s, oldest-min(oldest-1, refillWindow), oldest-1)) {
		if !e.Empty && belongs(e.Value) && len(r.Latest) < keep {
			r.Latest = slices.Insert(r.Latest, 0, Response{e.Seq, e.Value.Author})
		}
	}
}

// Summary returns the part of the post that sums up one kind of response.
func (p *Post) Summary(kind *timeline.Kind[Comment]) *Responses {
	switch kind {
	case &LikeKind:
		return &p.Likes
	case &RepostKind:
		return &p.Reposts
	}
	return &p.Comments
}

// Respond stores a response, and the post that counts it.
func (p *Post) Respond(tx *timeline.Tx, kind *timeline.Kind[Comment], value Comment) Event {
	e := kind.Of(Owner(p.ID)).Append(tx, value)
	dropped := p.Summary(kind).add(Response{e.Seq, value.Author}, Listed)
	if p.Feed == Moments {
		for _, older := range dropped {
			RosterOf(p.ID, kind).add(tx, older)
		}
	}
	p.Put(tx)
	return e
}

// TakeBack undoes Respond.
func (p *Post) TakeBack(tx *timeline.Tx, kind *timeline.Kind[Comment], seq uint64) {
	t := kind.Of(Owner(p.ID))
	t.Remove(tx, seq)
	p.Summary(kind).remove(tx, t, seq, Listed, func(Comment) bool { return true })
	if p.Feed == Moments {
		RosterOf(p.ID, kind).Remove(tx, seq)
	}
	p.Put(tx)
}

func (r *Responses) append(w codec.Writer) codec.Writer {
	return appendResponses(w.Uint(r.Count), r.Latest)
}

func readResponses(r *codec.Reader) Responses {
	return Responses{Count: r.Uint(), Latest: readResponseList(r)}
}

func appendResponses(w codec.Writer, list []Response) codec.Writer {
	w = w.Uint(uint64(len(list)))
	for _, response := range list {
		w = w.Uint(response.Seq).Text(response.User)
	}
	return w
}

func readResponseList(r *codec.Reader) []Response {
	list := make([]Response, readCount(r))
	for i := range list {
		list[i] = Response{r.Uint(), r.Text()}
	}
	return list
}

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
