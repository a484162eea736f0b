package conversation

import (
	"context"
	"fmt"
	"slices"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// This file is the member's side of what owed.go describes.

const (
	// maxSettled is how much of the groups' logs one command settles.
	maxSettled = 512
	// maxDebts bounds what a list or a badge must read of the groups themselves. Past it, a user stays present.
	maxDebts = 256
)

func (s *Service) defineSettling() {
	command := timeline.Define(s.options.DB, "chat.settle", (*settleCommand).plan, s.runSettle)
	s.options.Sync.AddDebtor(imsync.Debtor{
		Keys: func(keys []timeline.Key, user string) []timeline.Key { return append(keys, chatlist.DebtsKey(user)) },
		Owes: func(from timeline.Source, user string) bool { return len(openDebts(from, user)) > 0 },
		Settle: func(ctx context.Context, user string) (more bool, _ error) {
			in, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (in *settleCommand, _ error) {
				in, more = nextSettlement(v, user)
				return in, nil
			})
			if err == nil && len(in.Runs) > 0 {
				_, err = command.Do(ctx, in)
			}
			return more, err
		},
	})
}

func openDebts(s timeline.Source, user string) chatlist.Debts {
	return slices.DeleteFunc(chatlist.DebtsOf(s, user), func(d chatlist.Debt) bool { return d.Returned })
}

// landDebt takes a new debt, or one that a group has handed back.
func (s *Service) landDebt(tx *timeline.Tx, user string, payload, _ []byte) {
	d, all := codec.Decode[chatlist.Debt](payload), chatlist.DebtsOf(tx, user)
	if i := all.Index(d.Conv); i >= 0 {
		all[i] = d
	} else {
		d.Returned = len(all) >= maxDebts
		all = append(all, d)
	}
	all.Put(tx, user)
	if d.Returned {
		s.sendReturn(tx, user, d)
	} else {
		imsync.Remind(tx, user)
	}
}

// sendReturn follows the storing of the user's debts, since the group's answer may land within it.
func (s *Service) sendReturn(tx *timeline.Tx, user string, d chatlist.Debt) {
	s.owing.returns.Send(tx, []string{d.Conv}, codec.Encode(returning{user, d}), nil)
}

func (s *Service) landResumption(tx *timeline.Tx, user string, payload, _ []byte) {
	r := codec.Reader(payload)
	chatlist.EndDebt(tx, user, r.Text())
	for len(r) > 0 {
		s.land(tx, user, r.Bytes(), nil)
	}
}

type settleCommand struct {
	User string    `json:"user"`
	Runs []debtRun `json:"runs"`
}

// debtRun is the news that takes a debt from one state to the next.
type debtRun struct {
	From chatlist.Debt `json:"from"`
	To   chatlist.Debt `json:"to"`
	News [][]byte      `json:"news,omitempty"`
	// Skips says that retention has taken some of that news.
	Skips bool `json:"skips,omitzero"`
}

// plan gives way to chat, since all of a group's members may settle at once.
func (in *settleCommand) plan() timeline.Plan {
	plan := timeline.Plan{Slot: account.Slot(in.User), Lane: timeline.Feed}
	for _, run := range in.Runs {
		plan.Weight += 4 + len(run.News)
	}
	return plan
}

// nextSettlement reads the logs outside any writer. A debt whose news is gone is always among its runs, so that
// the first settlement ends every cursor that must end.
func nextSettlement(s timeline.Source, user string) (in *settleCommand, more bool) {
	debts := openDebts(s, user)
	runs := timeline.Map(s, debts, func(d chatlist.Debt) debtRun {
		// One read, so that the log has nothing from after a removal which the member's record does not show.
		c := conv.ParseStored(s, d.Conv)
		s.Prefetch(c.Log().HeadKey(), c.Messages().HeadKey(), membership.Key(c, user))
		run, head := debtRun{From: d, To: d}, c.Log().Head(s)
		run.To.Returned = true
		if d.Stands(s, c, user) {
			run.Skips = d.Through < head.Floor
			run.To.Through, run.To.Lost = max(d.Through, head.Seq), d.Lost || run.Skips
		}
		return run
	})
	in, room := &settleCommand{User: user}, uint64(maxSettled)
	for _, run := range runs {
		if !run.Skips {
			if last := run.From.Through + room; last < run.To.Through {
				run.To.Through, run.To.Returned, more = last, false, true
			}
			room -= run.To.Through - run.From.Through
			run.News = readLog(s, run, user)
		}
		if run.To != run.From {
			in.Runs = append(in.Runs, run)
		}
	}
	return in, more
}

func readLog(s timeline.Source, run debtRun, user string) (news [][]byte) {
	events := conv.ParseStored(s, run.From.Conv).Log().Events(s, run.From.Through+1, run.To.Through)
	if uint64(len(events)) != run.To.Through-run.From.Through {
		s.Fail(fmt.Errorf("the log of %s lacks an event after %d", run.From.Conv, run.From.Through))
	}
	for _, e := range events {
		if e.Value.IsFor(user) {
			news = append(news, e.Value.News)
		}
	}
	return news
}

// runSettle passes over a run whose debt has moved or ended since it was read, as when another device was first.
func (s *Service) runSettle(tx *timeline.Tx, in *settleCommand) (api.Empty, error) {
	all := chatlist.DebtsOf(tx, in.User)
	var due []debtRun
	for _, run := range in.Runs {
		if i := all.Index(run.From.Conv); i >= 0 && all[i].IsAt(run.From) {
			run.To.Unknown = all[i].Unknown
			all[i], due = run.To, append(due, run)
		}
	}
	if len(due) == 0 {
		return api.Empty{}, nil
	}
	all.Put(tx, in.User)
	if slices.ContainsFunc(due, func(run debtRun) bool { return run.Skips }) {
		imsync.Expire(tx, in.User)
		imsync.Remind(tx, in.User) // so that their other connections find out
	}
	for _, run := range due {
		for _, news := range run.News {
			s.land(tx, in.User, news, nil)
		}
		if run.To.Returned {
			s.sendReturn(tx, in.User, run.To)
		}
	}
	return api.Empty{}, nil
}
