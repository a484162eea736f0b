package feed

import (
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const outboxLife = time.Minute

// Every node hears of each post twice: when it is made, and when its readers can find it.
const (
	postedTopic    = "feed:posted"
	deliveredTopic = "feed:delivered"
)

// announcedPost is the data of a message on those topics.
type announcedPost struct {
	feed         post.Feed
	author, team string
}

func announcement(topic string, p *post.Post) bus.Message {
	return bus.Message{Topic: topic, Kind: bus.Event, Seq: uint64(p.ID), Data: codec.Encode(announcedPost{p.Feed, p.Author, p.Team})}
}

// announceDelivered wakes a post's readers, unless it is kept from them all.
func announceDelivered(tx *timeline.Tx, p *post.Post) {
	if author, _ := account.Get(tx, p.Author); !author.Hidden {
		tx.Publish(announcement(deliveredTopic, p))
	}
}

func announced(m bus.Message) (_ post.Feed, author, team string) {
	p := codec.Decode[announcedPost](m.Data)
	return p.feed, p.author, p.team
}

// outboxes caches authors' outboxes, so that a read can tell which of its authors to pull, and pull
// them, without the store. An entry lasts until its author posts, or the bus may have lost word of that.
// It holds only IDs, so an old one can delay a post but never show one.
type outboxes struct {
	reader  timeline.Reader
	circles *circles
	began   time.Time // what the entries' times count from

	cache  *cache[cachedOutbox]
	missed time.Duration // under the cache's lock
}

type cachedOutbox struct {
	outbox   *post.Outbox
	at       time.Duration // when its read began, or when it went stale
	stale    bool
	unpushed timeline.ID // a copy, so that most authors are passed over without a look at their outbox
}

func (c cachedOutbox) size() int { return 160 + len(c.outbox.Author) + 8*len(c.outbox.Recent) }

func newOutboxes(reader timeline.Reader, cs *circles, bytes int) *outboxes {
	return &outboxes{reader: reader, circles: cs, began: time.Now(), cache: newCache[cachedOutbox](bytes)}
}

// Receive implements bus.Listener. It leaves a stale entry, which turns away any read that began earlier.
func (o *outboxes) Receive(m bus.Message) {
	feed, author, _ := announced(m)
	o.cache.Lock()
	defer o.cache.Unlock()
	o.cache.put(o.circles.hash(feed, author), cachedOutbox{outbox: &post.Outbox{Feed: feed, Author: author}, at: time.Since(o.began), stale: true})
}

// Missed implements bus.Listener.
func (o *outboxes) Missed() {
	o.cache.Lock()
	defer o.cache.Unlock()
	o.missed = time.Since(o.began)
}

// read returns authors' outboxes from the store.
func (o *outboxes) read(ctx context.Context, feed post.Feed, authors []string) ([]*post.Outbox, error) {
	if len(authors) == 0 {
		return nil, nil
	}
	keys := make([]timeline.Key, len(authors))
	for i, author := range authors {
		keys[i] = post.OutboxKey(feed, author)
	}
	at := time.Since(o.began)
	records, err := o.reader.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	boxes := make([]*post.Outbox, len(authors))
	for i, author := range authors {
		boxes[i] = post.DecodeOutbox(feed, author, records[i])
	}
	o.cache.Lock()
	defer o.cache.Unlock()
	for _, box := range boxes {
		if key := o.circles.hash(feed, box.Author); o.cache.entries[key].at < at {
			o.cache.put(key, cachedOutbox{outbox: box, at: at, unpushed: box.Unpushed})
		}
	}
	return boxes, nil
}

// lookUp sorts authors into those with a good entry, those with an old one, and those with none.
func (o *outboxes) lookUp(authors []userHash, above timeline.ID, pushedToo bool) (boxes []*post.Outbox, old []string, unknown []userHash) {
	o.cache.RLock()
	defer o.cache.RUnlock()
	goodSince := max(o.missed, time.Since(o.began)-outboxLife)
	for _, author := range authors {
		switch entry, ok := o.cache.entries[author]; {
		case !ok:
			unknown = append(unknown, author)
		case entry.stale || entry.at <= goodSince:
			old = append(old, entry.outbox.Author)
		case pushedToo || entry.unpushed > above:
			boxes = append(boxes, entry.outbox)
		}
	}
	return boxes, old, unknown
}

// circleOutboxes returns the outboxes of the reader's authors. Without pushedToo it may leave out those
// whose every post above an ID was pushed.
func (r *reader) circleOutboxes(feed post.Feed, above timeline.ID, pushedToo bool) []*post.Outbox {
	if feed == post.Moments && !pushedToo {
		return nil
	}
	boxes, missing, unknown := r.outboxes.lookUp(r.circle(feed).hashes, above, pushedToo)
	if len(unknown) > 0 {
		for _, author := range authorsOf(r.view, feed, r.user) {
			if _, found := slices.BinarySearch(unknown, r.circles.hash(feed, author)); found {
				missing = append(missing, author)
			}
		}
	}
	read, err := r.outboxes.read(r.ctx, feed, missing)
	r.view.Fail(err)
	return append(boxes, read...)
}
