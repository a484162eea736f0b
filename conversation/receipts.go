package conversation

import (
	"context"
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// A group's receipts are its members' read marks, so nothing more is stored for them.

// maxHintedGroup is the largest group that hears of each mark, which costs the square of its size.
const maxHintedGroup = 100

type receiptsRequest struct {
	messageRequest
	api.Page
}

type receipt struct {
	User string `json:"user" is:"user"`
}

func (receipt) Schema() api.Schema { return api.Schema{Name: "Receipt"} }

func (s *Service) listReceipts(ctx context.Context, caller api.Caller, r *receiptsRequest) (api.List[receipt], error) {
	return readAs(ctx, s, caller, r.Conv, func(v *timeline.View, who membership.Actor) (list api.List[receipt], _ error) {
		c := who.Conv
		if c.Kind != conv.Group {
			return list, problem.Invalid.Errorf("only a group has receipts")
		}
		_, read, err := who.Open(v, r.Seq)
		if err != nil {
			return list, err
		}
		after := func(last string) []string {
			users := slices.DeleteFunc(membership.Roster(v, c), func(user string) bool { return user <= last || user == read.From })
			slices.Sort(users)
			membership.Prefetch(v, c, users)
			return timeline.Filter(v, users, func(user string) bool {
				m, _ := membership.Find(v, c, user)
				return m.Hidden < r.Seq && r.Seq <= m.Read
			})
		}
		list, err = api.Sorted(v, api.CursorsOf[string]("receipts", c.Name, timeline.ID(r.Seq).String(), who.User), r.Page, after,
			func(user string) string { return user },
			func(user string) (receipt, int) {
				return receipt{user}, account.Size(v, inTouch(v, who, []string{user})...) // 0 leaves them out
			})
		var users []string
		for _, item := range list.Items {
			users = append(users, item.User)
		}
		list.Users = account.Profiles(v, users)
		return list, err
	})
}

// thenHintRead follows the command of a group's read mark. Blocks are in other shards, so the command cannot do this.
func (s *Service) thenHintRead(who membership.Actor, mark api.Pending) api.Pending {
	return func(ctx context.Context, done func(any, error)) {
		mark(ctx, func(movedTo any, err error) {
			seq, _ := movedTo.(uint64)
			if err != nil || seq == 0 {
				done(nil, err)
				return
			}
			go func() { done(nil, s.hintRead(ctx, who, seq)) }()
		})
	}
}

func (s *Service) hintRead(ctx context.Context, who membership.Actor, seq uint64) error {
	told, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		members := membership.Roster(v, who.Conv)
		if len(members) > maxHintedGroup {
			return nil, nil
		}
		return inTouch(v, who, s.connected(ctx, conv.Without(members, who.User))), nil
	})
	if err != nil {
		return err
	}
	return publishHint(ctx, s, readPush, markData{who.Conv.Name, seq, who.User}, told)
}
