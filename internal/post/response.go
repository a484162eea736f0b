package post

import (
	"slices"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
)

// A post's likes and its comments are two timelines. In both, a body starts with its user, and is
// emptied when the like or comment is taken back.

// Likes has an event for each like of a post.
func Likes(id timeline.ID) timeline.Timeline {
	return timeline.Timeline{Owner: Owner(id), Name: "likes"}
}

// Comments has an event for each comment on a post, with the comment's ID.
func Comments(id timeline.ID) timeline.Timeline {
	return timeline.Timeline{Owner: Owner(id), Name: "comments"}
}

// LikeKey names the record that holds the seq of a user's like.
func LikeKey(id timeline.ID, user string) timeline.Key { return Owner(id).Lookup("like\x00" + user) }

// CommentKey names the record that holds the seq of a comment.
func CommentKey(id, comment timeline.ID) timeline.Key {
	return Owner(id).Lookup("comment\x00" + comment.String())
}

// SeqAt returns the seq at a LikeKey or a CommentKey, or 0.
func SeqAt(s timeline.Source, key timeline.Key) uint64 {
	r := codec.Reader(s.Get(key))
	return r.Uint()
}

// Responder returns who made a like or a comment, or "" if it was taken back.
func Responder(e timeline.Event) string {
	r := codec.Reader(e.Body)
	return r.Text()
}

// Comment is one event of Comments.
type Comment struct {
	ID                     timeline.ID
	Seq                    uint64
	Author, Text, ClientID string
	ReplyTo                timeline.ID
}

// Body returns the comment as an event's body.
func (c Comment) Body() []byte {
	return codec.New(64 + len(c.Text)).Text(c.Author).Text(c.Text).Text(c.ClientID).Uint(uint64(c.ReplyTo))
}

// DecodeComment returns an event's comment, and whether it is still there.
func DecodeComment(e timeline.Event) (Comment, bool) {
	r := codec.Reader(e.Body)
	return Comment{e.ID, e.Seq, r.Text(), r.Text(), r.Text(), timeline.ID(r.Uint())}, len(e.Body) > 0
}

// GetComment returns a post's comment by its ID, and whether it is there.
func GetComment(s timeline.Source, id, comment timeline.ID) (Comment, bool) {
	seq := SeqAt(s, CommentKey(id, comment))
	if seq == 0 {
		return Comment{}, false
	}
	return DecodeComment(Comments(id).Event(s, seq))
}

// Response refers to one like or comment.
type Response struct {
	Seq  uint64
	User string
}

// Responses sums up a post's likes or its comments.
type Responses struct {
	Count uint64
	// Latest holds the last of them, oldest first. A moment keeps them all here, since each of its
	// readers counts only some.
	Latest []Response
}

// Add counts a new response, and keeps the latest keep.
func (r *Responses) Add(added Response, keep int) {
	r.Count++
	r.Latest = append(r.Latest, added)
	r.Latest = r.Latest[max(len(r.Latest)-keep, 0):]
}

// refillWindow is how far back Remove looks for a response to show in place of the removed one.
const refillWindow = 64

// Remove takes back the response at seq in t.
func (r *Responses) Remove(tx *timeline.Tx, t timeline.Timeline, seq uint64, keep int) {
	t.Put(tx, timeline.Event{Seq: seq, ID: t.Event(tx, seq).ID})
	r.Count--
	at := slices.IndexFunc(r.Latest, func(kept Response) bool { return kept.Seq == seq })
	if at < 0 {
		return
	}
	oldest := r.Latest[0].Seq
	if r.Latest = slices.Delete(r.Latest, at, at+1); r.Count == uint64(len(r.Latest)) {
		return
	}
	for _, e := range slices.Backward(t.Events(tx, oldest-min(oldest-1, refillWindow), oldest-1)) {
		if user := Responder(e); user != "" && len(r.Latest) < keep {
			r.Latest = slices.Insert(r.Latest, 0, Response{e.Seq, user})
		}
	}
}

func (r *Responses) append(w codec.Writer) codec.Writer {
	w = w.Uint(r.Count).Uint(uint64(len(r.Latest)))
	for _, response := range r.Latest {
		w = w.Uint(response.Seq).Text(response.User)
	}
	return w
}

func readResponses(r *codec.Reader) Responses {
	responses := Responses{Count: r.Uint(), Latest: make([]Response, readCount(r))}
	for i := range responses.Latest {
		responses.Latest[i] = Response{r.Uint(), r.Text()}
	}
	return responses
}
