// Package post is the stored layout of feeds: posts, their likes and comments, and authors' outboxes.
// A post is an owner of its own, in its author's slot, so its ID alone leads to it.
package post

import (
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/relation"
)

// Feed is the feed that a post belongs to.
type Feed string

// The two feeds.
const (
	Home    Feed = "home"
	Moments Feed = "moments"
)

// Post is all that a feed needs of a post, in one record.
type Post struct {
	ID       timeline.ID
	Feed     Feed
	Author   string
	ClientID string
	EditedAt api.Time
	// Content is a JSON object of text, custom and attachments, ready to send.
	Content         []byte
	Audience        StoredAudience
	Likes, Comments Responses
	// RepostOf is the post that this one shares, if any, and Reposts are the public ones that share it.
	RepostOf timeline.ID
	Reposts  Responses
	Mentions []string
	// Backdated is an imported post's own time, which its ID may be a little past.
	Backdated api.Time
	// Team is whose it is, or account.Pool.
	Team          string
	unknownFields []byte
}

// Owner owns a post with its likes and comments.
func Owner(id timeline.ID) timeline.Owner {
	name, _ := id.AppendText(append(make([]byte, 0, 32), "post:"...)) // on the stack, since a ranked page names hundreds
	return id.Slot().Owner(string(name))
}

// IDOf is the inverse of Owner.
func IDOf(owner timeline.Owner) (id timeline.ID, isPost bool) {
	digits, named := strings.CutPrefix(owner.Name(), "post:")
	isPost = named && id.UnmarshalText([]byte(digits)) == nil
	return id, isPost
}

// Key names a post's record. A deleted post leaves an empty one.
func Key(id timeline.ID) timeline.Key { return Owner(id).Key("post") }

// Deleted reports whether a record is that of a deleted post. No record at all may be a post whose
// commit is still being applied.
func Deleted(record []byte) bool { return record != nil && len(record) == 0 }

// Get returns a post, and whether it is there.
func Get(s timeline.Source, id timeline.ID) (Post, bool) { return Decode(id, s.Get(Key(id))) }

// At returns the post in a row that a walk of the store has met, which may be no post at all.
func At(key timeline.Key, value []byte) (Post, bool) {
	if id, named := IDOf(key.Partition.Owner()); named && key == Key(id) {
		return Decode(id, value)
	}
	return Post{}, false
}

// Decode is Get for a caller that has the record.
func Decode(id timeline.ID, r codec.Reader) (Post, bool) {
	if len(r) == 0 {
		return Post{}, false
	}
	p := Post{ID: id, Feed: Home}
	if r.Bool() {
		p.Feed = Moments
	}
	p.Author, p.ClientID, p.EditedAt, p.Content = r.Text(), r.Text(), api.Time(r.Uint()), r.Bytes()
	p.Audience = readAudience(&r)
	p.Likes, p.Comments = readResponses(&r), readResponses(&r)
	p.RepostOf, p.Reposts, p.Mentions = timeline.ID(r.Uint()), readResponses(&r), readUsers(&r)
	p.Backdated, p.Team = api.Time(r.Uint()), r.Text()
	p.unknownFields = r
	return p, true
}

// CreatedAt returns when the post was made.
func (p *Post) CreatedAt() api.Time {
	if p.Backdated != 0 {
		return p.Backdated
	}
	return api.TimeOf(p.ID.Time())
}

// Put stores a post.
func (p *Post) Put(tx *timeline.Tx) {
	w := codec.New(96 + len(p.Content) + len(p.Audience)).Bool(p.Feed == Moments).Text(p.Author).Text(p.ClientID).Uint(uint64(p.EditedAt)).Bytes(p.Content)
	w = p.Audience.append(w)
	w = p.Comments.append(p.Likes.append(w))
	w = appendUsers(p.Reposts.append(w.Uint(uint64(p.RepostOf))), p.Mentions).Uint(uint64(p.Backdated)).Text(p.Team)
	tx.Put(Key(p.ID), append(w, p.unknownFields...))
}

// Delete erases a post.
func Delete(tx *timeline.Tx, id timeline.ID) { tx.Put(Key(id), nil) }

// appendUsers keeps an empty list apart from none.
func appendUsers(w codec.Writer, users []string) codec.Writer {
	w = w.Bool(users != nil)
	if users != nil {
		w = w.Uint(uint64(len(users)))
	}
	for _, user := range users {
		w = w.Text(user)
	}
	return w
}

func readUsers(r *codec.Reader) []string {
	if !r.Bool() {
		return nil
	}
	users := make([]string, readCount(r))
	for i := range users {
		users[i] = r.Text()
	}
	return users
}

// readCount cannot be made to allocate more than the record holds.
func readCount(r *codec.Reader) uint64 {
	n := r.Uint()
	return min(n, uint64(len(*r)))
}

// OpenTo reports whether one of a pair may read what the other posts to this feed.
func (f Feed) OpenTo(pair relation.Pair) bool {
	return !pair.Blocked() && (f == Home || pair.Friends())
}

// Schema describes the type to clients.
func (Feed) Schema() api.Schema {
	return api.Schema{Name: "Feed", Enum: []string{string(Home), string(Moments)}}
}
