package conversation

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

type sendRequest struct {
	To   string `json:"to" is:"user"`
	Conv string `json:"conv" is:"as=Conv"`
	api.ClientID
	Text        string           `json:"text" is:"text"`
	Custom      api.Custom       `json:"custom"`
	Attachments []api.Attachment `json:"attachments" is:"max=20"`
	ReplyTo     uint64           `json:"reply_to" doc:"A seq."`
	Mentions    []string         `json:"mentions" is:"user,max=2000" doc:"Members."`
	Thread      uint64           `json:"thread" doc:"The seq of the message in whose thread this replies."`
	Streaming   bool             `json:"streaming" doc:"More text follows with message.append, and there need be none yet."`
}

type sendCommand struct {
	draft
	Digest  timeline.Digest `json:"digest"`
	ReplyTo uint64          `json:"reply_to,omitzero"`
	Thread  uint64          `json:"thread,omitzero"`
	Permit  permit          `json:"permit"`
	mentions
	// AtLimit is the answer if the conversation turns out to be new.
	AtLimit *problem.Error `json:"no_room,omitzero"`
	// Refusal is the answer unless this is a resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

func (s *Service) beginSend(ctx context.Context, caller api.Caller, r *sendRequest) (api.Pending, error) {
	clientID, err := r.Key()
	if err := cmp.Or(err, r.check()); err != nil {
		return nil, err
	}
	c, field, err := r.destination(caller.User)
	if err != nil {
		return nil, err
	}
	in := &sendCommand{
		draft:   draft{actor: actor{c, caller.User}, ClientID: clientID, NamesOthers: len(r.Mentions) > 0, Streaming: r.Streaming},
		ReplyTo: r.ReplyTo, Thread: r.Thread,
	}
	if c.kind != direct {
		in.Permit, err = s.permitWrite(ctx, in.actor)
	} else if in.Permit = permit(s.active.Names().Has(c.name)); !in.Permit {
		in.AtLimit, err = s.checkOpening(ctx, in.actor, field)
		in.Permit = err == nil
	}
	if err != nil {
		return nil, err
	}
	if in.mentions, err = s.readMentions(ctx, in.actor, r.Mentions); err != nil {
		return nil, err
	}
	if in.Content, err = r.encodeContent(); err != nil {
		return nil, err
	}
	in.Digest = timeline.DigestOf(in.Content)
	if caller.Vetting != nil {
		return s.vettedSend(caller, r, in)
	}
	return s.send.Bind(in), nil
}

// vettedSend makes a resend match what the client sent, whatever the hook has made of it.
func (s *Service) vettedSend(caller api.Caller, r *sendRequest, in *sendCommand) (api.Pending, error) {
	original, err := api.AsSent(caller, r).encodeContent()
	in.Digest, in.Refusal = timeline.DigestOf(original), caller.Refusal()
	return s.send.Bind(in), err
}

func (r *sendRequest) check() error {
	text := r.Text
	if r.Streaming && text == "" {
		text = "to come"
	}
	return cmp.Or(api.CheckContent(text, r.Custom, r.Attachments), api.CheckIDs("mentions", r.Mentions, maxMembers))
}

func (r *sendRequest) encodeContent() ([]byte, error) {
	if len(r.Custom)+len(r.Attachments)+len(r.Mentions) == 0 && r.ReplyTo == 0 && !r.Streaming { // as most are
		return append(appendText(append(make([]byte, 0, len(r.Text)+16), `{"text":`...), r.Text), '}'), nil
	}
	return json.Marshal(&content{Text: r.Text, Custom: r.Custom, Attachments: r.Attachments, ReplyTo: r.ReplyTo, Mentions: r.Mentions, Streaming: r.Streaming})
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

func (in *sendCommand) once(c conv) timeline.Once { return c.owner.Once(in.User, in.ClientID) }

func (in *sendCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Conv.owner.Slot(), Weight: 1 + len(in.Content)>>10 + len(in.Mentions), Reads: in.once(in.Conv).Keys()}
}

func (s *Service) runSend(tx *timeline.Tx, in *sendCommand) (jsontext.Value, error) {
	if in.Thread != 0 {
		reply := *in
		var err error
		if reply.Conv, err = in.openThread(tx, in.Thread); err != nil {
			return nil, err
		}
		in = &reply
	}
	sender, err := in.member(tx)
	if err != nil && in.User == backend && in.Conv.kind == direct {
		sender = member{Role: roleBackend} // it may begin the chat
	} else if err != nil {
		return nil, err
	}
	var sent stored
	seq, duplicate, err := in.once(in.Conv).Do(tx, in.Digest, func() (uint64, error) {
		if err := in.check(tx, sender); err != nil {
			return 0, err
		}
		sent = s.sendNew(tx, in)
		return sent.seq, nil
	})
	if !duplicate {
		return sent.json, err
	}
	sender.Cleared, sender.LastHidden = 0, 0 // a resend must not look as if it had failed
	first, err := in.shown(tx, sender, seq)
	return markDuplicate(first.render(tx, in.Conv, in.User)), err
}

func (in *sendCommand) check(tx *timeline.Tx, sender member) error {
	if in.Refusal != nil {
		return in.Refusal
	}
	if err := in.Permit.mayWrite(tx, in.actor, sender, tx.Now()); err != nil {
		return err
	}
	last := in.Conv.messages().Head(tx).Seq
	if last == 0 && in.AtLimit != nil {
		return in.AtLimit
	}
	if in.ReplyTo != 0 && (in.ReplyTo <= sender.Hidden || in.ReplyTo > last) {
		return problem.Invalid.Errorf("reply_to must be the seq of a message in this conversation")
	}
	return cmp.Or(in.mentions.check(tx, in.Conv), in.admitPost(tx))
}

func (s *Service) sendNew(tx *timeline.Tx, in *sendCommand) stored {
	c := in.Conv
	seq := c.messages().Head(tx).Seq + 1
	if in.User != backend {
		in.recordSent(tx, seq)
	}
	in.record(tx, c, seq)
	if c.kind == thread {
		c.addFollowers(tx, append([]string{in.User}, in.heard()...))
	}
	sent := s.publish(tx, &in.draft, wasSent)
	s.addParts(tx, c, sent, false)
	return sent
}

// recordSent notes what a message changes for its sender.
func (in *sendCommand) recordSent(tx *timeline.Tx, seq uint64) {
	c := in.Conv
	sender, _ := c.findMember(tx, in.User)
	sender.Read = seq
	c.putMember(tx, in.User, sender)
	if c.kind == direct {
		in.noteWrote(tx)
	}
}

// noteWrote records that the actor has written in their direct conversation.
func (a actor) noteWrote(tx *timeline.Tx) {
	if pair := a.pair(tx); !pair.Mine.Has(relation.Wrote) {
		pair.Mine |= relation.Wrote
		relation.Put(tx, a.User, a.Conv.peer(a.User), pair)
	}
}

// publish appends a message, with the duty to tell of it.
func (s *Service) publish(tx *timeline.Tx, d *draft, what newsType) stored {
	c, e := d.Conv, d.stamp(tx, s.sweeper.admit(tx, d, tx.Now()))
	s.noteFootprint(tx, d.actor, e.Seq)
	c.delivery().sent(s, tx, c, news{what: what, user: d.User, seq: e.Seq, id: e.ID}, e.Value)
	s.webhooks.created.Emit(tx, c.owner.Slot(), messageRef{c, e.Seq})
	if !d.Streaming {
		s.changed(tx, Sent, c, e.Seq, "")
	}
	tx.After(s.options.Committed)
	if tracer := s.options.Tracer; tracer != nil && what == wasSent {
		id, began := uint64(e.ID), tx.Now()
		tx.After(func() { tracer.Committed(id, began) })
	}
	return e.Value
}

// announce appends a system message.
func (s *Service) announce(tx *timeline.Tx, by actor, note *system) {
	d := &draft{actor: by, Content: timeline.EncodeJSON(tx, content{System: note}), NamesOthers: true, isRetentionNotice: note.RetentionSeconds != nil}
	if !tx.Failed() {
		by.Conv.quiet().put(tx, s.publish(tx, d, wasAnnounced).seq, true)
	}
}

type appMessageRequest struct {
	convRequest
	api.ClientID
	Text   string     `json:"text" is:"text"`
	Custom api.Custom `json:"custom"`
}

func (s *Service) sendFromApp(ctx context.Context, r *appMessageRequest) (jsontext.Value, error) {
	clientID, err := r.Key()
	c, nameErr := parseConv(r.Conv)
	if err := cmp.Or(err, nameErr, api.CheckContent(r.Text, r.Custom, nil)); err != nil {
		return nil, err
	}
	granted, err := s.permitWrite(ctx, actor{c, backend})
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(content{Text: r.Text, Custom: r.Custom, System: &system{Type: fromApp}})
	if err != nil {
		return nil, err
	}
	return s.send.Do(ctx, &sendCommand{
		draft: draft{actor: actor{c, backend}, ClientID: clientID, Content: encoded, NamesOthers: true}, Digest: timeline.DigestOf(encoded), Permit: granted,
	})
}
