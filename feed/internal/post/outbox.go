package post

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const recentPosts = 32

// These have an empty event for each post that an author has made to the feed, with the
// post's ID. Deleted posts stay in them.
var homeKind, momentsKind = postKind(Home), postKind(Moments)

func postKind(feed Feed) *timeline.Kind[struct{}] {
	return &timeline.Kind[struct{}]{Name: string(feed), Layout: &timeline.Layout[struct{}]{}, Author: func(e timeline.Event[struct{}]) string {
		return strings.TrimPrefix(e.Key, account.Owner("").Name())
	}}
}

// Kind returns the kind of the authors' timelines of a feed.
func (f Feed) Kind() *timeline.Kind[struct{}] {
	if f == Moments {
		return momentsKind
	}
	return homeKind
}

// Timeline returns an author's timeline of a feed.
func Timeline(feed Feed, author string) timeline.Timeline[struct{}] {
	return feed.Kind().Of(account.Owner(author))
}

// Outbox sums up that timeline in one record, so that many authors can be read at once.
type Outbox struct {
	Feed   Feed
	Author string
	Count  uint64
	// Unpushed is the newest post that went to no inbox. Readers pull it and all before it.
	Unpushed timeline.ID
	// Recent are the last posts, newest first.
	Recent []timeline.ID
	// IdlePercent is how many of the followers had no inbox when last pushed to.
	IdlePercent   uint64
	unknownFields []byte
}

// OutboxKey names an author's outbox.
func OutboxKey(feed Feed, author string) timeline.Key {
	return account.Owner(author).Key("outbox/" + string(feed))
}

// GetOutbox returns an author's outbox.
func GetOutbox(s timeline.Source, feed Feed, author string) *Outbox {
	return DecodeOutbox(feed, author, s.Get(OutboxKey(feed, author)))
}

// DecodeOutbox is GetOutbox for a caller that has the record.
func DecodeOutbox(feed Feed, author string, r codec.Reader) *Outbox {
	o := &Outbox{Feed: feed, Author: author, Count: r.Uint(), Unpushed: timeline.ID(r.Uint())}
	o.Recent = make([]timeline.ID, readCount(&r))
	for i := range o.Recent {
		o.Recent[i] = timeline.ID(r.Uint())
	}
	o.IdlePercent = r.Uint()
	o.unknownFields = bytes.Clone(r) // an outbox is cached, and must not hold on to the memory that it was read from
	return o
}

// Append issues the ID of an author's new post, and records whether it will be pushed.
func Append(tx *timeline.Tx, feed Feed, author string, pushed bool) timeline.ID {
	return add(tx, feed, author, Timeline(feed, author).Next(tx), pushed)
}

// AppendAt is Append for a post that is imported.
func AppendAt(tx *timeline.Tx, feed Feed, author string, at time.Time, pushed bool) timeline.ID {
	return add(tx, feed, author, Timeline(feed, author).NextAt(tx, at), pushed)
}

func add(tx *timeline.Tx, feed Feed, author string, e timeline.Event[struct{}], pushed bool) timeline.ID {
	Timeline(feed, author).Put(tx, e)
	o := GetOutbox(tx, feed, author)
	if !pushed {
		o.Unpushed = e.ID
	}
	o.Count, o.Recent = e.Seq, slices.Insert(o.Recent[:min(len(o.Recent), recentPosts-1)], 0, e.ID)
	o.Put(tx)
	return e.ID
}

// Put stores an outbox.
func (o *Outbox) Put(tx *timeline.Tx) {
	w := codec.New(24 + 9*len(o.Recent)).Uint(o.Count).Uint(uint64(o.Unpushed)).Uint(uint64(len(o.Recent)))
	for _, id := range o.Recent {
		w = w.Uint(uint64(id))
	}
	tx.Put(OutboxKey(o.Feed, o.Author), append(w.Uint(o.IdlePercent), o.unknownFields...))
}

// SumUp makes an outbox from the timeline. That does not say which home posts were pushed, so all are pulled.
func SumUp(s timeline.Source, feed Feed, author string) *Outbox {
	t := Timeline(feed, author)
	head := t.Head(s)
	o := &Outbox{Feed: feed, Author: author, Count: head.Seq}
	if feed == Home {
		o.Unpushed = head.ID
	}
	for _, e := range slices.Backward(t.Events(s, head.Seq-min(head.Seq, recentPosts)+1, head.Seq)) {
		o.Recent = append(o.Recent, e.ID)
	}
	return o
}

// Horizon returns an ID at or above every post that Recent lacks, or 0 if it lacks none.
func (o *Outbox) Horizon() timeline.ID {
	if len(o.Recent) == 0 || o.Count <= uint64(len(o.Recent)) {
		return 0
	}
	return o.Recent[len(o.Recent)-1] - 1
}

// DropThrough drops an author's posts up to one, all of which are deleted, from their timeline and outbox.
func DropThrough(tx *timeline.Tx, feed Feed, author string, last timeline.Event[struct{}]) {
	Timeline(feed, author).Trim(tx, last.Seq)
	o := GetOutbox(tx, feed, author)
	o.Recent = o.Recent[:min(uint64(len(o.Recent)), o.Count-last.Seq)]
	o.Put(tx)
}
