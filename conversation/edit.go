package conversation

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// This file changes the content of messages that exist. A command that changes nothing makes no event, so
// each is safe to resend.

var (
	errRecalled  = problem.Conflict.Errorf("the message has been recalled")
	errStreaming = problem.Conflict.Errorf("the message is still being streamed")
)

type messageRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
	Seq  uint64 `json:"seq" is:"required,min=1"`
}

type messageCommand struct {
	membership.Actor
	Seq    uint64 `json:"seq"`
	Permit permit `json:"permit,omitzero"`
}

func (s *Service) messageCommand(ctx context.Context, caller api.Caller, r messageRequest) (messageCommand, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	return messageCommand{Actor: who, Seq: r.Seq}, err
}

// writeCommand is messageCommand with a permit, if the command adds something. Taking back needs none.
func (s *Service) writeCommand(ctx context.Context, caller api.Caller, r messageRequest, adds bool) (messageCommand, error) {
	in, err := s.messageCommand(ctx, caller, r)
	if err == nil && adds {
		in.Permit, err = s.permitWrite(ctx, caller, in.Actor)
	}
	return in, err
}

// unseen returns a message whoever is shown it, unless it is gone.
func unseen(s timeline.Source, c conv.Conv, seq uint64) conv.Stored {
	if !membership.Exists(s, c) || isGone(s, c, seq) {
		return conv.Stored{}
	}
	return conv.StoredOf(c.Messages().Event(s, seq))
}

type editFields struct {
	Text        api.Optional[string]           `json:"text,omitzero" is:"text"`
	Custom      api.Optional[api.Custom]       `json:"custom,omitzero"`
	Attachments api.Optional[[]api.Attachment] `json:"attachments,omitzero" is:"max=20"`
}

type editRequest struct {
	messageRequest
	editFields
	Mentions api.Optional[[]string] `json:"mentions,omitzero" is:"user,max=2000"`
}

type editCommand struct {
	messageCommand
	editFields
	NewMentions *mentions `json:"new_mentions,omitzero"`
}

func (s *Service) beginEdit(ctx context.Context, caller api.Caller, r *editRequest) (api.Pending, error) {
	target, err := s.writeCommand(ctx, caller, r.messageRequest, true)
	in := &editCommand{messageCommand: target, editFields: r.editFields}
	if err == nil && r.Mentions.Set {
		in.NewMentions = new(mentions)
		*in.NewMentions, err = s.readMentions(ctx, target.Actor, r.Mentions.Value)
	}
	return s.edit.Bind(in), err
}

func (s *Service) runEdit(tx *timeline.Tx, in *editCommand) (jsontext.Value, error) {
	c := in.Conv
	caller, current, err := in.Open(tx, in.Seq)
	if err != nil {
		return nil, err
	}
	m := parseMessage(tx, current)
	switch {
	case m.From != in.User || m.System != nil:
		return nil, problem.Forbidden.Errorf("only its author may edit a message")
	case m.Recalled:
		return nil, errRecalled
	case m.Streaming:
		return nil, errStreaming
	}
	before, told := timeline.EncodeJSON(tx, m.content), deliveryOf(c).missedByChanges(tx, c, in.Seq)
	carried, media := m.links(), m.media()
	completes := m.Interrupted && in.Text.Set
	if err := in.apply(tx, m); err != nil {
		return nil, err
	}
	if !completes && bytes.Equal(before, timeline.EncodeJSON(tx, m.content)) {
		return render(tx, current, c, in.User), nil
	}
	if m.Poll == nil { // which is content enough
		err = api.CheckContent(m.Text, m.Custom, m.Attachments)
	}
	if err := cmp.Or(in.Permit.mayWrite(tx, in.Actor, caller, tx.Now()), err); err != nil {
		return nil, err
	}
	m.EditedAt, m.Interrupted = api.TimeOf(tx.Now()), m.Interrupted && !completes
	m.Fit(m.Text)
	current = replaceMessage(tx, c, m)
	s.previews.Review(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: m.Seq}, current.JSON)
	dropEndedChunks(tx, c, m.Seq)
	indexMedia(tx, c, m.Seq, media, false)
	indexMedia(tx, c, m.Seq, m.media(), true)
	s.options.Files.Carry(tx, m.carrier(), carried, m.links())
	s.tellChanged(tx, c, current)
	s.tell(tx, c, conv.Distinct(slices.Concat(told, deliveryOf(c).missedByChanges(tx, c, in.Seq))), conv.News{What: conv.WasChanged, Seq: in.Seq}, nil)
	s.changed(tx, Rewritten, c, in.Seq)
	return render(tx, current, c, in.User), nil
}

func (in *editCommand) apply(tx *timeline.Tx, m *message) error {
	in.Text.Apply(&m.Text)
	in.Custom.Apply(&m.Custom)
	in.Attachments.Apply(&m.Attachments)
	if in.NewMentions == nil || slices.Equal(in.NewMentions.Mentions, m.Mentions) {
		return nil
	}
	forgetMentions(tx, in.Conv, m)
	m.Mentions = in.NewMentions.Mentions
	if err := in.NewMentions.check(tx, in.Conv); err != nil {
		return err
	}
	in.NewMentions.record(tx, in.Conv, m.Seq)
	return nil
}

func (s *Service) beginRecall(ctx context.Context, caller api.Caller, r *messageRequest) (api.Pending, error) {
	target, err := s.messageCommand(ctx, caller, *r)
	return s.recall.Bind(&target), err
}

func (s *Service) recallAsBackend(ctx context.Context, r *messageRequest) (jsontext.Value, error) {
	target, err := s.messageCommand(ctx, api.Caller{Admin: true}, *r)
	if err != nil {
		return nil, err
	}
	return s.recall.Do(ctx, &target)
}

// runRecall lets an author take a message back even where they are no longer shown it.
func (s *Service) runRecall(tx *timeline.Tx, in *messageCommand) (jsontext.Value, error) {
	caller, current, refusal := in.Open(tx, in.Seq)
	if refusal != nil {
		current = unseen(tx, in.Conv, in.Seq)
		if in.User == conv.Backend || current.From != in.User {
			return nil, refusal
		}
	}
	m := parseMessage(tx, current)
	switch {
	case m.System != nil && (m.isAnnouncement() || caller.Role != membership.RoleBackend):
		return nil, cmp.Or(refusal, problem.Forbidden.Errorf("a system message cannot be recalled"))
	case m.From != in.User && caller.Role < membership.RoleAdmin:
		return nil, problem.Forbidden.Errorf("only its author or a group admin may recall a message")
	case !m.Recalled:
		current = s.recallMessage(tx, in.Conv, m)
	}
	if refusal != nil {
		m.Thread = nil
		return timeline.EncodeJSON(tx, m), nil
	}
	return current.JSON, nil
}

// recallMessage leaves a message with nothing but its seq, its author and its thread.
func (s *Service) recallMessage(tx *timeline.Tx, c conv.Conv, m *message) conv.Stored {
	told := deliveryOf(c).missedByChanges(tx, c, m.Seq)
	s.endMessage(tx, c, m, byRecall)
	m.content, m.Unknown, m.Recalled = content{System: m.System}, nil, true
	erased := replaceMessage(tx, c, m)
	s.options.DB.Retract(tx, c.Owner)
	deliveryOf(c).changed(s, tx, c, conv.WasRecalled, erased)
	s.tell(tx, c, told, conv.News{What: conv.WasChanged, Seq: m.Seq}, nil)
	s.webhooks.updated.Emit(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: m.Seq})
	return erased
}
