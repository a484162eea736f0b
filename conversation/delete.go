package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// The backend's deletion of a conversation hides all of it in one commit. A job then removes a channel's
// members, and erases the messages and their threads.

const (
	membersPerTurn  = 256
	messagesPerTurn = 64
)

// erasing is the job. It drops a conversation's messages through one seq.
type erasing struct {
	Conv    conv.Conv `json:"conv"`
	Through uint64    `json:"through"`
	// OrphanPartition is the first part of the conversation's list of orphans that may still have any.
	OrphanPartition uint64 `json:"orphan_part,omitzero"`
}

func (s *Service) deleteConversation(ctx context.Context, r *convRequest) (api.Empty, error) {
	who, err := s.actor(ctx, api.Caller{Admin: true}, r.Conv)
	if err == nil && who.Conv.Kind == conv.Thread {
		err = problem.Invalid.Errorf("a thread goes with its parent's conversation; recall its messages instead")
	}
	if err != nil {
		return api.Empty{}, err
	}
	return s.delete.Do(ctx, &who)
}

func (s *Service) runDelete(tx *timeline.Tx, by *membership.Actor) (api.Empty, error) {
	c := by.Conv
	if _, err := by.Member(tx); err != nil {
		return api.Empty{}, err
	}
	last := c.Messages().Head(tx).Seq
	if c.Kind == conv.Direct && c.Settings(tx).Erased == last {
		return api.Empty{}, nil
	}
	// A direct conversation has no end: its two users can write again, and start afresh.
	was := c.Settings(tx)
	tx.Put(c.SettingsKey(), codec.Encode(conv.Settings{Deleted: c.IsJoined(), Erasing: c.IsJoined(), Erased: last, Expiry: was.Expiry, Team: was.Team}))
	eraseParts(tx, c)
	if membership.IsCrowd(c) {
		c.NotifiedOfAll().Clear(tx)
	}
	s.endRequest(tx, c, relation.ByChat) // so the stranger's next message is a request again
	s.tellRemoved(tx, *by, membership.StoreOf(c).Dissolve(tx, c))
	if c.IsJoined() {
		s.putDetails(tx, c, conv.Details{}, files.Carrier{})
		membership.EndInvites(tx, c)
		forgetImports(tx, c)
	}
	s.eraser.Start(tx, c.Owner.Slot(), erasing{Conv: c, Through: last})
	return api.Empty{}, nil
}

func (s *Service) eraseSome(ctx context.Context, job erasing) (timeline.Slice, error) {
	c := job.Conv
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (timeline.Slice, error) {
		erase, next := s.nextErasure(v, job), job
		if erase == nil {
			erase, next = s.nextOrphans(v, job)
		}
		return timeline.Slice{Weight: membersPerTurn, Frees: true, Commit: func(tx *timeline.Tx) error {
			if erase == nil && c.Kind == conv.Thread {
				s.eraseThread(tx, c)
				return nil
			}
			if erase == nil {
				c.ChangeSettings(tx, func(set *conv.Settings) { set.Erasing = false })
				return nil
			}
			erase(tx)
			s.eraser.Start(tx, c.Owner.Slot(), next)
			return nil
		}}, nil
	})
}

// nextErasure returns the next step, or nil if nothing is left.
func (s *Service) nextErasure(from timeline.Source, job erasing) func(*timeline.Tx) {
	c := job.Conv
	if step := membership.NextDissolution(from, c, membersPerTurn); step != nil {
		return func(tx *timeline.Tx) {
			if users := step(tx); len(users) > 0 {
				s.tellRemoved(tx, membership.Actor{Conv: c, User: conv.Backend}, users)
			}
		}
	}
	floor := c.Messages().Head(from).Floor
	if floor >= job.Through {
		return nil
	}
	last := min(job.Through, floor+messagesPerTurn)
	return func(tx *timeline.Tx) {
		for _, e := range c.Messages().Each(tx, timeline.Span{First: c.Messages().Head(tx).Floor + 1, Last: last}) {
			s.endMessage(tx, c, parseMessage(tx, e.Value), byDeletion)
		}
		c.Messages().Trim(tx, last)
	}
}

// ReviewExpiry is shown each row of the store. It sets the timers of conversations that were written while
// the server had another retention.
func (s *Service) ReviewExpiry(key timeline.Key, _ []byte) func(context.Context) error {
	if _, isHead := conv.MessageKind.HeadAt(key); !isHead {
		return nil
	}
	c, isConv := conv.OwnerOf(key)
	if !isConv {
		return nil
	}
	return func(ctx context.Context) error { return s.sweeper.EnsureTimer(ctx, c) }
}

func (s *Service) eraseExpired(tx *timeline.Tx, c conv.Conv, m conv.Stored) {
	s.endMessage(tx, c, parseMessage(tx, m), byExpiry)
}

// afterExpiry follows the dropping of some messages, the last of which is given.
func (s *Service) afterExpiry(tx *timeline.Tx, c conv.Conv, last uint64) {
	if c.Kind == conv.Thread { // whose unread count no list keeps
		s.endIfEmptyOrphan(tx, c)
	} else {
		deliveryOf(c).expired(s, tx, c, last)
	}
}

// isGone reports whether a message has expired or has gone with its conversation.
func isGone(s timeline.Source, c conv.Conv, seq uint64) bool {
	return seq <= c.Settings(s).Erased || expiry.HasExpired(s, c, seq) || c.Kind == conv.Thread && !membership.Exists(s, c)
}

// gapsIn returns the holes that expiry has left among an owner's messages.
func gapsIn(s timeline.Source, owner timeline.Owner) timeline.Spans {
	return expiry.Dropped(s, conv.Conv{Owner: owner})
}
