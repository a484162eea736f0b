package conversation

import (
	"context"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// The backend's deletion of a conversation hides all of it in one commit. A job then removes a channel's
// members, and erases the messages and their threads.

const (
	seatsPerTurn    = 256
	messagesPerTurn = 64
)

// erasing is the job. It drops a conversation's messages through one seq.
type erasing struct {
	Conv    conv   `json:"conv"`
	Through uint64 `json:"through"`
	// OrphanPart is the first part of the conversation's list of orphans that may still have any.
	OrphanPart uint64 `json:"orphan_part,omitzero"`
}

func (s *Service) deleteConversation(ctx context.Context, r *convRequest) (api.Empty, error) {
	who, err := s.actor(ctx, api.Caller{Admin: true}, r.Conv)
	if err == nil && who.Conv.kind == thread {
		err = problem.Invalid.Errorf("a thread goes with its parent's conversation; recall its messages instead")
	}
	if err != nil {
		return api.Empty{}, err
	}
	return s.delete.Do(ctx, &who)
}

func (s *Service) runDelete(tx *timeline.Tx, by *actor) (api.Empty, error) {
	c := by.Conv
	if _, err := by.member(tx); err != nil {
		return api.Empty{}, err
	}
	last, users := c.messages().Head(tx).Seq, c.roster(tx)
	if c.kind == direct && c.settings(tx).Erased == last {
		return api.Empty{}, nil
	}
	// A direct conversation has no end: its two users can write again, and start afresh.
	tx.Put(c.settingsKey(), codec.Encode(settings{Deleted: c.isJoined(), Erasing: c.isJoined(), Erased: last, Expiry: c.settings(tx).Expiry}))
	c.eraseParts(tx)
	switch c.kind {
	case direct:
		for _, user := range users {
			c.putMember(tx, user, member{Hidden: last, Read: last, Delivered: last})
		}
		s.options.DB.Retract(tx, c.owner)
		s.tell(tx, c, users, news{what: wasRemoved}, nil)
	case group:
		s.turnOut(tx, c, users)
	default:
		c.changeChannelState(tx, func(state *channelState) { state.unsettled = everyone })
		s.options.DB.Retract(tx, c.owner)
	}
	if c.isJoined() {
		s.putDetails(tx, c, details{}, files.Carrier{})
		c.endInvites(tx)
	}
	s.eraser.Start(tx, c.owner.Slot(), erasing{Conv: c, Through: last})
	return api.Empty{}, nil
}

func (s *Service) turnOut(tx *timeline.Tx, c conv, users []string) {
	for _, user := range users {
		tx.Delete(c.memberKey(user))
	}
	if len(users) > 0 {
		s.unseat(tx, actor{c, backend}, users)
	}
}

func (s *Service) eraseSome(ctx context.Context, job erasing) (timeline.Slice, error) {
	c := job.Conv
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (timeline.Slice, error) {
		erase, next := s.nextErasure(v, job), job
		if erase == nil {
			erase, next = s.nextOrphans(v, job)
		}
		return timeline.Slice{Weight: seatsPerTurn, Frees: true, Commit: func(tx *timeline.Tx) error {
			if erase == nil && c.kind == thread {
				s.eraseThread(tx, c)
				return nil
			}
			if erase == nil {
				c.changeSettings(tx, func(set *settings) { set.Erasing = false })
				return nil
			}
			erase(tx)
			s.eraser.Start(tx, c.owner.Slot(), next)
			return nil
		}}, nil
	})
}

// nextErasure returns the next step, or nil if nothing is left.
func (s *Service) nextErasure(from timeline.Source, job erasing) func(*timeline.Tx) {
	c := job.Conv
	if head := c.seats().Head(from); head.Floor < head.Seq {
		last := min(head.Seq, head.Floor+seatsPerTurn)
		users := c.firstListed(from, last-head.Floor)
		return func(tx *timeline.Tx) {
			s.turnOut(tx, c, users)
			c.seats().Trim(tx, last)
		}
	}
	for _, list := range []timeline.Partition{c.bans(), c.requests()} {
		if rows := from.Scan(list.Prefix("", seatsPerTurn)); len(rows) > 0 {
			return func(tx *timeline.Tx) {
				for _, row := range rows {
					tx.Delete(list.Key(row.Row))
				}
			}
		}
	}
	floor := c.messages().Head(from).Floor
	if floor >= job.Through {
		return nil
	}
	last := min(job.Through, floor+messagesPerTurn)
	return func(tx *timeline.Tx) {
		for _, e := range c.messages().Each(tx, timeline.Span{First: c.messages().Head(tx).Floor + 1, Last: last}) {
			s.endMessage(tx, c, e.Value.parse(tx), byDeletion)
		}
		c.messages().Trim(tx, last)
	}
}
