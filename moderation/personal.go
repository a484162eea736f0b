package moderation

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// reportSort is the sort of footprint that leads from a user to a report which they filed, or whose copy has
// their writing. The footprint's number is the report's seq.
const reportSort = "report"

// copied is what a report's copy of a post has of other people's writing.
type copied struct {
	Author   string           `json:"author,omitzero"`
	Comments []jsontext.Value `json:"recent_comments,omitzero"`
	Likes    []string         `json:"recent_likes,omitzero"`
	Repost   jsontext.Value   `json:"repost,omitzero"`
	Rest     jsontext.Value   `json:",embed"`
}

func parseCopy(content []byte) (c copied) {
	_ = json.Unmarshal(content, &c) // the server encoded it, and null or nothing leaves it empty
	return c
}

// writersOf returns the authors of a post or a comment, and of those within it.
func writersOf(content []byte) []string {
	c := parseCopy(content)
	if c.Author == "" {
		return nil
	}
	writers := append(writersOf(c.Repost), c.Author)
	for _, comment := range c.Comments {
		writers = append(writers, writersOf(comment)...)
	}
	return writers
}

// without returns a post less what a user wrote of it, which is null if it is theirs.
func without(s timeline.Source, content []byte, user string) []byte {
	c := parseCopy(content)
	if c.Author == user {
		return []byte("null")
	}
	if !slices.Contains(writersOf(content), user) {
		return content
	}
	c.Comments = slices.DeleteFunc(c.Comments, func(comment jsontext.Value) bool { return parseCopy(comment).Author == user })
	c.Likes = slices.DeleteFunc(c.Likes, func(liker string) bool { return liker == user })
	c.Repost = without(s, c.Repost, user)
	return timeline.EncodeJSON(s, c)
}

// withoutMembers returns an object less some members. A copy of a message must lose its reactions, which are
// other people's, since it could not say whose.
func withoutMembers(object jsontext.Value, names ...string) []byte {
	var members map[string]jsontext.Value
	_ = json.Unmarshal(object, &members) // the server has just encoded it
	for _, name := range names {
		if outer, inner, isNested := strings.Cut(name, "."); !isNested {
			delete(members, name)
		} else if members[outer] != nil {
			members[outer] = withoutMembers(members[outer], inner)
		}
	}
	less, _ := json.Marshal(members, json.Deterministic(true))
	return less
}

func (s *Service) noteFootprints(tx *timeline.Tx, e timeline.Event[report]) {
	users := append(writersOf(e.Value.Content), e.Value.Reporter, e.Value.Author)
	slices.Sort(users)
	for _, user := range slices.Compact(users) {
		if user != "" {
			s.options.Accounts.Note(tx, user, account.Footprint{Sort: reportSort, Number: e.Seq})
		}
	}
}

type reportErasure struct {
	User string `json:"user"`
	Seq  uint64 `json:"seq"`
}

// Personal defines the command of an erasure, and returns what reports keep of a user.
func (s *Service) Personal() []personal.Part {
	db := s.options.DB
	erase := timeline.Define(db, "report.erase", func(*reportErasure) timeline.Plan { return personal.Plan(owner.Slot(), 4) }, s.runErase)
	return []personal.Part{{
		Name: "reports", Export: personal.ExportAt(db, reportSort, exportReport),
		Erase: personal.EraseAt(db, reportSort, func(ctx context.Context, user string, f account.Footprint) error {
			_, err := erase.Do(ctx, &reportErasure{user, f.Number})
			return err
		}),
	}}
}

// runErase keeps a report that the user filed, without their words: what it reports is still there.
func (s *Service) runErase(tx *timeline.Tx, in *reportErasure) (api.Empty, error) {
	e := reports().Event(tx, in.Seq)
	if e.Empty {
		return api.Empty{}, nil
	}
	r, carried := &e.Value, linksIn(e.Value.Content)
	if r.Reporter == in.User {
		r.Reason = ""
		tx.Delete(allowanceKey(in.User))
	}
	if r.Author == in.User {
		r.Content = nil
	} else {
		r.Content = without(tx, r.Content, in.User)
	}
	s.options.Files.Carry(tx, carrierOf(e.ID), carried, linksIn(r.Content))
	reports().Put(tx, e)
	return api.Empty{}, nil
}

func exportReport(s timeline.Source, user string, f account.Footprint, write personal.Writer) error {
	e := reports().Event(s, f.Number)
	if e.Value.Reporter != user {
		return nil
	}
	shown := showReport(e)
	shown.Content = nil
	return write("report", shown)
}
