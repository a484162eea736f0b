package feed

import (
	"context"
	"slices"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// reposts keeps each original's count of the users who have reposted it in public. A repost to moments is not counted, since the
// count would reveal it.
//
// A repost and its original have different writers, so the repost commits with the duty to be counted. Its
// request also does that and waits, so that its answer and the next read agree. The second time changes nothing.
type reposts struct {
	*notifier
	duties *timeline.Fanout
	count  *timeline.Command[repostChange, api.Empty]
}

type repostChange struct {
	Original timeline.ID `json:"original"`
	Repost   timeline.ID `json:"repost"`
	User     string      `json:"user"`
	Deleted  bool        `json:"deleted"`
}

func newReposts(o Options, t *notifier) *reposts {
	rs := &reposts{notifier: t}
	rs.duties = timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "post.repost", Lane: timeline.Feed, Owner: func(target string) timeline.Owner { return timeline.Owner(target) },
		Land: func(tx *timeline.Tx, _ string, payload, _ []byte) { rs.land(tx, codec.Decode[repostChange](payload)) },
	})
	rs.count = timeline.Define(o.DB, "post.repost", func(in *repostChange) timeline.Plan { return timeline.Plan{Slot: in.Original.Slot()} },
		func(tx *timeline.Tx, in *repostChange) (api.Empty, error) {
			rs.land(tx, *in)
			return api.Empty{}, nil
		})
	return rs
}

func counted(p *post.Post) bool { return p.RepostOf != 0 && p.Feed == post.Home }

func (rs *reposts) send(tx *timeline.Tx, p *post.Post, deleted bool) {
	if counted(p) {
		rs.duties.Send(tx, []string{string(post.Owner(p.RepostOf))}, codec.Encode(repostChange{p.RepostOf, p.ID, p.Author, deleted}), nil)
	}
}

func (rs *reposts) countNow(ctx context.Context, p *post.Post, deleted bool) {
	if counted(p) {
		_, _ = rs.count.Do(ctx, &repostChange{p.RepostOf, p.ID, p.Author, deleted}) // if this fails, the duty still counts it
	}
}

// maxRepeats is how many of one user's reposts of a post can take the place of the counted one, as each is deleted.
const maxRepeats = 100

func (rs *reposts) land(tx *timeline.Tx, in repostChange) {
	key, own := post.RepostKey(in.Original, in.Repost), post.ReposterKey(in.Original, in.User)
	original, exists := post.Get(tx, in.Original)
	if !exists || !in.Deleted && tx.Get(key) != nil {
		return
	}
	seq, reposts := post.SeqAt(tx, key), unpackIDs(tx.Get(own))
	tx.Put(key, nil)
	count := func(repost timeline.ID) uint64 {
		e := original.Respond(tx, &post.RepostKind, post.Comment{Author: in.User, ReplyTo: repost})
		tx.Put(post.RepostKey(in.Original, repost), codec.Encode(e.Seq))
		return e.Seq
	}
	switch at := slices.Index(reposts, in.Repost); {
	case in.Deleted:
		if seq != 0 {
			original.TakeBack(tx, &post.RepostKind, seq)
		}
		if at == 0 && len(reposts) > 1 {
			count(reposts[1])
		}
		reposts = slices.DeleteFunc(reposts, func(id timeline.ID) bool { return id == in.Repost })
	case len(reposts) == 0:
		rs.notify(tx, original.Author, in.User, activityRef{original.ID, kindRepost, count(in.Repost)})
		fallthrough
	case len(reposts) < maxRepeats:
		reposts = append(reposts, in.Repost)
	}
	if len(reposts) == 0 {
		tx.Delete(own)
	} else {
		tx.Put(own, packIDs(reposts))
	}
}

// mayRepost checks the post that a new one shares, if it shares any.
func (r *reader) mayRepost(p *post.Post) error {
	if p.RepostOf == 0 {
		return nil
	}
	switch original, err := r.visiblePost(p.RepostOf); {
	case err != nil:
		return err
	case original.Feed != post.Home:
		return problem.Invalid.Errorf("repost must be the ID of a public post, not of a moment")
	case r.account(original.Author).private:
		return problem.Forbidden.Errorf("the posts of a private account cannot be reposted")
	case original.Team != p.Team:
		return problem.Invalid.Errorf("a repost must be of the same team as the post that it shares")
	}
	return nil
}

// noContent is how a plain repost's content is stored.
const noContent = `{"text":"","custom":null,"attachments":[]}`

func isPlainRepost(p *post.Post) bool { return p.RepostOf != 0 && string(p.Content) == noContent }

// addOriginals gives each repost the card of what it shares, if the reader may see that.
func (r *reader) addOriginals(cards []card) {
	var ids []timeline.ID
	for _, c := range cards {
		if c.RepostOf != 0 {
			ids = append(ids, c.RepostOf)
		}
	}
	if len(ids) == 0 {
		return
	}
	ids = distinct(ids)
	var known []post.Post
	for _, original := range r.originals {
		if i := slices.Index(ids, original.ID); i >= 0 {
			known, ids = append(known, original), slices.Delete(ids, i, i+1)
		}
	}
	for _, original := range r.cards(append(known, r.visiblePosts(ids)...)) {
		original.nested = true
		for i := range cards {
			if cards[i].RepostOf == original.ID {
				cards[i].original = &original
			}
		}
	}
}
