package conversation

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// pollPart has a poll's options and counts. Each vote is a row of its own, which commits with the counts (vote.go).
type pollPart struct {
	partDefaults
	Poll *poll `json:"poll,omitzero"`
}

type pollRules struct {
	Multiple  bool     `json:"multiple,omitzero" doc:"A vote may have several options."`
	Anonymous bool     `json:"anonymous,omitzero" doc:"Nobody may list the votes."`
	ClosesAt  api.Time `json:"closes_at,omitzero"`
}

type newPoll struct {
	Options []string `json:"options" is:"required,name,min=2,max=20" pattern:"\\S"`
	pollRules
}

type poll struct {
	Options []pollOption `json:"options"`
	pollRules
	Voters int64 `json:"voters"`
	Closed bool  `json:"closed"`
	Mine   []int `json:"mine" doc:"The indexes of the options in the reader's own vote."`
}

type pollOption struct {
	Text  string `json:"text"`
	Votes int64  `json:"votes"`
}

func (newPoll) Schema() api.Schema    { return api.Schema{Name: "NewPoll"} }
func (poll) Schema() api.Schema       { return api.Schema{Name: "Poll"} }
func (pollOption) Schema() api.Schema { return api.Schema{Name: "PollOption"} }

// pollJobs close a poll at its time, and delete the votes of one that has ended.
type pollJobs struct {
	close, purge *timeline.Job[conv.MessageRef]
}

func (pollPart) operations(s *Service) []api.Operation {
	db := s.options.DB
	s.polls.close = timeline.NewJob(db, "poll.close", timeline.Feed, func(_ context.Context, ref conv.MessageRef) (timeline.Slice, error) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			if m := unseen(tx, ref.Conv, ref.Seq); m.Is(conv.IsPoll) {
				s.closePoll(tx, ref.Conv, m)
			}
			return nil
		}}, nil
	})
	s.polls.purge = timeline.NewJob(db, "poll.purge", timeline.Feed, purgeVotes)
	closing := timeline.Define(db, "poll.close", (*messageCommand).Plan, s.runClosePoll)
	begin := func(ctx context.Context, caller api.Caller, r *messageRequest) (api.Pending, error) {
		target, err := s.messageCommand(ctx, caller, *r)
		return closing.Bind(&target), err
	}
	return append(s.voteOperations(), api.Ordered("poll.close", "POST"+oneMessage+"/close", begin).Names(api.ReadsIn, "conv").
		Returns(shownMessage{}).Shows(messageReaders...).Doc("Close a poll. For its author, or an admin of the group."))
}

func (pollPart) declare(send api.Operation) api.Operation {
	return send.Texts("poll.options").Tells(optionsAsText)
}

// optionsAsText lets a hook that checks a message's text check a poll's options too.
func optionsAsText(_ context.Context, _ api.Caller, request any) (map[string]any, error) {
	r := request.(interface{ send() *sendRequest }).send()
	if r.Poll == nil {
		return nil, nil
	}
	lines := r.Poll.Options
	if r.Text != "" {
		lines = slices.Concat([]string{r.Text}, lines)
	}
	return map[string]any{"text": strings.Join(lines, "\n")}, nil
}

func (pollPart) take(sent sentParts, m *message) {
	if sent.Poll == nil {
		return
	}
	m.Poll = &poll{pollRules: sent.Poll.pollRules}
	for _, text := range sent.Poll.Options {
		m.Poll.Options = append(m.Poll.Options, pollOption{Text: text})
	}
}

func (pollPart) traits(m *message) conv.Trait {
	if m.Poll == nil {
		return 0
	}
	return conv.IsPoll
}

func (pollPart) admit(tx *timeline.Tx, d *draft, _ membership.Member) error {
	switch {
	case d.PartTraits&conv.IsPoll == 0:
	case d.Streaming:
		return problem.Invalid.Errorf("a poll cannot be streamed")
	case timeline.DecodeJSON[pollPart](tx, d.Content).Poll.isOver(tx):
		return problem.Invalid.Errorf("poll.closes_at must be in the future")
	}
	return nil
}

// isOver goes by the clock too, since the job that closes a poll may be late.
func (p *poll) isOver(tx *timeline.Tx) bool {
	return p.Closed || p.ClosesAt != 0 && p.ClosesAt <= api.TimeOf(tx.Now())
}

func (pollPart) added(s *Service, tx *timeline.Tx, c conv.Conv, m conv.Stored, _ bool) {
	if !m.Is(conv.IsPoll) {
		return
	}
	if at := parseMessage(tx, m).Poll.ClosesAt; at != 0 {
		s.polls.close.StartAt(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: m.Seq}, at.Time())
	}
}

// erase leaves the votes to a job, since deleting a range would miss those of this same commit.
func (pollPart) erase(s *Service, tx *timeline.Tx, c conv.Conv, m *message, _ ending) {
	if m.Poll != nil && m.Poll.Voters > 0 {
		s.polls.purge.Start(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: m.Seq})
	}
	m.Poll = nil
}

// checkPoll refuses a message that has no poll.
func (m *message) checkPoll() error {
	switch {
	case m.Recalled:
		return errRecalled
	case m.Poll == nil:
		return problem.Invalid.Errorf("message %d has no poll", m.Seq)
	}
	return nil
}

func (s *Service) runClosePoll(tx *timeline.Tx, in *messageCommand) (jsontext.Value, error) {
	caller, current, err := in.Open(tx, in.Seq)
	if err != nil {
		return nil, err
	}
	if current.From != in.User && caller.Role < membership.RoleAdmin {
		err = problem.Forbidden.Errorf("only its author or a group admin may close a poll")
	}
	if err := cmp.Or(parseMessage(tx, current).checkPoll(), err); err != nil {
		return nil, err
	}
	return render(tx, s.closePoll(tx, in.Conv, current), in.Conv, in.User), nil
}

func (s *Service) closePoll(tx *timeline.Tx, c conv.Conv, current conv.Stored) conv.Stored {
	if m := parseMessage(tx, current); m.Poll != nil && !m.Poll.Closed {
		m.Poll.Closed = true
		current = replaceMessage(tx, c, m)
		s.tellChanged(tx, c, current)
	}
	return current
}
