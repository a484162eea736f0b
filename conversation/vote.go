package conversation

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// vote is a user's row in a poll: the indexes that they chose, a byte each, in rising order.
type vote []byte

func votePartitions(c conv.Conv, seq uint64) []timeline.Partition {
	return userPartitions(c, "votes/", seq)
}

func voteKey(who membership.Actor, seq uint64) timeline.Key {
	return userKey(votePartitions(who.Conv, seq), who.User)
}

func voteIn(s timeline.Source, who membership.Actor, m conv.Stored) vote {
	if !m.Is(conv.IsPoll) || who.User == conv.Backend {
		return nil
	}
	return s.Get(voteKey(who, m.Seq))
}

func (v vote) indexes() (indexes []int) {
	for _, i := range v {
		indexes = append(indexes, int(i))
	}
	return indexes
}

// count adds a vote to the totals, or with -1 takes it out.
func (p *poll) count(v vote, n int64) {
	for i := range p.Options {
		if slices.Contains(v, byte(i)) {
			p.Options[i].Votes += n
		}
	}
	if len(v) > 0 {
		p.Voters += n
	}
}

func (s *Service) voteOperations() []api.Operation {
	put := timeline.Define(s.options.DB, "vote.put", (*voteCommand).CrowdPlan, s.runVote)
	begin := func(ctx context.Context, caller api.Caller, r *voteRequest) (api.Pending, error) {
		target, err := s.writeCommand(ctx, caller, r.messageRequest, len(r.Options) > 0)
		return put.Bind(&voteCommand{target, slices.Compact(slices.Sorted(slices.Values(r.Options)))}), err
	}
	return []api.Operation{
		api.Ordered("vote.put", "PUT"+oneMessage+"/vote", begin).Names(api.WritesIn, "conv").
			Returns(shownMessage{}).Shows(messageReaders...).Doc("Vote in a poll, in place of any earlier vote."),
		api.Op("vote.list", "GET"+oneMessage+"/votes", s.listVotes).Names(api.ReadsIn, "conv").Doc("List the votes in a poll that is not anonymous."),
	}
}

type voteRequest struct {
	messageRequest
	Options []int `json:"options" is:"max=20" doc:"Indexes, from 0. None takes the vote back."`
}

type voteCommand struct {
	messageCommand
	Options []int `json:"options"`
}

func (s *Service) runVote(tx *timeline.Tx, in *voteCommand) (jsontext.Value, error) {
	caller, current, err := in.Open(tx, in.Seq)
	if err != nil {
		return nil, err
	}
	m := parseMessage(tx, current)
	if err := m.checkPoll(); err != nil {
		return nil, err
	}
	var next vote
	for _, i := range in.Options {
		if i < 0 || i >= len(m.Poll.Options) {
			return nil, problem.Invalid.Errorf("options must be indexes from 0 to %d", len(m.Poll.Options)-1)
		}
		next = append(next, byte(i))
	}
	earlier := voteIn(tx, in.Actor, current)
	switch {
	case len(next) > 1 && !m.Poll.Multiple:
		return nil, problem.Invalid.Errorf("options may hold only one index in this poll")
	case m.Poll.isOver(tx):
		return nil, problem.Conflict.Errorf("the poll is closed")
	case slices.Equal(earlier, next):
		return render(tx, current, in.Conv, in.User), nil
	case next == nil:
		tx.Delete(voteKey(in.Actor, in.Seq))
	default:
		if err := in.Permit.mayWrite(tx, in.Actor, caller, tx.Now()); err != nil {
			return nil, err
		}
		tx.Put(voteKey(in.Actor, in.Seq), next)
		deliveryOf(in.Conv).personalised(tx, in.Actor, caller)
		s.noteFootprint(tx, in.Actor, in.Seq)
	}
	m.Poll.count(earlier, -1)
	m.Poll.count(next, 1)
	current = replaceMessage(tx, in.Conv, m)
	s.tellChanged(tx, in.Conv, current)
	return render(tx, current, in.Conv, in.User), nil
}

func (pollPart) changesView(m conv.Stored) bool { return m.Is(conv.IsPoll) }

func (pollPart) show(from timeline.Source, viewer membership.Actor, m conv.Stored) conv.Stored {
	if mine := voteIn(from, viewer, m); mine != nil {
		parsed := parseMessage(from, m)
		parsed.Poll.Mine = mine.indexes()
		m.JSON = timeline.EncodeJSON(from, parsed)
	}
	return m
}

func (pollPart) holdsUser(from timeline.Source, who membership.Actor, m conv.Stored) bool {
	return voteIn(from, who, m) != nil
}

func (pollPart) eraseUser(tx *timeline.Tx, who membership.Actor, m *message) bool {
	key := voteKey(who, m.Seq)
	if m.Poll == nil || tx.Get(key) == nil {
		return false
	}
	m.Poll.count(tx.Get(key), -1)
	tx.Delete(key)
	return true
}

type exportedVote struct {
	conv.MessageRef
	Options []int `json:"options"`
}

func (pollPart) export(from timeline.Source, who membership.Actor, m conv.Stored) *exportLine {
	if mine := voteIn(from, who, m); mine != nil {
		return &exportLine{"vote", exportedVote{conv.MessageRef{Conv: who.Conv, Seq: m.Seq}, mine.indexes()}}
	}
	return nil
}

func (pollPart) check(from timeline.Source, c conv.Conv, stored conv.Stored) []check.Finding {
	if !stored.Is(conv.IsPoll) {
		return nil
	}
	counted := parseMessage(from, stored).Poll
	want := poll{Options: make([]pollOption, len(counted.Options))}
	for i, option := range counted.Options {
		want.Options[i].Text = option.Text
	}
	for _, partition := range votePartitions(c, stored.Seq) {
		for row := range timeline.All(from, partition.Prefix("", membership.MaxMembers)) {
			want.count(row.Value, 1)
		}
	}
	if counted.Voters == want.Voters && slices.Equal(counted.Options, want.Options) {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) {
		m := parseMessage(tx, c.Messages().Event(tx, stored.Seq).Value) // which another mend may have changed
		m.Poll.Options, m.Poll.Voters = want.Options, want.Voters
		replaceMessage(tx, c, m)
	}, "the vote counts of message %d in %q are wrong", stored.Seq, c.Name)
}

func purgeVotes(_ context.Context, ref conv.MessageRef) (timeline.Slice, error) {
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
		for _, partition := range votePartitions(ref.Conv, ref.Seq) {
			tx.DeleteRange(partition, "", "\xff")
		}
		return nil
	}}, nil
}

type voteItem struct {
	User    string `json:"user" is:"user"`
	Options []int  `json:"options"`
}

func (voteItem) Schema() api.Schema { return api.Schema{Name: "Vote"} }

func (s *Service) listVotes(ctx context.Context, caller api.Caller, r *reactionListRequest) (api.List[voteItem], error) {
	cursors := api.CursorsOf[string]("votes", r.Conv, strconv.FormatUint(r.Seq, 10), caller.User)
	return readAs(ctx, s, caller, r.Conv, func(v *timeline.View, who membership.Actor) (none api.List[voteItem], _ error) {
		_, stored, err := who.Open(v, r.Seq)
		if err != nil {
			return none, err
		}
		m := parseMessage(v, stored)
		if m.Poll != nil && m.Poll.Anonymous {
			err = problem.Forbidden.Errorf("the poll is anonymous")
		}
		if err := cmp.Or(err, m.checkPoll()); err != nil {
			return none, err
		}
		after := func(user string) (rows []timeline.Row) { // whose partition says where to go on
			partitions := votePartitions(who.Conv, r.Seq)
			if user != "" {
				partitions = partitions[slices.Index(partitions, userKey(partitions, user).Partition):]
			}
			for ; len(partitions) > 0 && len(rows) <= r.Size(); partitions, user = partitions[1:], "" {
				rows = append(rows, v.Scan(partitions[0].Prefix("", r.Size()+1).After(user))...)
			}
			return rows
		}
		list, err := api.Sorted(v, cursors, r.Page, after, func(row timeline.Row) string { return row.Row }, func(row timeline.Row) (voteItem, int) {
			return voteItem{row.Row, vote(row.Value).indexes()}, account.Size(v, row.Row)
		})
		list.Users = account.ProfilesOf(v, list.Items, func(item voteItem) string { return item.User })
		return list, err
	})
}
