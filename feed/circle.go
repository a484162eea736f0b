package feed

import (
	"hash/maphash"
	"slices"

	"github.com/imserver/imserver/feed/internal/cost"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/relation"
)

// userHash stands for a user in one feed. It is a hash under a seed that never leaves the process.
type userHash uint64

// circle is the authors of one reader's feed: those they follow, or their friends. It never changes.
type circle struct {
	version uint64
	hashes  []userHash   // in order
	authors cost.Authors // of a home feed
}

func (c *circle) size() int { return 120 + 8*len(c.hashes) + cap(c.authors) }

func (c *circle) has(author userHash) bool {
	_, found := slices.BinarySearch(c.hashes, author)
	return found
}

// circles caches readers' circles. Each use checks the version in the store, so an unfollow or a block
// takes effect at once on every node.
type circles struct {
	seed        maphash.Seed
	incarnation func() uint64 // the store's
	cache       *cache[*circle]
}

func newCircles(db *timeline.DB, bytes int) *circles {
	return &circles{maphash.MakeSeed(), db.Incarnation, newCache[*circle](bytes)}
}

func (cs *circles) hash(feed post.Feed, user string) userHash {
	hash := userHash(maphash.String(cs.seed, user))
	if feed == post.Moments {
		return ^hash
	}
	return hash
}

// cached returns a circle that may be out of date, or nil.
func (cs *circles) cached(feed post.Feed, user string) *circle {
	cs.cache.RLock()
	defer cs.cache.RUnlock()
	return cs.cache.entries[cs.hash(feed, user)]
}

// current returns a user's circle as it is now.
func (cs *circles) current(v *timeline.View, feed post.Feed, user string) *circle {
	totals := relation.GetTotals(v, user)
	version, size := totals.FollowingVersion, totals.Following
	if feed == post.Moments {
		version, size = totals.FriendsVersion, totals.Friends
	}
	version ^= cs.incarnation() // which outdates the reader's inbox too, since that is kept under this version
	if known := cs.cached(feed, user); known != nil && known.version == version {
		return known
	}
	c := &circle{version: version, hashes: make([]userHash, 0, size)}
	if size > 0 {
		for _, author := range authorsOf(v, feed, user) {
			c.hashes = append(c.hashes, cs.hash(feed, author))
			if feed == post.Home {
				c.authors = c.authors.With(author)
			}
		}
		slices.Sort(c.hashes)
	}
	if !v.Failed() {
		cs.cache.Lock()
		defer cs.cache.Unlock()
		cs.cache.put(cs.hash(feed, user), c)
	}
	return c
}

func authorsOf(s timeline.Source, feed post.Feed, user string) []string {
	if feed == post.Moments {
		return relation.FriendIDs(s, user)
	}
	return relation.FollowingIDs(s, user)
}
