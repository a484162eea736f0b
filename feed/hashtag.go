package feed

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/hashtag"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const hashtagPatience = 10 * time.Second

// hashtags lists public posts under their hashtags. A read checks each post, so a list may lag or hold too much.
type hashtags struct {
	listings *timeline.Fanout
	// patientUntil is when reads stop waiting for a rebuild, which a small store finishes before.
	patientUntil time.Time
}

type listing struct {
	post    timeline.ID
	removed bool
}

// listName names a hashtag's list for a team. The pool's has the hashtag's own name, and that of
// account.EveryTeam has the posts of all named teams.
func listName(hashtag, team string) string {
	if team == account.Pool {
		return hashtag
	}
	return hashtag + "@" + team // no hashtag has that sign
}

const hashtagPrefix = "hashtag:"

func hashtagOwner(list string) timeline.Owner { return timeline.NewOwner(hashtagPrefix + list) }

// listsOf returns the names of the lists that have a team's post with some hashtags.
func listsOf(hashtags []string, team string) (lists []string) {
	for _, name := range hashtags {
		lists = append(lists, listName(name, team))
		if team != account.Pool {
			lists = append(lists, listName(name, account.EveryTeam))
		}
	}
	return lists
}

func newHashtags(o Options) *hashtags {
	listings := timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "post.hashtag", Lane: timeline.Feed, Owner: hashtagOwner,
		Land: func(tx *timeline.Tx, name string, payload, _ []byte) {
			if l := codec.Decode[listing](payload); l.removed {
				post.List(hashtagOwner(name)).Remove(tx, l.post)
			} else {
				post.List(hashtagOwner(name)).Add(tx, l.post)
			}
		},
	})
	return &hashtags{listings, time.Now().Add(hashtagPatience)}
}

// update brings the lists up to date with a change in a post's text.
func (h *hashtags) update(tx *timeline.Tx, p *post.Post, was, now string) {
	if p.Feed != post.Home {
		return
	}
	kept := hashtag.In(now)
	dropped := slices.DeleteFunc(hashtag.In(was), func(name string) bool { return slices.Contains(kept, name) })
	h.listings.Send(tx, listsOf(dropped, p.Team), codec.Encode(listing{p.ID, true}), nil)
	h.listings.Send(tx, listsOf(kept, p.Team), codec.Encode(listing{p.ID, false}), nil)
}

// Rebuild returns the step that lists each post under its hashtags, and under no others: earlier formats cut and
// folded some differently, and a deletion would never find those lists. It is called before the DB starts.
func (s *Service) Rebuild() timeline.Visitor {
	isPost := func(key timeline.Key, value []byte) bool {
		_, exists := post.At(key, value)
		return exists
	}
	relist := timeline.Derive(s.db, "post.relist", isPost, func(tx *timeline.Tx, key timeline.Key, value []byte) {
		p, _ := post.At(key, value)
		s.posts.hashtags.update(tx, &p, "", textOf(tx, &p))
	})
	// The post's own writer decides, so that a removal cannot overtake the listing of a later edit.
	unlist := timeline.Define(s.db, "post.unlist", (*listedPost).plan, s.posts.hashtags.unlistIfStale)
	prune := timeline.EachRow(func(key timeline.Key, _ []byte) func(context.Context) error {
		list, isHashtag := strings.CutPrefix(key.Partition.Owner().Name(), hashtagPrefix)
		if !isHashtag || key.Partition == key.Partition.Owner().Home() { // which has the periods, not the posts
			return nil
		}
		return func(ctx context.Context) error {
			_, err := unlist.Do(ctx, &listedPost{timeline.RowID(key.Row), list})
			return err
		}
	})
	return func(ctx context.Context, rows []timeline.Write) error {
		if err := relist(ctx, rows); err != nil {
			return err
		}
		return prune(ctx, rows)
	}
}

type listedPost struct {
	Post timeline.ID `json:"post"`
	List string      `json:"list"`
}

func (l *listedPost) plan() timeline.Plan {
	return timeline.Plan{Slot: l.Post.Slot(), Lane: timeline.Bulk, Weight: 2}
}

func (h *hashtags) unlistIfStale(tx *timeline.Tx, l *listedPost) (api.Empty, error) {
	if p, exists := post.Get(tx, l.Post); !exists || !slices.Contains(listsOf(hashtag.In(textOf(tx, &p)), p.Team), l.List) {
		h.listings.Send(tx, []string{l.List}, codec.Encode(listing{l.Post, true}), nil)
	}
	return api.Empty{}, nil
}

type hashtagRequest struct {
	Hashtag string `json:"hashtag" is:"required" doc:"In any case, without its #."`
	api.Page
}

func (s *Service) listHashtag(ctx context.Context, c api.Caller, in *hashtagRequest) (jsontext.Value, error) {
	name, valid := hashtag.Parse(in.Hashtag)
	if !valid {
		return nil, problem.Invalid.Errorf("hashtag must be up to %d bytes of letters, marks, digits and _", hashtag.MaxBytes)
	}
	cursors := api.CursorsOf[timeline.ID]("hashtag", c.User, name)
	before, err := cursors.Parse(in.Cursor)
	if err != nil {
		return nil, err
	}
	if patience := time.Until(s.posts.hashtags.patientUntil); patience > 0 {
		if _, err := s.db.AwaitRebuilt(ctx, patience); err != nil {
			return nil, err
		}
	}
	return readAs(ctx, s, c.User, func(r *reader) (jsontext.Value, error) {
		teams := s.reach.Within(r.account(c.User).teams)
		listed := func(found *timeline.Merger, before timeline.ID) {
			for _, team := range teams {
				found.AddBelow(before, post.List(hashtagOwner(listName(name, team))).Below(r.view, before, found.Limit))
			}
		}
		w := r.walkBelow(before, listed, func(p *post.Post) bool {
			return r.inView(p) && !r.view.Failed() && slices.Contains(hashtag.In(textOf(r.view, p)), name)
		})
		p := r.newPage(in.Size())
		return p.finish(cursors.At(p.fill(w)), ""), nil
	})
}
