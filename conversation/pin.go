package conversation

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const maxPins = 100

// pinPart marks a pinned message. The conversation lists those that are.
type pinPart struct {
	partDefaults
	Pinned bool `json:"pinned,omitzero"`
}

func (pinPart) operations(s *Service) []api.Operation {
	pin := timeline.Define(s.options.DB, "message.pin", (*pinCommand).Plan, s.runPin)
	begin := func(pinned bool) func(context.Context, api.Caller, *messageRequest) (api.Pending, error) {
		return func(ctx context.Context, caller api.Caller, r *messageRequest) (api.Pending, error) {
			target, err := s.writeCommand(ctx, caller, *r, pinned)
			return pin.Bind(&pinCommand{target, pinned}), err
		}
	}
	return []api.Operation{
		api.Ordered("pin.add", "PUT"+oneConv+"/pins/{seq}", begin(true)).Names(api.WritesIn, "conv").Returns(shownMessage{}).Shows(messageReaders...).
			Doc("Pin a message. For a group's admins, or either user of a direct chat."),
		api.Ordered("pin.remove", "DELETE"+oneConv+"/pins/{seq}", begin(false)).Names(api.ReadsIn, "conv").
			Returns(shownMessage{}).Shows(messageReaders...).Doc("Unpin a message."),
		api.Op("pin.list", "GET"+oneConv+"/pins", s.listPins).Names(api.ReadsIn, "conv").
			Returns(api.List[shownMessage]{}).Doc("List the pinned messages, newest first."),
	}
}

func (pinPart) erase(_ *Service, tx *timeline.Tx, c conv.Conv, m *message, _ ending) {
	if m.Pinned {
		setPinned(tx, c, m, false)
	}
}

func (pinPart) eraseConversation(tx *timeline.Tx, c conv.Conv) { tx.Delete(pinsKey(c)) }

// pinsKey names the seqs of the pinned messages, the highest first.
func pinsKey(c conv.Conv) timeline.Key { return c.Owner.Key("pins") }

func pinnedSeqs(s timeline.Source, c conv.Conv) []uint64 {
	pins, _ := timeline.GetJSON[[]uint64](s, pinsKey(c))
	return pins
}

func setPinned(tx *timeline.Tx, c conv.Conv, m *message, pinned bool) {
	m.Pinned = pinned
	pins := slices.DeleteFunc(pinnedSeqs(tx, c), func(seq uint64) bool { return seq == m.Seq })
	if pinned {
		pins = append(pins, m.Seq)
	}
	slices.SortFunc(pins, func(a, b uint64) int { return cmp.Compare(b, a) })
	timeline.PutJSON(tx, pinsKey(c), pins)
}

type pinCommand struct {
	messageCommand
	Pinned bool `json:"pinned"`
}

func (s *Service) runPin(tx *timeline.Tx, in *pinCommand) (jsontext.Value, error) {
	c := in.Conv
	caller, current, err := in.Open(tx, in.Seq)
	if err != nil {
		return nil, err
	}
	m := parseMessage(tx, current)
	switch {
	case !in.Manages(tx, caller):
		return nil, problem.Forbidden.Errorf("only a group admin may pin and unpin")
	case m.Pinned == in.Pinned:
		return render(tx, current, c, in.User), nil
	case in.Pinned && m.Recalled:
		return nil, errRecalled
	case in.Pinned && len(pinnedSeqs(tx, c)) >= maxPins:
		return nil, problem.Invalid.Errorf("a conversation may have at most %d pinned messages", maxPins)
	case in.Pinned:
		if err := in.Permit.mayWrite(tx, in.Actor, caller, tx.Now()); err != nil {
			return nil, err
		}
	}
	setPinned(tx, c, m, in.Pinned)
	current = replaceMessage(tx, c, m)
	s.tellChanged(tx, c, current)
	return render(tx, current, c, in.User), nil
}

func (s *Service) listPins(ctx context.Context, caller api.Caller, r *convListRequest) (api.List[jsontext.Value], error) {
	return readAs(ctx, s, caller, r.Conv, func(v *timeline.View, who membership.Actor) (api.List[jsontext.Value], error) {
		reader, refusal := who.Member(v)
		expired := expiry.Expired(v, who.Conv)
		after := func(last uint64) []uint64 {
			return slices.DeleteFunc(pinnedSeqs(v, who.Conv), func(seq uint64) bool { return last != 0 && seq >= last || expired.Has(seq) })
		}
		page, err := api.Sorted(v, api.CursorsOf[uint64]("pins", r.Conv, caller.User), r.Page, after, func(seq uint64) uint64 { return seq },
			func(seq uint64) (listedMessage, int) {
				return listMessage(v, who, reader, who.Conv.Messages().Event(v, seq))
			})
		return messageList(v, page.Items, page.NextCursor, page.HasMore), cmp.Or(err, refusal)
	})
}
