package feed

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of posts. Inboxes need none: one that is dropped is built again.
func (s *Service) Rules() check.Rules {
	return check.Rules{Reconcile: reconcile, Patches: map[string]check.Patch{string(post.Home): patchPosts, string(post.Moments): patchPosts}}
}

func reconcile(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	if author, isUser := account.UserOf(key.Partition.Owner()); isUser {
		for _, feed := range []post.Feed{post.Home, post.Moments} {
			if _, isHead := feed.Kind().HeadAt(key); isHead {
				return checkOutbox(s, feed, author)
			}
			if e, isPost := feed.Kind().EventAt(s, key, value); isPost && s.Get(post.Key(e.ID)) == nil {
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
	like, isLikeEvent := post.LikeKind.EventAt(s, key, value)
	comment, isComment := post.CommentKind.EventAt(s, key, value)
	repost, isRepost := post.RepostKind.EventAt(s, key, value)
	switch {
	case !exists:
	case key == post.Key(id):
		return slices.Concat(checkCounts(s, p), checkTallies(s, id), checkTeamList(s, p))
	case isRepost && !repost.Empty:
		return checkIndex(s, id, post.RepostKey(id, repost.Value.ReplyTo), "repost", repost.Seq)
	case isLikeEvent && !like.Empty:
		return checkIndex(s, id, post.LikeKey(id, like.Value.Author), "like", like.Seq)
	case isComment && !comment.Empty:
		return checkIndex(s, id, post.CommentKey(id, comment.ID), "comment", comment.Seq)
	case isLike && post.Likes(id).Event(s, post.SeqAt(s, key)).Value.Author != user:
		return check.Found(post.Owner(id), func(tx *timeline.Tx) { tx.Delete(key) }, "post %s has a stray record of a like by %q", id, user)
	}
	return nil
}

func checkTeamList(s timeline.Source, p post.Post) []check.Finding {
	list := post.TeamList(p.Team, p.ID.Slot())
	if p.Team == account.Pool || list.Has(s, p.ID) {
		return nil
	}
	return check.Found(timeline.Owner(list), func(tx *timeline.Tx) { list.Add(tx, p.ID) }, "the team %q does not list its post %s", p.Team, p.ID)
}

func checkIndex(s timeline.Source, id timeline.ID, key timeline.Key, kind string, seq uint64) []check.Finding {
	if s.Get(key) != nil {
		return nil
	}
	return check.Found(post.Owner(id), func(tx *timeline.Tx) { tx.Put(key, codec.Encode(seq)) }, "post %s lacks the record of its %s %d", id, kind, seq)
}

func checkCounts(s timeline.Source, p post.Post) []check.Finding {
	right := true
	var stale []timeline.Key
	for _, kind := range post.ResponseKinds {
		sum, all, roster := p.Summary(kind), recount(s, kind.Of(post.Owner(p.ID))), post.RosterOf(p.ID, kind)
		// After removals, a public post may rightly list fewer of its latest than there are.
		got, want := sum.Latest, newest(all, len(sum.Latest))
		mended := post.Responses{Count: uint64(len(all)), Latest: newest(all, post.Listed)}
		if p.Feed == post.Moments {
			got, want = roster.All(s, *sum), all
			for _, row := range roster.Rows(s) {
				stale = append(stale, timeline.Partition(roster).Key(row.Row))
			}
		}
		right = right && sum.Count == mended.Count && slices.Equal(got, want)
		*sum = mended
	}
	if right {
		return nil
	}
	return check.Found(post.Owner(p.ID), func(tx *timeline.Tx) {
		p.Put(tx)
		for _, key := range stale {
			tx.Delete(key)
		}
	}, "the like or comment counts of post %s are wrong", p.ID)
}

func checkTallies(s timeline.Source, id timeline.ID) (findings []check.Finding) {
	for to, want := range post.Tallies(s, id) {
		if post.Tally(s, id, to).Count != want.Count {
			mend := func(tx *timeline.Tx) { post.PutTally(tx, id, to, want) }
			findings = append(findings, check.Found(post.Owner(id), mend, "post %s has the wrong %s count for %q", id, to.Kind, to.User)...)
		}
	}
	return findings
}

func recount(s timeline.Source, t timeline.Timeline[post.Comment]) (all []post.Response) {
	for e := range t.All(s) {
		if !e.Empty {
			all = append(all, post.Response{Seq: e.Seq, User: e.Value.Author})
		}
	}
	return all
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
func patchPosts(tx *timeline.Tx, h check.Hole) {
	author, _ := account.UserOf(h.Owner)
	t, outbox := post.Timeline(post.Feed(h.Kind), author), post.GetOutbox(tx, post.Feed(h.Kind), author)
	var before timeline.Event[struct{}]
	for seq := h.First - 1; seq > 0 && before.Seq == 0; seq-- {
		if e := t.Event(tx, seq); e.Seq != 0 {
			before = e
		}
	}
	for seq := h.First; seq <= h.Last; seq++ {
		id := before.ID + timeline.ID(seq-before.Seq)
		if age := outbox.Count - seq; age < uint64(len(outbox.Recent)) {
			id = outbox.Recent[age]
		}
		t.Put(tx, timeline.Event[struct{}]{Seq: seq, ID: id})
	}
}
