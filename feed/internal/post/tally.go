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

// maxCommenters is how many authors a tally tells apart. Past them, each comment counts as another person's.
const maxCommenters = 100

// Sum is what a group of activity holds.
type Sum struct {
	Responses
	commenters []commenter // only in a tally
}

type commenter struct {
	user     string
	comments uint64
}

// People returns how many users made the responses.
func (t *Sum) People() uint64 {
	if t.Whole() {
		return t.ListedPeople()
	}
	people := t.Count
	for _, one := range t.commenters {
		people -= one.comments - 1
	}
	return people
}

// ListedPeople returns how many users made the latest responses.
func (r *Responses) ListedPeople() uint64 {
	users := map[string]bool{}
	for _, one := range r.Latest {
		users[one.User] = true
	}
	return uint64(len(users))
}

func (t *Sum) find(user string) int {
	return slices.IndexFunc(t.commenters, func(one commenter) bool { return one.user == user })
}

func (t *Sum) addComment(comment Event) {
	t.add(Response{comment.Seq, comment.Value.Author}, Listed)
	t.addCommenter(comment.Value.Author)
}

func (t *Sum) addCommenter(user string) {
	if at := t.find(user); at >= 0 {
		t.commenters[at].comments++
	} else if len(t.commenters) < maxCommenters {
		t.commenters = append(t.commenters, commenter{user, 1})
	}
}

func (t *Sum) dropCommenter(user string) {
	if at := t.find(user); at >= 0 && t.commenters[at].comments > 1 {
		t.commenters[at].comments--
	} else if at >= 0 {
		t.commenters = slices.Delete(t.commenters, at, at+1)
	}
}

// Tally sums up a post's comments for one addressee.
func Tally(s timeline.Source, id timeline.ID, to Addressee) Sum {
	return readSum(s.Get(TallyKey(id, to)))
}

func readSum(r codec.Reader) Sum {
	sum := Sum{Responses: readResponses(&r)}
	if len(r) == 0 { // it was stored with no commenters, so the latest are all that can be told apart
		for _, one := range sum.Latest {
			sum.addCommenter(one.User)
		}
	}
	for len(r) > 0 {
		sum.commenters = append(sum.commenters, commenter{r.Text(), r.Uint()})
	}
	return sum
}

// Count adds a new comment to the tallies of those whom it tells.
func Count(tx *timeline.Tx, id timeline.ID, comment Event) {
	for _, to := range comment.Value.Told {
		sum := Tally(tx, id, to)
		sum.addComment(comment)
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
		sum.dropCommenter(comment.Value.Author)
		sum.remove(tx, Comments(id), comment.Seq, Listed, func(c Comment) bool { return slices.Contains(c.Told, to) })
		PutTally(tx, id, to, &sum)
	}
}

// Tallies works out every tally of a post from its comments.
func Tallies(s timeline.Source, id timeline.ID) map[Addressee]*Sum {
	all := map[Addressee]*Sum{}
	for e := range Comments(id).All(s) {
		for _, to := range e.Value.Told {
			if all[to] == nil {
				all[to] = &Sum{}
			}
			all[to].addComment(e)
		}
	}
	return all
}

// PutTally replaces a tally.
func PutTally(tx *timeline.Tx, id timeline.ID, to Addressee, sum *Sum) {
	w := sum.append(nil)
	for _, one := range sum.commenters {
		w = w.Text(one.user).Uint(one.comments)
	}
	tx.Put(TallyKey(id, to), w)
}
