package conversation

import (
	"context"
	"strings"
	"time"

	"github.com/imserver/imserver/conversation/internal/channel"
	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// This file keeps a team's conversations to the team's users.
//
//   - Whoever adds members reads their accounts first, and the command refuses those of another team.
//   - From the commit that takes a user from a team, membership.Find no longer has them, and news that lands in
//     their slot is not pushed. That commit also starts an eviction, which takes them out of the conversations.
//   - News of being added may land after the eviction has ended. It then starts another.

// checkTeam refuses a caller to whom a conversation does not exist, which a command cannot tell for itself.
func (s *Service) checkTeam(ctx context.Context, who membership.Actor) error {
	if who.Conv.Kind == conv.Direct {
		return nil
	}
	_, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.Empty, error) { return api.Empty{}, who.Admit(v, s.options.Reach) })
	return err
}

// checkSendersTeam is checkTeam, with no read for one who has sent to a conversation that can never have a team.
// A key's may be deleted and made again with one.
func (s *Service) checkSendersTeam(ctx context.Context, who membership.Actor) error {
	known, key := s.teamless.Names(), who.Conv.Name+" "+who.User
	if known.Has(key) {
		return nil
	}
	_, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.Empty, error) {
		c := who.Conv
		if _, isMember := membership.Find(v, c, who.User); isMember && !c.IsKeyed() && c.Team(v) == account.Pool && !v.Failed() {
			known.Add(key, struct{}{})
		}
		return api.Empty{}, who.Admit(v, s.options.Reach)
	})
	return err
}

// outsiders returns those of some users who cannot be put in a conversation of a team. The backend may put anyone in
// one that has none.
func (s *Service) outsiders(from timeline.Source, team string, byBackend bool, users []string) []string {
	if byBackend && team == account.Pool {
		return nil
	}
	account.Prefetch(from, users)
	return timeline.Filter(from, users, func(user string) bool { return !s.options.Reach.InTeam(from, user, team) })
}

// teamRefusal returns the answer for the first of the outsiders, or nil if there are none.
func teamRefusal(outsiders []string) *problem.Error {
	if len(outsiders) == 0 {
		return nil
	}
	return problem.From(problem.Forbidden.Errorf("%s and this conversation are of different teams", api.Quote(outsiders[0])))
}

// eviction is the job that takes a user out of the conversations of teams that they are not in. It passes over their
// list until it finds none there, and so lasts until the news of each removal has landed.
type eviction struct {
	User string `json:"user"`
	// Asked is what chatlist.Evictions was as the pass began, and After is the last entry that the pass has read.
	Asked uint64 `json:"asked"`
	After string `json:"after,omitzero"`
	// Found says that this pass has met such a conversation.
	Found  bool `json:"found,omitzero"`
	Passes int  `json:"passes,omitzero"`
}

const entriesPerEviction = 256

// leftTeam runs in the commit that changes an account. One who leaves the pool stays in their conversations.
func (s *Service) leftTeam(tx *timeline.Tx, user, team string) {
	if team != account.Pool {
		channel.NoteRemoval(tx, team)
		s.startEviction(tx, user)
	}
}

func (s *Service) startEviction(tx *timeline.Tx, user string) {
	if account.IsErased(tx, user) { // an erasure takes its user out of everything
		return
	}
	asked := chatlist.Evictions(tx, user) + 1
	chatlist.SetEvictions(tx, user, asked)
	if asked == 1 {
		s.evictor.Start(tx, account.Slot(user), eviction{User: user, Asked: asked})
	}
}

func (s *Service) evictSome(ctx context.Context, job eviction) (timeline.Slice, error) {
	user, next := job.User, job
	lost, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]conv.Conv, error) {
		var convs []conv.Conv
		if job.After == "" {
			convs = chatlist.JoinedChannels(v, user)
		}
		rows := v.Scan(account.Owner(user).Home().Prefix(chatlist.EntryPrefix+string(conv.Group), entriesPerEviction).After(job.After))
		for _, row := range rows {
			convs, next.After = append(convs, conv.ParseStored(v, strings.TrimPrefix(row.Row, chatlist.EntryPrefix))), row.Row
		}
		if len(rows) < entriesPerEviction {
			next.After = ""
		}
		return timeline.Filter(v, convs, func(c conv.Conv) bool { return membership.IsOutsider(v, c, user) }), nil
	})
	next.Found = job.Found || len(lost) > 0
	for i := 0; i < len(lost) && err == nil; i++ {
		in := &bulkCommand{Actor: membership.Actor{Conv: lost[i], User: conv.Backend}, Remove: []string{user}}
		if in.Unfit, err = s.unfitSuccessors(ctx, in.Conv, in.Remove); err == nil {
			_, err = s.evict.Do(ctx, in)
		}
	}
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error { s.continueEviction(tx, next); return nil }}, err
}

func (s *Service) continueEviction(tx *timeline.Tx, job eviction) {
	user := job.User
	switch asked := chatlist.Evictions(tx, user); {
	case job.After != "":
		s.evictor.Start(tx, account.Slot(user), job)
	case job.Found || asked != job.Asked:
		again := eviction{User: user, Asked: asked, Passes: job.Passes + 1}
		s.evictor.StartAt(tx, account.Slot(user), again, tx.Now().Add(clock.Backoff(50*time.Millisecond, time.Minute, job.Passes)))
	default:
		chatlist.SetEvictions(tx, user, 0)
		tx.Publish(bus.Message{Topic: account.Topic(user), Kind: bus.Refollow}) // for one who was put back, and kept a channel
	}
}

// runEvict is harmless to repeat, and to a conversation that has been deleted.
func (s *Service) runEvict(tx *timeline.Tx, in *bulkCommand) (api.Empty, error) {
	if _, isMember := membership.Find(tx, in.Conv, in.Remove[0]); isMember {
		s.remove(tx, in.Actor, in.Remove, "removed", in.Unfit)
	}
	return api.Empty{}, nil
}

// checkOutsider finds a member who is not in the conversation's team, and whom no eviction is about to remove.
func (s *Service) checkOutsider(from timeline.Source, c conv.Conv, user string) []check.Finding {
	if !c.IsJoined() || !membership.IsOutsider(from, c, user) || chatlist.Evictions(from, user) > 0 || account.IsErased(from, user) {
		return nil
	}
	return check.Found(account.Owner(user), func(tx *timeline.Tx) { s.startEviction(tx, user) },
		"%q is a member of %q, and not in its team", user, c.Name)
}
