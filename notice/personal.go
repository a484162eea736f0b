package notice

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// Personal defines the command of an erasure, and returns what is kept of a user's tags and notices.
// What a broadcast says is the admin's.
func (s *Service) Personal() []personal.Part {
	t := s.tags
	untag := timeline.Define(t.db, "tag.erase", func(in *untagging) timeline.Plan { return personal.Plan(account.Slot(in.User), len(in.Tags)) }, t.runUntag)
	erase := func(ctx context.Context, user, from string) (personal.Progress, error) {
		found, next, err := t.tagsOf(ctx, user, from)
		in := &untagging{User: user}
		for _, tag := range found {
			in.Tags = append(in.Tags, tag.id)
		}
		if err == nil && len(found) > 0 {
			_, err = untag.Do(ctx, in)
		}
		return personal.Progress{Next: next, Erased: len(found), Done: next == ""}, err
	}
	return []personal.Part{{Name: "tags", Erase: erase, Export: t.export}, {Name: "notices", Clear: clearNotices}}
}

type namedTag struct {
	Tag string `json:"tag"`
	id  timeline.ID
}

// tagsOf looks for a user in some of the tags after a name. next is empty once there are no more.
func (t *tags) tagsOf(ctx context.Context, user, after string) (found []namedTag, next string, err error) {
	err = personal.Read(ctx, t.db, func(s timeline.Source) error {
		var all []namedTag
		for _, row := range s.Scan(tagCatalog().Prefix("", sliceUsers).After(after)) {
			all, next = append(all, namedTag{row.Row, timeline.DecodeJSON[tagEntry](s, row.Value).ID}), row.Row
		}
		found = timeline.Filter(s, all, func(tag namedTag) bool { return s.Get(tagMembers(tag.id, account.Slot(user)).Key(user)) != nil })
		return nil
	})
	return found, next, err
}

type untagging struct {
	User string        `json:"user"`
	Tags []timeline.ID `json:"tags"`
}

func (t *tags) runUntag(tx *timeline.Tx, in *untagging) (api.Empty, error) {
	for _, tag := range in.Tags {
		out := memberChanged{Tallies: tallies{}}
		out.setMember(tx, tag, in.User, false)
		t.recordTallies(tx, tag, out)
	}
	return api.Empty{}, nil
}

func (t *tags) export(ctx context.Context, user string, write personal.Writer) error {
	for after := ""; ; {
		found, next, err := t.tagsOf(ctx, user, after)
		for _, tag := range found {
			if err == nil {
				err = write("tag", tag)
			}
		}
		if err != nil || next == "" {
			return err
		}
		after = next
	}
}

func clearNotices(tx *timeline.Tx, user string) {
	forgive(tx, user)
	if last := noticesOf(user).Head(tx).Seq; last > 0 {
		personal.Empty(tx, noticesOf(user))
		tx.Put(readMarksKey(user), readMarks{through: last}.encode())
	}
}
