package feed

import (
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	maxNewCount = 100

	// A post that arrives late is still new if it is on the first page or among this many, and no later than this.
	headDepth   = 32
	maxLateness = 24 * time.Hour
)

// A head says what a feed held when its first page was read. The newest ID alone cannot: a post gets behind
// it by committing late, by waiting for its fan-out, or by the clock of its node.
type head struct {
	// newest is the first of its posts, and span how far below that a post can still be new.
	newest, span timeline.ID
	// held packs the posts within the span that the feed had.
	held []byte
}

// head takes a walk from the top of a feed on to a depth. Only posts that are shown go into it, so it does
// not depend on what else an inbox happens to hold.
func (w *walk) head(depth int) head {
	for len(w.shown) < depth {
		w.wanted = depth - len(w.shown)
		if len(w.next()) == 0 {
			break
		}
	}
	var floor timeline.ID
	if len(w.shown) >= depth {
		floor = w.shown[depth-1]
	} else if !w.ended() {
		floor = w.passed
	}
	if len(w.shown) == 0 {
		return head{newest: floor}
	}
	newest := w.shown[0]
	floor = max(floor, earlier(newest, maxLateness))
	held := slices.DeleteFunc(slices.Clone(w.shown), func(id timeline.ID) bool { return id <= floor })
	return head{newest, newest - floor, packIDs(held)}
}

func headsOf(feed post.Feed, user string) api.Cursors[head] {
	return api.CursorsOf[head]("head", string(feed), user)
}

type countRequest struct {
	Feed  post.Feed `json:"feed" is:"required"`
	Since string    `json:"since" doc:"The head of a page of this feed."`
	api.Wait
}

type countResponse struct {
	Count int `json:"count"`
}

func (s *Service) countNew(ctx context.Context, c api.Caller, in *countRequest) (countResponse, error) {
	since, err := headsOf(in.Feed, c.User).Parse(in.Since)
	if err != nil || in.Since == "" {
		return countResponse{}, problem.Invalid.Errorf("since must be the head that this feed gave to this user")
	}
	return api.LongPoll(ctx, s.db.Hub(), account.Topic(c.User), in.Wait, func(ctx context.Context) (countResponse, bool, error) {
		count, err := readAs(ctx, s, c.User, func(r *reader) (int, error) { return r.countSince(in.Feed, since), nil })
		return countResponse{count}, count > 0, err
	})
}

func (r *reader) countSince(feed post.Feed, since head) (count int) {
	box := &openInbox{r: r, feed: feed}
	w := r.walkBelow(0, r.feedSource(box, false).without(unpackIDs(since.held)), r.inFeed)
	w.above, w.wanted = since.newest-since.span, maxNewCount
	for found := -1; found != 0 && count < maxNewCount; count += found {
		found = len(w.next())
	}
	box.forget(w.deleted)
	return min(count, maxNewCount)
}
