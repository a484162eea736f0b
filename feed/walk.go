package feed

import (
	"cmp"
	"math"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
)

const (
	// One request passes over at most this many deleted or hidden posts, and reads about this much.
	maxSkipped   = 1000
	maxReadBytes = 8 << 20

	postChunk = 64
	// localChunk is smaller, since a few large posts fill a page, and a further read of a local store costs little.
	localChunk = 24
	minBatch   = 16

	// top is above every ID.
	top = timeline.ID(math.MaxInt64)
)

// walk goes down a list, turning its candidates into the posts that a reader may see.
type walk struct {
	r      *reader
	source source
	admits func(*post.Post) bool // the list's own rule, called as by timeline.Map
	above  timeline.ID           // where the list ends
	chunk  int                   // how many posts to read at once, at most
	wanted int                   // about how many more posts will be asked for

	passed     timeline.ID   // the last candidate looked at; at first, where to start
	waiting    []timeline.ID // candidates below it
	drained    bool          // the source has nothing beyond waiting
	shown      []timeline.ID // all that next has returned
	skipped    int           // candidates that were deleted, hidden or discarded
	spareBytes int
	deleted    []timeline.ID
}

// walkBelow starts a walk below an ID, or with 0 from the list's start.
func (r *reader) walkBelow(before timeline.ID, from source, admits func(*post.Post) bool) *walk {
	w := &walk{r: r, source: from, admits: admits, passed: cmp.Or(before, top), chunk: postChunk, spareBytes: maxReadBytes}
	if r.store.Local() {
		w.chunk = localChunk
	}
	return w
}

// walkThrough starts a walk of some IDs, in their order.
func (r *reader) walkThrough(ids []timeline.ID, admits func(*post.Post) bool) *walk {
	w := r.walkBelow(0, nil, admits)
	w.waiting, w.drained = ids, true
	return w
}

// ended reports whether the whole list has been seen.
func (w *walk) ended() bool { return w.drained && len(w.waiting) == 0 }

// next returns some more posts. It returns none at the list's end, or once the request's
// budget is spent.
func (w *walk) next() (posts []post.Post) {
	for len(posts) == 0 && !w.ended() && w.skipped < maxSkipped && w.spareBytes > 0 && !w.r.view.Failed() {
		if len(w.waiting) == 0 {
			w.findCandidates(w.batchSize())
		}
		posts = w.fetch()
	}
	w.wanted -= len(posts)
	return posts
}

// discard says that some posts from next were of no use.
func (w *walk) discard(n int) {
	w.skipped += n
	w.wanted += n
}

// batchSize is how many candidates to take at once. It grows with those skipped, so that a long run
// of hidden posts takes few reads.
func (w *walk) batchSize() int {
	if w.skipped > 0 {
		return max(w.wanted, minBatch, w.skipped)
	}
	return max(w.wanted, 1)
}

func (w *walk) findCandidates(limit int) {
	found := timeline.Merger{Limit: limit, Above: w.above, IDs: make([]timeline.ID, 0, limit)}
	w.source(&found, w.passed)
	w.waiting, w.drained = found.IDs, len(found.IDs) < limit
}

func (w *walk) fetch() []post.Post {
	ids := w.waiting[:min(len(w.waiting), w.batchSize(), w.chunk)]
	w.waiting = w.waiting[len(ids):]
	keys := make([]timeline.Key, len(ids))
	for i, id := range ids {
		keys[i] = post.Key(id)
	}
	posts, authors := make([]post.Post, 0, len(ids)), make([]string, 0, len(ids))
	for i, record := range w.r.view.GetAll(keys) {
		w.passed, w.spareBytes = ids[i], w.spareBytes-len(record)
		if p, exists := post.Decode(ids[i], record); exists {
			posts, authors = append(posts, p), append(authors, p.Author)
			continue
		}
		w.skipped++
		if post.Deleted(record) {
			w.deleted = append(w.deleted, ids[i])
		}
	}
	w.r.loadAccounts(authors)
	return w.admitted(posts)
}

func (w *walk) admitted(posts []post.Post) []post.Post {
	all := make([]*post.Post, len(posts))
	for i := range posts {
		all[i] = &posts[i]
	}
	kept := posts[:0]
	for i, admitted := range timeline.Map(w.r.view, all, func(p *post.Post) bool { return w.r.inAudience(p) && !w.r.hidden(p.Author) && w.admits(p) }) {
		if admitted {
			kept, w.shown = append(kept, posts[i]), append(w.shown, posts[i].ID)
		} else {
			w.skipped++
		}
	}
	return kept
}
