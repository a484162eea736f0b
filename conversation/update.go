package conversation

import (
	"bytes"
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// ownEdit changes what only its caller sees.
type ownEdit struct {
	Muted        api.Optional[bool]     `json:"muted,omitzero"`
	Pinned       api.Optional[bool]     `json:"pinned,omitzero"`
	Archived     api.Optional[bool]     `json:"archived,omitzero"`
	Notify       api.Optional[string]   `json:"notify,omitzero" is:"enum=all|mentions|none" doc:"Which messages are pushed. Null brings back the default: mentions in a channel, and otherwise all."`
	SnoozedUntil api.Optional[api.Time] `json:"snoozed_until,omitzero" doc:"Mutes it until then. Null, or a time that has passed, ends that."`
	// Draft is not tagged as a text, since no filter may judge or report what nobody else is to read.
	Draft      api.Optional[string] `json:"draft,omitzero" is:"max=32768" doc:"A text that only the caller's own devices see. Sending clears it."`
	ClearedSeq *uint64              `json:"cleared_seq,omitzero" doc:"Hides all up to this seq from the caller. It never moves back."`
	Accepted   *bool                `json:"accepted,omitzero" doc:"True accepts a message request. False clears it away, and the sender is not told."`
}

// detailsEdit changes a group or a channel for everyone.
type detailsEdit struct {
	Name     api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar   api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom   api.Optional[api.Custom] `json:"custom,omitzero"`
	Settings *settingsEdit            `json:"settings,omitzero"`
}

func (e *detailsEdit) isSet() bool {
	return e.Name.Set || e.Avatar.Set || e.Custom.Set || e.Settings != nil
}

func (e *detailsEdit) needsGroup() bool {
	return e.Name.Set || e.Avatar.Set || e.Custom.Set || e.Settings.needsGroup()
}

type updateRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
	ownEdit
	detailsEdit
}

type updateCommand struct {
	membership.Actor
	ownEdit
	detailsEdit
	Permit permit `json:"permit,omitzero"`
	// AtLimit is the answer if the settings would be the first thing stored of the conversation.
	AtLimit *problem.Error `json:"no_room,omitzero"`
	// Refusal is the answer if a direct chat's settings would change.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

// plan is urgent for a change that quiets a conversation, for the caller or for everyone.
func (in *updateCommand) plan() timeline.Plan {
	quiets := in.Muted.Value || in.SnoozedUntil.Value != 0 || in.Notify.Set || in.Archived.Value || in.ClearedSeq != nil
	if in.isSet() {
		quiets = in.Settings.restricts()
	}
	return timeline.Plan{Slot: in.Conv.Owner.Slot(), Urgent: quiets}
}

func (s *Service) beginUpdate(ctx context.Context, caller api.Caller, r *updateRequest) (api.Pending, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	switch {
	case err != nil:
		return nil, err
	case r.needsGroup() && !who.Conv.IsJoined():
		return nil, problem.Invalid.Errorf("only a group or a channel has a name, avatar, custom or settings other than retention_seconds")
	case r.Accepted != nil && who.Conv.Kind != conv.Direct:
		return nil, problem.Invalid.Errorf("only a direct chat can be a message request")
	case r.isSet() && who.Conv.Kind == conv.Thread:
		return nil, problem.Invalid.Errorf("a thread has its parent's settings")
	case who.Conv.Kind == conv.Thread && (r.Pinned.Set || r.Archived.Set):
		return nil, problem.Invalid.Errorf("a thread cannot be pinned or archived")
	}
	in, affected := &updateCommand{Actor: who, ownEdit: r.ownEdit, detailsEdit: r.detailsEdit}, []string{who.User}
	if r.isSet() && who.Conv.Kind == conv.Direct {
		if in.Permit, err = s.permitWrite(ctx, caller, who); err == nil && in.Permit == granted {
			in.Refusal, err = s.countStranger(ctx, caller, who, "")
		}
		if err != nil {
			return nil, err
		}
		affected = append(affected, who.Conv.Peer(who.User))
	}
	in.AtLimit, err = s.lists.CheckLimit(ctx, conv.Direct, affected...)
	return s.thenView(who, s.update.Bind(in)), err
}

func (s *Service) runUpdate(tx *timeline.Tx, in *updateCommand) (api.Empty, error) {
	c := in.Conv
	if in.Accepted != nil {
		s.answerRequest(tx, in.Actor, *in.Accepted)
	}
	before, err := in.Member(tx)
	if err != nil {
		return api.Empty{}, err
	}
	if in.isSet() && !in.Manages(tx, before) {
		return api.Empty{}, problem.Forbidden.Errorf("only a group admin may change its name, avatar, custom or settings")
	}
	after, last := before, c.Messages().Head(tx).Seq
	in.applyTo(&after, tx.Now())
	if after != before {
		if in.AtLimit != nil && before == (membership.Member{}) && last == 0 {
			return api.Empty{}, in.AtLimit
		}
		s.putPreferences(tx, in.Actor, after)
	}
	if in.ClearedSeq != nil && min(*in.ClearedSeq, last) > after.Cleared {
		after.Cleared = min(*in.ClearedSeq, last)
		s.conceal(tx, in.Actor, after, conv.News{What: conv.WasCleared, Seq: after.Cleared})
	}
	if in.isSet() && c.Kind == conv.Direct {
		return api.Empty{}, s.editDirect(tx, in, before)
	}
	if in.isSet() {
		s.editDetails(tx, in.Actor, &in.detailsEdit)
	}
	return api.Empty{}, nil
}

// editDirect changes a direct chat's retention, which may begin the chat.
func (s *Service) editDirect(tx *timeline.Tx, in *updateCommand, caller membership.Member) error {
	c := in.Conv
	if err := in.Permit.mayWrite(tx, in.Actor, caller, tx.Now()); err != nil {
		return err
	}
	before := c.Settings(tx)
	c.ChangeSettings(tx, in.Settings.applyTo)
	if c.Settings(tx) == before {
		return nil
	}
	if in.Refusal != nil {
		return in.Refusal
	}
	if in.AtLimit != nil && !membership.Exists(tx, c) {
		return in.AtLimit
	}
	s.announceRetention(tx, in.Actor)
	s.tell(tx, c, membership.Roster(tx, c), conv.News{What: conv.WasUpdated}, nil)
	return nil
}

func (s *Service) announceRetention(tx *timeline.Tx, by membership.Actor) {
	c, side := by.Conv, conv.FirstSide
	if m, _ := membership.Find(tx, c, by.User); m.Role == membership.RoleAdmin || c.Kind == conv.Direct && by.User == c.B {
		side = conv.SecondSide
	}
	c.ChangeSettings(tx, func(set *conv.Settings) { set.RetentionBy = side })
	tx.Fail(expiry.CheckRetention(tx, c))
	set := c.Settings(tx)
	s.announce(tx, by, &system{Type: "retention", RetentionSeconds: &set.RetentionSeconds})
}

// editDetails tells a group's members. Of a channel's it tells only the admins, since it may have a million.
func (s *Service) editDetails(tx *timeline.Tx, by membership.Actor, e *detailsEdit) {
	c := by.Conv
	d, rules := c.Details(tx), c.Settings(tx)
	oldName := d.Name
	e.Name.Apply(&d.Name)
	e.Avatar.Apply(&d.Avatar)
	e.Custom.Apply(&d.Custom)
	c.ChangeSettings(tx, e.Settings.applyTo)
	if bytes.Equal(timeline.EncodeJSON(tx, d), tx.Get(c.DetailsKey())) && c.Settings(tx) == rules {
		return
	}
	s.putDetails(tx, c, d, files.Carrier{By: by.User})
	if rules.Invite == conv.Members {
		membership.EndInvites(tx, c)
	}
	if c.Settings(tx).RetentionSeconds != rules.RetentionSeconds {
		s.announceRetention(tx, by)
	}
	if d.Name != oldName {
		s.announce(tx, by, &system{Type: "renamed"})
	}
	s.tell(tx, c, membership.Roster(tx, c), conv.News{What: conv.WasUpdated}, nil)
}

// settingsEdit changes settings field by field. Null brings back the default.
type settingsEdit struct {
	Join            api.Optional[string] `json:"join,omitzero" is:"enum=invite|open|request" doc:"With open anyone may add themself, and with request ask to be."`
	Invite          api.Optional[string] `json:"invite,omitzero" is:"enum=admins|members" doc:"Who may add members and make invitations."`
	Post            api.Optional[string] `json:"post,omitzero" is:"enum=members|admins|nobody" doc:"Who may send. Anyone may react."`
	History         api.Optional[string] `json:"history,omitzero" is:"enum=joined|all" doc:"What those who join from now on may read."`
	MentionAll      api.Optional[string] `json:"mention_all,omitzero" is:"enum=admins|members" doc:"Who may mention everyone."`
	SlowModeSeconds api.Optional[uint64] `json:"slow_mode_seconds,omitzero" is:"max=86400" doc:"How long a plain member waits between messages."`
	Listed          api.Optional[bool]   `json:"listed,omitzero" doc:"Whether conversation.search finds it."`

	RetentionSeconds api.Optional[uint64] `json:"retention_seconds,omitzero" is:"max=315360000" doc:"How long the messages sent from now on last, or 0. It is a direct chat's only setting."`
}

func (e *settingsEdit) needsGroup() bool {
	return e != nil && (e.Join.Set || e.Invite.Set || e.Post.Set || e.History.Set || e.SlowModeSeconds.Set || e.Listed.Set || e.MentionAll.Set)
}

func (e *settingsEdit) restricts() bool {
	return e != nil && (e.Post.Value == conv.Admins || e.Post.Value == conv.Nobody || e.SlowModeSeconds.Value > 0 ||
		e.Join.Set && e.Join.Value != conv.Open || e.Invite.Set && e.Invite.Value != conv.Members || e.MentionAll.Set && e.MentionAll.Value != conv.Members)
}

func (e *settingsEdit) applyTo(set *conv.Settings) {
	if e == nil {
		return
	}
	e.Join.Apply(&set.Join)
	e.Invite.Apply(&set.Invite)
	e.Post.Apply(&set.Post)
	e.History.Apply(&set.History)
	e.SlowModeSeconds.Apply(&set.SlowModeSeconds)
	e.MentionAll.Apply(&set.MentionAll)
	e.Listed.Apply(&set.Listed)
	e.RetentionSeconds.Apply(&set.RetentionSeconds)
	set.HistoryWasOpen = set.HistoryWasOpen || set.History == conv.AllHistory
}
