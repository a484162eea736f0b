package feed

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
	"github.com/imserver/imserver/webhook"
)

// rig is the service on a store in memory, with no gateway.
type rig struct {
	*Service
	t      *testing.T
	commit func(func(*timeline.Tx))
	disk   *watchedStore
}

// watchedStore counts the bytes that are written.
type watchedStore struct {
	timeline.Store
	written atomic.Int64
}

func (w *watchedStore) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	journal, err := w.Store.Claim(ctx, shard)
	return watchedJournal{journal, w}, err
}

type watchedJournal struct {
	timeline.Journal
	store *watchedStore
}

func (j watchedJournal) Commit(ctx context.Context, writes []timeline.Write) error {
	for _, w := range writes {
		j.store.written.Add(int64(len(w.Value)))
	}
	return j.Journal.Commit(ctx, writes)
}

func newRig(t *testing.T, hotFollowers uint64) *rig {
	disk := &watchedStore{Store: storetest.Remote{Store: storetest.InMemory(t, 1)}}
	db := timeline.New(disk, timeline.Options{})
	webhooks, err := webhook.New(db, "", "")
	testenv.Must(t, err)
	s := New(Options{
		DB: db, Reader: db, Accounts: account.NewRegistry(db, db), Sync: imsync.New(db, time.Hour), Webhooks: webhooks,
		Inboxes: inbox.NewMemory(1 << 20), HotFollowers: hotFollowers,
	})
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return &rig{s, t, storetest.Start(t, db), disk}
}

// relate sets what two users are to each other, in their pair and in both their lists.
func (r *rig) relate(me, them string, mine, theirs relation.Stance) {
	r.commit(func(tx *timeline.Tx) {
		pair := relation.Pair{Mine: mine, Theirs: theirs, Version: relation.Get(tx, me, them).Version + 1}
		account.Create(tx, me)
		account.Create(tx, them)
		relation.Put(tx, me, them, pair)
		relation.Mirror(tx, me, them, pair)
		relation.Mirror(tx, them, me, pair.Flipped())
	})
}

func (r *rig) post(author string, feed post.Feed, text string) timeline.ID {
	r.t.Helper()
	result, err := r.posts.create.Do(r.t.Context(), &creation{draft: draft{Author: author, Feed: feed, Content: content{Text: text}}})
	testenv.Must(r.t, err)
	return result.ID
}

// read pages through a feed, and returns its posts' IDs.
func (r *rig) read(user string, feed post.Feed, limit uint64) (ids []timeline.ID) {
	r.t.Helper()
	for page := (api.List[createResult]{HasMore: true}); page.HasMore; {
		encoded, err := r.listFeed(r.t.Context(), api.Caller{User: user}, &feedRequest{Feed: feed, Page: api.Page{Cursor: page.NextCursor, Limit: limit}})
		testenv.Must(r.t, err)
		testenv.Must(r.t, json.Unmarshal(encoded, &page))
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
	}
	return ids
}

func TestPushedAndPulledAuthorsMergeToTheSameFeed(t *testing.T) {
	for _, hotFollowers := range []uint64{0, 1, 100} {
		r := newRig(t, hotFollowers)
		r.relate("reader", "plain", relation.Follows, 0)
		r.relate("reader", "star", relation.Follows, 0)
		r.relate("fan", "star", relation.Follows, 0)
		var want []timeline.ID
		for i := range 200 { // past what an outbox's own record holds
			want = append(want, r.post([]string{"star", "star", "plain", "reader"}[i%4], post.Home, fmt.Sprint(i)))
		}
		r.post("fan", post.Home, "not followed")
		slices.Sort(want)
		slices.Reverse(want)
		if got := r.read("reader", post.Home, 7); !slices.Equal(got, want) {
			t.Errorf("with a threshold of %d, the feed has %d posts: %v", hotFollowers, len(got), got)
		}
	}
}

func TestAnInboxThatIsOutOfDateShowsNothingHidden(t *testing.T) {
	r := newRig(t, 100)
	r.relate("ann", "bob", relation.Befriends, relation.Befriends)
	deleted, kept := r.post("ann", post.Moments, "deleted"), r.post("ann", post.Moments, "kept")
	if got := r.read("bob", post.Moments, 10); !slices.Equal(got, []timeline.ID{kept, deleted}) {
		t.Fatalf("got %v", got)
	}
	_, err := r.deletePost(t.Context(), api.Caller{User: "ann"}, &postRequest{Post: deleted})
	testenv.Must(t, err)
	if got := r.read("bob", post.Moments, 10); !slices.Equal(got, []timeline.ID{kept}) {
		t.Errorf("after a deletion: %v", got)
	}
	r.relate("ann", "bob", 0, 0)
	if got := r.read("bob", post.Moments, 10); len(got) > 0 {
		t.Errorf("after an unfriending: %v", got)
	}
}

func TestAMomentShowsOnlyTheLikesOfTheReadersFriends(t *testing.T) {
	r := newRig(t, 100)
	for _, pair := range [][2]string{{"ann", "bob"}, {"ann", "cho"}, {"ann", "dev"}, {"bob", "cho"}} {
		r.relate(pair[0], pair[1], relation.Befriends, relation.Befriends)
	}
	moment := postRequest{Post: r.post("ann", post.Moments, "hi")}
	for _, user := range []string{"cho", "dev"} {
		_, err := r.liking(true)(t.Context(), api.Caller{User: user}, &moment)
		testenv.Must(t, err)
	}
	for reader, want := range map[string][]liker{"ann": {{"dev"}, {"cho"}}, "bob": {{"cho"}}} {
		got, err := r.listLikes(t.Context(), api.Caller{User: reader}, &responsesRequest{postRequest: moment})
		if err != nil || !slices.Equal(got.Items, want) {
			t.Errorf("%s sees %v, %v; want %v", reader, got.Items, err, want)
		}
	}
}

func TestACacheStaysWithinItsBytes(t *testing.T) {
	c := newCache[*circle](10_000)
	for i := range 1000 {
		c.put(userHash(i), &circle{hashes: make([]userHash, i%50)})
		if c.bytes > c.limit || c.entries[userHash(i)] == nil {
			t.Fatalf("entry %d left %d bytes", i, c.bytes)
		}
	}
}
