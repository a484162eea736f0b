package conversation

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

type sendRequest struct {
	To   string `json:"to,omitzero" is:"user"`
	Conv string `json:"conv" is:"as=Conv"`
	api.ClientID
	Text        string           `json:"text,omitzero" is:"text"`
	Custom      api.Custom       `json:"custom,omitzero"`
	Attachments []api.Attachment `json:"attachments,omitempty" is:"max=20"`
	ReplyTo     uint64           `json:"reply_to,omitzero" doc:"A seq."`
	Mentions    []string         `json:"mentions,omitempty" is:"user,max=2000" doc:"Members."`
	Thread      uint64           `json:"thread,omitzero" doc:"The seq of the message in whose thread this replies."`
	Streaming   bool             `json:"streaming,omitzero" doc:"More text follows with message.append, and there need be none yet."`
	sentParts
}

// send lets a part find the sendRequest within another request.
func (r *sendRequest) send() *sendRequest { return r }

type sendCommand struct {
	draft
	Digest  timeline.Digest `json:"digest"`
	ReplyTo uint64          `json:"reply_to,omitzero"`
	Thread  uint64          `json:"thread,omitzero"`
	Permit  permit          `json:"permit"`
	// Unattended is for a message that its author has not just typed. It leaves their draft, and what they have not read.
	Unattended bool `json:"unattended,omitzero"`
	mentions
	// AtLimit is the answer if the conversation turns out to be new.
	AtLimit *problem.Error `json:"no_room,omitzero"`
	// Refusal is the answer unless this is a resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
	// cold is for a direct chat that has not been written to lately, whose rows are likely in no cache.
	cold bool
}

func (s *Service) beginSend(ctx context.Context, caller api.Caller, r *sendRequest) (api.Pending, error) {
	c, field, err := r.destination(caller.User)
	if err != nil {
		return nil, err
	}
	in := &sendCommand{
		draft:   draft{Actor: membership.Actor{Conv: c, User: caller.User}, ClientID: r.IdempotencyKey(), NamesOthers: len(r.Mentions) > 0, Streaming: r.Streaming},
		ReplyTo: r.ReplyTo, Thread: r.Thread, Unattended: caller.Scheduled,
	}
	if c.Kind != conv.Direct {
		if err = s.checkSendersTeam(ctx, in.Actor); err == nil {
			in.Permit, err = s.permitWrite(ctx, caller, in.Actor)
		}
	} else if in.Permit = granted; !s.active.Names().Has(c.Name) {
		in.cold = true
		err = s.checkOpening(ctx, caller, in, field)
	}
	if err != nil {
		return nil, err
	}
	if in.mentions, err = s.readMentions(ctx, in.Actor, r.Mentions); err != nil {
		return nil, err
	}
	if in.Content, in.PartTraits, err = r.encodeContent(); err != nil {
		return nil, err
	}
	in.Digest = timeline.DigestOf(in.Content)
	if caller.Vetting != nil { // a resend must match what the client sent, whatever the hook has made of it
		var original []byte
		original, _, err = api.AsSent(caller, r).encodeContent()
		in.Digest, in.Refusal = timeline.DigestOf(original), caller.Refusal()
	}
	if err == nil && in.Refusal == nil && in.AtLimit == nil && in.Permit != closed {
		in.Refusal, err = s.countStranger(ctx, caller, in.Actor, in.ClientID)
	}
	return s.send.Bind(in), err
}

// checkOpening gives a direct message its permit and any refusal for a new chat, in one read.
func (s *Service) checkOpening(ctx context.Context, caller api.Caller, in *sendCommand, field string) (err error) {
	if err := api.CheckID(field, in.Conv.Peer(in.User)); err != nil {
		return err
	}
	active := s.active.Names()
	in.AtLimit, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*problem.Error, error) {
		return chatlist.CheckOpening(v, in.Actor, func() bool {
			in.Permit = s.permitDirect(v, caller, in.Actor, active)
			return in.Permit == asRequest
		})
	})
	return err
}

// encodeContent returns the JSON of the message's content and parts, and the traits of those parts.
func (r *sendRequest) encodeContent() ([]byte, conv.Trait, error) {
	if len(r.Custom)+len(r.Attachments)+len(r.Mentions) == 0 && r.ReplyTo == 0 && !r.Streaming && r.sentParts == (sentParts{}) { // as most are
		return append(appendText(append(make([]byte, 0, len(r.Text)+16), `{"text":`...), r.Text), '}'), 0, nil
	}
	m := &message{content: content{Text: r.Text, Custom: r.Custom, Attachments: r.Attachments, ReplyTo: r.ReplyTo, Mentions: r.Mentions, Streaming: r.Streaming}}
	for _, part := range allParts {
		part.take(r.sentParts, m)
	}
	encoded, err := json.Marshal(&struct {
		content
		parts
	}{m.content, m.parts})
	return encoded, m.partTraits(), err
}

// destination returns the conversation, and the field that names it.
func (r *sendRequest) destination(sender string) (c conv.Conv, field string, err error) {
	if r.To == "" {
		c, err = membership.ParseOwn(sender, r.Conv)
		return c, "conv", err
	}
	return conv.Between(sender, r.To), "to", nil
}

func (d *draft) once() timeline.Once { return d.Conv.Owner.Once(d.User, d.ClientID) }

func (in *sendCommand) plan() timeline.Plan {
	plan := timeline.Plan{Slot: in.Conv.Owner.Slot(), Weight: 1 + len(in.Content)>>10 + len(in.Mentions), Reads: in.once().Keys()}
	if in.cold {
		plan.Reads = in.appendDirectReads(plan.Reads)
	}
	return plan
}

// appendDirectReads appends the rows that a direct message reads. In one pass for a whole commit, each costs far less
// than by itself. For a chat in use they are cached, and to name them would only cost time.
func (in *sendCommand) appendDirectReads(keys []timeline.Key) []timeline.Key {
	c := in.Conv
	keys = append(keys, c.Messages().HeadKey(), c.SettingsKey(), relation.KeyIn(c.Owner), membership.Key(c, in.User))
	for _, user := range []string{c.A, c.B} {
		keys = append(chatlist.UpdateReads(keys, user, c.Name), imsync.HeadKey(user))
	}
	return keys
}

func (s *Service) runSend(tx *timeline.Tx, in *sendCommand) (jsontext.Value, error) {
	if in.Thread != 0 {
		reply := *in
		var err error
		if reply.Conv, err = openThread(tx, in.Actor, in.Thread); err != nil {
			return nil, err
		}
		in = &reply
	}
	sender, err := in.Member(tx)
	if err != nil && in.User == conv.Backend && in.Conv.Kind == conv.Direct {
		sender = membership.Member{Role: membership.RoleBackend} // it may begin the chat
	} else if err != nil {
		return nil, err
	}
	var sent conv.Stored
	seq, duplicate, err := in.once().Do(tx, in.Digest, func() (uint64, error) {
		if err := in.check(tx, sender); err != nil {
			return 0, err
		}
		sent = s.sendNew(tx, in)
		return sent.Seq, nil
	})
	if !duplicate {
		return sent.JSON, err
	}
	sender.Cleared, sender.LastHidden = 0, 0 // a resend must not look as if it had failed
	first, err := in.Shown(tx, sender, seq)
	return markDuplicate(render(tx, first, in.Conv, in.User)), err
}

func (in *sendCommand) check(tx *timeline.Tx, sender membership.Member) error {
	if in.Refusal != nil {
		return in.Refusal
	}
	if err := cmp.Or(in.Permit.maySend(tx, in.Actor, sender, tx.Now()), in.Permit.fitsRequest(tx, in.Actor, sender)); err != nil {
		return err
	}
	last := in.Conv.Messages().Head(tx).Seq
	if last == 0 && in.AtLimit != nil {
		return in.AtLimit
	}
	if in.ReplyTo != 0 && (in.ReplyTo <= sender.Hidden || in.ReplyTo > last) {
		return problem.Invalid.Errorf("reply_to must be the seq of a message in this conversation")
	}
	if err := in.mentions.check(tx, in.Conv); err != nil {
		return err
	}
	if err := admitParts(tx, &in.draft, sender); err != nil {
		return err
	}
	return in.AdmitPost(tx)
}

func (s *Service) sendNew(tx *timeline.Tx, in *sendCommand) conv.Stored {
	c := in.Conv
	seq := c.Messages().Head(tx).Seq + 1
	passed := true
	if in.User != conv.Backend {
		sender, _ := membership.Find(tx, c, in.User)
		passed = passOwn(tx, in, &sender, seq)
		s.noteRequest(tx, in.Actor, in.Permit, &sender)
		if sender.Draft == "" || in.Unattended {
			membership.Put(tx, c, in.User, sender)
		} else {
			sender.Draft = ""
			s.putPreferences(tx, in.Actor, sender)
		}
	}
	in.record(tx, c, seq)
	membership.StoreOf(c).NoteWriter(tx, in.Actor, in.heard())
	sent := s.publish(tx, &in.draft, conv.WasSent)
	s.addParts(tx, c, sent, false)
	if !passed && (c.Kind == conv.Direct || c.Kind == conv.Group) { // whose entry takes its user's own message for a read mark
		sender, _ := membership.Find(tx, c, in.User)
		s.tell(tx, c, []string{in.User}, countsNews(tx, in.Actor, sender), nil)
	}
	return sent
}

// publish appends a message, with the duty to tell of it.
func (s *Service) publish(tx *timeline.Tx, d *draft, what conv.NewsType) conv.Stored {
	c := d.Conv
	retentionSeconds := s.sweeper.Admit(tx, c, tx.Now(), d.isRetentionNotice)
	e := d.stamp(tx, c.Messages().Next(tx), api.TimeOf(tx.Now()), retentionSeconds)
	s.noteFootprint(tx, d.Actor, e.Seq)
	deliveryOf(c).sent(s, tx, c, conv.News{What: what, User: d.User, Seq: e.Seq, ID: e.ID}, e.Value)
	s.webhooks.created.Emit(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: e.Seq})
	if !d.Streaming {
		s.changed(tx, Sent, c, e.Seq)
	}
	tx.After(s.options.Committed)
	if tracer := s.options.Tracer; tracer != nil && what == conv.WasSent {
		id, began := uint64(e.ID), tx.Now()
		tx.After(func() { tracer.Committed(id, began) })
	}
	return e.Value
}

// announce appends a system message.
func (s *Service) announce(tx *timeline.Tx, by membership.Actor, note *system) {
	d := &draft{Actor: by, Content: timeline.EncodeJSON(tx, content{System: note}), NamesOthers: true, isRetentionNotice: note.RetentionSeconds != nil}
	if !tx.Failed() {
		by.Conv.NeverUnread().Put(tx, s.publish(tx, d, conv.WasAnnounced).Seq, true)
	}
}

type appMessageRequest struct {
	convRequest
	api.ClientID
	Text   string     `json:"text" is:"text"`
	Custom api.Custom `json:"custom"`
}

func (s *Service) sendFromApp(ctx context.Context, r *appMessageRequest) (jsontext.Value, error) {
	c, err := conv.Parse(r.Conv)
	if err := cmp.Or(err, api.CheckContent(r.Text, r.Custom, nil)); err != nil {
		return nil, err
	}
	p, err := s.permitWrite(ctx, api.Caller{Admin: true}, membership.Actor{Conv: c, User: conv.Backend})
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(content{Text: r.Text, Custom: r.Custom, System: &system{Type: fromApp}})
	if err != nil {
		return nil, err
	}
	return s.send.Do(ctx, &sendCommand{
		draft: draft{Actor: membership.Actor{Conv: c, User: conv.Backend}, ClientID: r.IdempotencyKey(), Content: encoded, NamesOthers: true}, Digest: timeline.DigestOf(encoded), Permit: p,
	})
}

func (sendRequest) Schema() api.Schema {
	return api.Schema{OneOf: []string{"to", "conv"}, AnyOf: []string{"text", "custom", "attachments", "streaming", "poll"}}
}
