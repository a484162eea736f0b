package conversation

import (
	"context"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/user/relation"
)

// partingCommand takes an erased user out of a conversation, and leaves it nothing that a new user of the ID
// would inherit. A repeat changes nothing.
type partingCommand struct {
	actor
	// Through is how far a direct chat has been searched for their messages.
	Through uint64   `json:"through,omitzero"`
	Unfit   []string `json:"unfit,omitempty"`
}

func (in *partingCommand) plan() timeline.Plan { return personal.Plan(in.Conv.owner.Slot(), 16) }

func (x erasure) leave(ctx context.Context, in partingCommand) (err error) {
	if in.Conv.isJoined() {
		in.Unfit, err = x.unfitHeirs(ctx, in.Conv, []string{in.User})
	}
	if err == nil {
		_, err = x.part.Do(ctx, &in)
	}
	return err
}

func (s *Service) runParting(tx *timeline.Tx, in *partingCommand) (api.Empty, error) {
	c, user := in.Conv, in.User
	m, isMember := c.findMember(tx, user)
	left := codec.Decode[trace](tx.Get(c.traceKey(user)))
	if m.LastMention > 0 {
		tx.DeleteRange(c.mentionsOf(user).partition, "\x00", "\xff")
	}
	if max(m.LastHidden, left.lastHidden) > 0 {
		tx.DeleteRange(c.hiddenFrom(user).partition, "\x00", "\xff")
	}
	switch {
	case c.kind == direct:
		s.partDirect(tx, in, m)
	case c.kind == thread:
		c.dropFollower(tx, user)
		tx.Delete(c.memberKey(user))
	case isMember:
		s.remove(tx, actor{c, backend}, []string{user}, "left", in.Unfit)
	}
	if !isMember || !c.isJoined() { // or remove has told them
		s.tell(tx, c, []string{user}, news{what: wasRemoved}, nil)
	}
	if tx.Get(c.traceKey(user)) != nil {
		tx.Delete(c.traceKey(user))
	}
	c.dropRequest(tx, user)
	c.dropBan(tx, user)
	s.clearIfAbandoned(tx, c)
	return api.Empty{}, nil
}

// clearIfAbandoned drops the name, avatar and custom of a group or a channel that users made and that has no
// member left. While it has members those are theirs, but now nobody could change what the erased user wrote there.
func (s *Service) clearIfAbandoned(tx *timeline.Tx, c conv) {
	if c.isJoined() && !keyedName.MatchString(c.name) && c.exists(tx) && c.size(tx) == 0 {
		s.putDetails(tx, c, details{}, files.Carrier{})
	}
}

// partDirect hides all that the chat holds from whoever has the ID next, and turns its retention off. The peer keeps
// the messages.
func (s *Service) partDirect(tx *timeline.Tx, in *partingCommand, m member) {
	c, peer := in.Conv, in.Conv.peer(in.User)
	head := c.messages().Head(tx)
	for seq := max(in.Through, head.Floor) + 1; seq <= head.Seq; seq++ { // which have come since the search
		if e := c.messages().Event(tx, seq); !e.Empty {
			s.unwrite(tx, in.actor, e)
		}
	}
	if head.Seq == 0 {
		tx.Delete(c.memberKey(in.User))
		return
	}
	c.putMember(tx, in.User, member{Hidden: head.Seq, Cleared: head.Seq, Read: m.Read, Delivered: m.Delivered})
	if c.settings(tx).RetentionSeconds != 0 { // with no announcement, which would be a new message to the erased user
		c.changeSettings(tx, func(set *settings) { set.RetentionSeconds = 0 })
		s.tell(tx, c, without(c.roster(tx), in.User), news{what: wasUpdated}, nil)
	}
	pair := in.pair(tx)
	pair.Mine, pair.Theirs = pair.Mine&^relation.Wrote, pair.Theirs&^relation.Wrote
	relation.Put(tx, in.User, peer, pair)
}
