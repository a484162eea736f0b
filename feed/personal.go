package feed

import (
	"context"
	"strconv"
	"time"

	"github.com/imserver/imserver/feed/internal/activity"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/feed/internal/rank"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// The sorts of footprints. Each is named by a post's ID, and a comment's has its seq.
const (
	likeSort    = "like"
	commentSort = "comment"
)

// postsPerStep is one command's worth of an erasure, and one read's of an export.
const postsPerStep = 32

func footprintOn(id timeline.ID, sort string, seq uint64) account.Footprint {
	return account.Footprint{Sort: sort, Name: id.String(), Number: seq}
}

func postAt(f account.Footprint) timeline.ID {
	id, _ := strconv.ParseUint(f.Name, 10, 64) // footprintOn wrote it
	return timeline.ID(id)
}

// responseAt returns the like or the comment that a footprint leads to, if the user still has it there.
func responseAt(s timeline.Source, user string, f account.Footprint) (_ *timeline.Kind[post.Comment], _ post.Event, found bool) {
	id, kind, seq := postAt(f), &post.CommentKind, f.Number
	if f.Sort == likeSort {
		kind, seq = &post.LikeKind, post.SeqAt(s, post.LikeKey(id, user))
	}
	e := kind.Of(post.Owner(id)).Event(s, seq)
	return kind, e, e.Value.Author == user
}

type responseErasure struct {
	User      string            `json:"user"`
	Footprint account.Footprint `json:"footprint"`
}

// Personal defines the commands of an erasure, and returns what feeds keep of a user.
func (s *Service) Personal() []personal.Part {
	takeBack := timeline.Define(s.db, "post.erase_response", func(in *responseErasure) timeline.Plan {
		return personal.Plan(postAt(in.Footprint).Slot(), 4)
	}, s.responses.runErase)
	eraseResponse := func(ctx context.Context, user string, f account.Footprint) error {
		_, err := takeBack.Do(ctx, &responseErasure{user, f})
		return err
	}
	deleteSome := timeline.Define(s.db, "post.erase", func(user *string) timeline.Plan { return personal.Plan(account.Slot(*user), 8*postsPerStep) }, s.posts.runErase)
	return []personal.Part{
		{Name: "comments", Erase: personal.EraseAt(s.db, commentSort, eraseResponse), Export: personal.ExportAt(s.db, commentSort, exportResponse), FindFootprints: findResponder,
			Recall: func(since time.Time) personal.Step { return s.recallComments(since, eraseResponse) }},
		{Name: "likes", Erase: personal.EraseAt(s.db, likeSort, eraseResponse), Export: personal.ExportAt(s.db, likeSort, exportResponse)},
		{Name: "posts", Export: s.exportPosts, Recall: s.recallPosts, EraseTeam: s.teamEraser(), Erase: func(ctx context.Context, user, _ string) (personal.Progress, error) {
			return deleteSome.Do(ctx, &user)
		}},
		{Name: "activity", Clear: func(tx *timeline.Tx, user string) {
			activity.Clear(tx, user)
			rank.ClearWeights(tx, user)
		}},
	}
}

func (rs *responses) runErase(tx *timeline.Tx, in *responseErasure) (api.Empty, error) {
	id := postAt(in.Footprint)
	kind, e, found := responseAt(tx, in.User, in.Footprint)
	switch p, exists := post.Get(tx, id); {
	case !found:
	case !exists: // and its purge has yet to come this far
		forgetResponse(tx, id, kind, e)
		kind.Of(post.Owner(id)).Remove(tx, e.Seq)
	case kind == &post.LikeKind:
		tx.Delete(post.LikeKey(id, in.User))
		p.TakeBack(tx, kind, e.Seq)
	default:
		rs.removeComment(tx, &p, e)
	}
	return api.Empty{}, nil
}

// runErase deletes a user's oldest posts, and drops them from their outbox.
func (ps *posts) runErase(tx *timeline.Tx, user *string) (progress personal.Progress, _ error) {
	for _, feed := range []post.Feed{post.Home, post.Moments} {
		events := oldestEvents(tx, post.Timeline(feed, *user), 0, postsPerStep)
		if len(events) == 0 {
			continue
		}
		var keys []timeline.Key
		for _, e := range events {
			keys = append(keys, post.Key(e.ID))
		}
		tx.Prefetch(keys...)
		for _, e := range events {
			if p, exists := post.Get(tx, e.ID); exists {
				ps.remove(tx, &p)
				progress.Erased++
			}
		}
		post.DropThrough(tx, feed, *user, events[len(events)-1])
		return progress, nil
	}
	return personal.Progress{Done: true}, nil
}

// oldestEvents returns the first n events that a timeline holds after a seq, empty ones among them.
func oldestEvents[E any](s timeline.Source, t timeline.Timeline[E], after, n uint64) []timeline.Event[E] {
	head := t.Head(s)
	after = max(after, head.Floor)
	return t.Events(s, after+1, min(head.Seq, after+n))
}

// exportedPost leaves out what others have written of it.
type exportedPost struct {
	ID        timeline.ID `json:"id"`
	Feed      post.Feed   `json:"feed"`
	Author    string      `json:"author"`
	Team      string      `json:"team,omitzero"`
	CreatedAt api.Time    `json:"created_at"`
	content
	EditedAt   api.Time      `json:"edited_at,omitzero"`
	Visibility post.Audience `json:"visibility,omitzero"`
	Mentions   []string      `json:"mentions,omitempty"`
	RepostOf   timeline.ID   `json:"repost_of,omitzero"`
}

func (s *Service) exportPosts(ctx context.Context, user string, write personal.Writer) error {
	for _, feed := range []post.Feed{post.Home, post.Moments} {
		for after, more := uint64(0), true; more; {
			err := personal.Read(ctx, s.db, func(from timeline.Source) error {
				events := oldestEvents(from, post.Timeline(feed, user), after, postsPerStep)
				more = len(events) > 0
				if more {
					after = events[len(events)-1].Seq
				}
				return exportSomePosts(from, events, write)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func exportSomePosts(s timeline.Source, events []timeline.Event[struct{}], write personal.Writer) error {
	for _, p := range timeline.Map(s, events, func(e timeline.Event[struct{}]) post.Post { p, _ := post.Get(s, e.ID); return p }) {
		if p.ID == 0 {
			continue
		}
		body := timeline.DecodeJSON[content](s, p.Content)
		if err := write("post", exportedPost{p.ID, p.Feed, p.Author, p.Team, api.TimeOf(p.ID.Time()), body, p.EditedAt, p.Audience.Decode(), p.Mentions, p.RepostOf}); err != nil {
			return err
		}
	}
	return nil
}

type exportedLike struct {
	Post      timeline.ID `json:"post"`
	CreatedAt api.Time    `json:"created_at"`
}

func exportResponse(s timeline.Source, user string, f account.Footprint, write personal.Writer) error {
	_, e, found := responseAt(s, user, f)
	switch _, exists := post.Get(s, postAt(f)); {
	case !found || !exists:
		return nil
	case f.Sort == likeSort:
		return write("like", exportedLike{postAt(f), api.TimeOf(e.ID.Time())})
	}
	return write("comment", showComment(postAt(f), e))
}

func findResponder(s timeline.Source, key timeline.Key, value []byte, found func(string, account.Footprint)) {
	id, isPost := post.IDOf(key.Partition.Owner())
	if !isPost {
		return
	}
	if e, isLike := post.LikeKind.EventAt(s, key, value); isLike && !e.Empty {
		found(e.Value.Author, footprintOn(id, likeSort, 0))
	}
	if e, isComment := post.CommentKind.EventAt(s, key, value); isComment && !e.Empty {
		found(e.Value.Author, footprintOn(id, commentSort, e.Seq))
	}
}
