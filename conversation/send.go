package conversation

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/relation"
	"github.com/imserver/imserver/internal/timeline"
)

type sendRequest struct {
	To   string `json:"to"`
	Conv string `json:"conv"`
	api.ClientID
	Text        string           `json:"text"`
	Custom      api.Custom       `json:"custom"`
	Attachments []api.Attachment `json:"attachments"`
	ReplyTo     uint64           `json:"reply_to"`
	Mentions    []string         `json:"mentions"`
}

type sendCommand struct {
	draft
	Digest   timeline.Digest `json:"digest"`
	ReplyTo  uint64          `json:"reply_to,omitzero"`
	Mentions []string        `json:"mentions,omitempty"`
	// NoRoom is the answer if the conversation turns out to be new.
	NoRoom *problem.Error `json:"no_room,omitzero"`

	wasIdle bool // a direct conversation that this node has not written to lately
}

func (s *Service) beginSend(ctx context.Context, caller api.Caller, r *sendRequest) (api.Pending, error) {
	clientID, err := r.Key()
	if err = cmp.Or(err, api.CheckContent(r.Text, r.Custom, r.Attachments), api.CheckIDs("mentions", r.Mentions, maxMembers)); err != nil {
		return nil, err
	}
	in := &sendCommand{draft: draft{ClientID: clientID, NamesOthers: len(r.Mentions) > 0}, ReplyTo: r.ReplyTo, Mentions: r.Mentions}
	c, field, err := r.destination(caller.User)
	if err != nil {
		return nil, err
	}
	if in.actor = (actor{c, caller.User}); !c.isGroup() && !s.active.Has(c.name) {
		in.wasIdle = true
		if in.NoRoom, err = s.checkOpening(ctx, in.actor, field); err != nil {
			return nil, err
		}
	}
	in.Content, err = r.encodeContent()
	in.Digest = timeline.DigestOf(in.Content)
	return s.send.Later(in), err
}

func (r *sendRequest) encodeContent() ([]byte, error) {
	if len(r.Custom)+len(r.Attachments)+len(r.Mentions) == 0 && r.ReplyTo == 0 { // as most are
		return append(appendText(append(make([]byte, 0, len(r.Text)+16), `{"text":`...), r.Text), '}'), nil
	}
	return json.Marshal(&content{Text: r.Text, Custom: r.Custom, Attachments: r.Attachments, ReplyTo: r.ReplyTo, Mentions: r.Mentions})
}

// destination returns the conversation, and the field that names it.
func (r *sendRequest) destination(sender string) (c conv, field string, err error) {
	switch {
	case (r.To == "") == (r.Conv == ""):
		return conv{}, "", problem.Invalid.Errorf("exactly one of to and conv is required")
	case r.To == "":
		c, err = parseOwn(sender, r.Conv)
		return c, "conv", err
	}
	return directConv(sender, r.To), "to", nil
}

func (in *sendCommand) once() timeline.Once { return in.Conv.owner.Once(in.User, in.ClientID) }

func (s *Service) planSend(in *sendCommand) timeline.Plan {
	c := in.Conv
	weight := 1 + len(in.Content)>>10 + len(in.Mentions)
	if s.options.Engine.Nearby() && !in.wasIdle { // the other rows are probably cached, and cost more to list than to miss
		return timeline.Plan{Slot: c.owner.Slot(), Weight: weight, Needs: in.once().Needs()}
	}
	plan := in.planWith(in.once().Needs()...)
	plan.Weight, plan.Then = weight, in.needsIfResent
	for _, user := range in.Mentions {
		plan.Needs = append(plan.Needs, c.memberKey(user))
	}
	if s.options.Engine.Nearby() { // the message lands in the same commit
		plan.Needs = needsToLand(needsToLand(plan.Needs, c.a, c.name), c.b, c.name)
	}
	return plan
}

// needsIfResent keeps the flood of resends after a failure from reading its messages one by one.
func (in *sendCommand) needsIfResent(s timeline.Source, keys []timeline.Key) []timeline.Key {
	if earlier, _ := in.once().Made(s, in.Digest); earlier != 0 { // runSend reports a conflict
		return append(keys, in.Conv.messages().EventKey(earlier))
	}
	return keys
}

func (s *Service) runSend(tx *timeline.Tx, in *sendCommand) (jsontext.Value, error) {
	c, once := in.Conv, in.once()
	sender, err := c.member(tx, in.User)
	if err != nil {
		return nil, err
	}
	if earlier, err := once.Made(tx, in.Digest); err != nil {
		return nil, err
	} else if earlier != 0 {
		first, err := c.visibleTo(tx, sender, earlier)
		return markDuplicate(first.render(tx, c, in.User)), err
	}
	if err := in.check(tx, sender); err != nil {
		return nil, err
	}

	sent := s.publish(tx, &in.draft, wasSent)
	once.Remember(tx, in.Digest, sent.seq)
	sender.Read = sent.seq
	c.putMember(tx, in.User, sender)
	for _, user := range in.Mentions {
		named, _ := c.findMember(tx, user)
		named.LastMention = sent.seq
		c.putMember(tx, user, named)
		c.mentionsOf(user).put(tx, sent.seq, true)
	}
	if !c.isGroup() {
		if pair := in.pair(tx); !pair.Mine.Has(relation.Wrote) {
			pair.Mine |= relation.Wrote
			relation.Put(tx, in.User, c.peer(in.User), pair)
		}
	}
	return sent.json, nil
}

func (in *sendCommand) check(tx *timeline.Tx, sender member) error {
	if err := in.checkUnblocked(tx); err != nil {
		return err
	}
	if in.ReplyTo == 0 && in.NoRoom == nil && len(in.Mentions) == 0 {
		return nil
	}
	last := in.Conv.messages().Head(tx).Seq
	if last == 0 && in.NoRoom != nil {
		return in.NoRoom
	}
	if in.ReplyTo != 0 && (in.ReplyTo <= sender.Hidden || in.ReplyTo > last) {
		return problem.Invalid.Errorf("reply_to must be the seq of a message in this conversation")
	}
	var sets []timeline.Key
	for _, user := range in.Mentions {
		if _, found := in.Conv.findMember(tx, user); !found {
			return problem.Invalid.Errorf("mentions names %s, who is not a member", api.Quote(user))
		}
		sets = append(sets, in.Conv.mentionsOf(user).key(last+1))
	}
	tx.Prefetch(sets...)
	return nil
}

// publish appends a message, with the duty to tell every member of it.
func (s *Service) publish(tx *timeline.Tx, d *draft, what happening) stored {
	e, sent := d.stamp(tx)
	s.tell(tx, d.Conv, d.Conv.roster(tx), news{what: what, user: d.User, seq: e.Seq, id: e.ID}, sent.json)
	s.createdWebhook.Emit(tx, d.Conv.owner.Slot(), messageRef{d.Conv, e.Seq})
	tx.After(s.options.Committed)
	return sent
}

// announce appends a system message.
func (s *Service) announce(tx *timeline.Tx, by actor, event string, users ...string) {
	text := timeline.EncodeJSON(tx, content{System: &system{event, users}})
	if tx.Failed() {
		return
	}
	by.Conv.quiet().put(tx, s.publish(tx, &draft{actor: by, Content: text, NamesOthers: true}, wasAnnounced).seq, true)
}
