package feed

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/check"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/post"
	"github.com/imserver/imserver/internal/timeline"
)

// Rules returns what imserver check knows of posts. Inboxes need none: one that is dropped is built again.
func (s *Service) Rules() check.Rules {
	return check.Rules{Reconcile: reconcile, Patches: map[string]check.Patch{
		post.Likes(0).Name: check.Blank, post.Comments(0).Name: check.Blank, string(post.Home): patchPosts, string(post.Moments): patchPosts,
	}}
}

func reconcile(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	t, e, isEvent := timeline.EventOf(key, value)
	if author, isUser := account.UserOf(key.Partition.Owner()); isUser {
		for _, feed := range []post.Feed{post.Home, post.Moments} {
			if posts := post.Timeline(feed, author); key == posts.HeadKey() {
				return checkOutbox(s, feed, author)
			} else if isEvent && t == posts && s.Get(post.Key(e.ID)) == nil {
				return check.Lost(post.Owner(e.ID), func(tx *timeline.Tx) { post.Delete(tx, e.ID) }, "%q lacks the post %s", author, e.ID)
			}
		}
		return nil
	}
	id, isPost := post.IDOf(key.Partition.Owner())
	if !isPost {
		return nil
	}
	p, exists := post.Get(s, id)
	user, isLike := strings.CutPrefix(string(key.Partition), string(post.LikeKey(id, "").Partition))
	switch {
	case !exists:
	case key == post.Key(id):
		return checkCounts(s, p)
	case isEvent && len(e.Body) > 0 && t == post.Likes(id):
		return checkIndex(s, id, post.LikeKey(id, post.Responder(e)), "like", e.Seq)
	case isEvent && len(e.Body) > 0 && t == post.Comments(id):
		return checkIndex(s, id, post.CommentKey(id, e.ID), "comment", e.Seq)
	case isLike && post.Responder(post.Likes(id).Event(s, post.SeqAt(s, key))) != user:
		return check.Found(post.Owner(id), func(tx *timeline.Tx) { tx.Delete(key) }, "post %s has a stray record of a like by %q", id, user)
	}
	return nil
}

func checkIndex(s timeline.Source, id timeline.ID, key timeline.Key, kind string, seq uint64) []check.Finding {
	if s.Get(key) != nil {
		return nil
	}
	return check.Found(post.Owner(id), func(tx *timeline.Tx) { tx.Put(key, codec.New(4).Uint(seq)) }, "post %s lacks the record of its %s %d", id, kind, seq)
}

func checkCounts(s timeline.Source, p post.Post) []check.Finding {
	likes, comments := recount(s, post.Likes(p.ID), kept(&p, recentLikes)), recount(s, post.Comments(p.ID), kept(&p, recentComments))
	// After removals, a public post may rightly show fewer of its latest than there are.
	agree := func(got, want post.Responses) bool {
		return got.Count == want.Count && (p.Feed == post.Home || len(got.Latest) == len(want.Latest)) &&
			slices.Equal(got.Latest, want.Latest[max(len(want.Latest)-len(got.Latest), 0):])
	}
	if agree(p.Likes, likes) && agree(p.Comments, comments) {
		return nil
	}
	p.Likes, p.Comments = likes, comments
	return check.Found(post.Owner(p.ID), p.Put, "the like or comment counts of post %s are wrong", p.ID)
}

func recount(s timeline.Source, t timeline.Timeline, keep int) (sum post.Responses) {
	for e := range t.All(s) {
		if user := post.Responder(e); user != "" {
			sum.Add(post.Response{Seq: e.Seq, User: user}, keep)
		}
	}
	return sum
}

func checkOutbox(s timeline.Source, feed post.Feed, author string) []check.Finding {
	got, want := post.GetOutbox(s, feed, author), post.SumUp(s, feed, author)
	if got.Count == want.Count && slices.Equal(got.Recent, want.Recent) {
		return nil
	}
	return check.Found(account.Owner(author), want.Put, "the %s outbox of %q is wrong", feed, author)
}

// patchPosts takes a lost ID from the outbox if that still has it. Any other is the one after its
// predecessor's, which keeps the order and names no post.
func patchPosts(tx *timeline.Tx, t timeline.Timeline, first, last uint64) {
	author, _ := account.UserOf(t.Owner)
	outbox, before := post.GetOutbox(tx, post.Feed(t.Name), author), timeline.Event{}
	for seq := first - 1; seq > 0 && before.Seq == 0; seq-- {
		if e := t.Event(tx, seq); e.Seq != 0 {
			before = e
		}
	}
	for seq := first; seq <= last; seq++ {
		id := before.ID + timeline.ID(seq-before.Seq)
		if age := outbox.Count - seq; age < uint64(len(outbox.Recent)) {
			id = outbox.Recent[age]
		}
		t.Put(tx, timeline.Event{Seq: seq, ID: id})
	}
}
