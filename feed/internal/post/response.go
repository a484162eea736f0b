package post

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// A post's likes, comments and reposts are timelines of one shape. An event is emptied when it is taken back.
var (
	LikeKind    = responseKind("likes", func(c Comment) []byte { return codec.Encode(c.Author) })
	CommentKind = responseKind("comments", Comment.encode)
	RepostKind  = responseKind("reposts", Comment.encode)

	ResponseKinds = []*timeline.Kind[Comment]{&LikeKind, &CommentKind, &RepostKind}
)

// Comment is the value of a comment's event, whose ID is the comment's. A like's has only the Author, and
// a repost's also has the ID of the repost as its ReplyTo.
type Comment struct {
	Author, Text, ClientID string
	ReplyTo                timeline.ID
	Mentions               []string
	// Told are those whose Tally counts it.
	Told []Addressee
}

// commentFront is the fields that every stored comment has. Any others follow them.
type commentFront struct {
	author, text, clientID string
	replyTo                timeline.ID
}

func (c Comment) encode() []byte {
	w := codec.Writer(codec.Encode(commentFront{c.Author, c.Text, c.ClientID, c.ReplyTo}))
	if len(c.Mentions)+len(c.Told) > 0 {
		w = appendUsers(w, c.Mentions).Uint(uint64(len(c.Told)))
	}
	for _, to := range c.Told {
		w = w.Text(to.User).Text(to.Kind)
	}
	return w
}

func decodeComment(body []byte) Comment {
	front, rest := codec.DecodeFront[commentFront](body)
	r := codec.Reader(rest)
	c := Comment{Author: front.author, Text: front.text, ClientID: front.clientID, ReplyTo: front.replyTo, Mentions: readUsers(&r)}
	for range readCount(&r) {
		c.Told = append(c.Told, Addressee{r.Text(), r.Text()})
	}
	return c
}

// Digest tells a resend of the comment from another.
func (c Comment) Digest() timeline.Digest {
	c.Told = nil
	return timeline.DigestOf(c.encode())
}

// Event is a like, a comment or a repost.
type Event = timeline.Event[Comment]

func responseKind(name string, encode func(Comment) []byte) timeline.Kind[Comment] {
	return timeline.Kind[Comment]{
		Name: name, Author: func(e Event) string { return e.Value.Author },
		Layout: &timeline.Layout[Comment]{Encode: encode, Decode: decodeComment},
	}
}

// Likes returns the timeline of a post's likes.
func Likes(id timeline.ID) timeline.Timeline[Comment] { return LikeKind.Of(Owner(id)) }

// Comments returns the timeline of a post's comments.
func Comments(id timeline.ID) timeline.Timeline[Comment] { return CommentKind.Of(Owner(id)) }

// LikeKey names the record that holds the seq of a user's like.
func LikeKey(id timeline.ID, user string) timeline.Key { return Owner(id).Lookup("like\x00" + user) }

// CommentKey names the record that holds the seq of a comment.
func CommentKey(id, comment timeline.ID) timeline.Key {
	return Owner(id).Lookup("comment\x00" + comment.String())
}

// RepostKey names the record that holds the seq of a repost. It is left empty once that is deleted.
func RepostKey(id, repost timeline.ID) timeline.Key {
	return Owner(id).Lookup("repost\x00" + repost.String())
}

// ReposterKey names the record that lists a user's public reposts of a post. Only the first of them is counted.
func ReposterKey(id timeline.ID, user string) timeline.Key {
	return Owner(id).Lookup("reposter\x00" + user)
}

// SeqAt returns the seq at a LikeKey, a CommentKey or a RepostKey, or 0.
func SeqAt(s timeline.Source, key timeline.Key) uint64 { return codec.Decode[uint64](s.Get(key)) }

// GetComment returns a post's comment by its ID, and whether it is there.
func GetComment(s timeline.Source, id, comment timeline.ID) (Event, bool) {
	seq := SeqAt(s, CommentKey(id, comment))
	if seq == 0 {
		return Event{}, false
	}
	e := Comments(id).Event(s, seq)
	return e, !e.Empty
}
