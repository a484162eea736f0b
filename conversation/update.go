package conversation

import (
	"bytes"
	"cmp"
	"context"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// ownEdit changes what only its caller sees.
type ownEdit struct {
	Muted      api.Optional[bool] `json:"muted,omitzero"`
	Pinned     api.Optional[bool] `json:"pinned,omitzero"`
	Archived   api.Optional[bool] `json:"archived,omitzero"`
	ClearedSeq *uint64            `json:"cleared_seq,omitzero" doc:"Hides all up to this seq from the caller. It never moves back."`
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

func (e *detailsEdit) check() error {
	return cmp.Or(api.CheckProfile(e.Name.Value, e.Avatar.Value, e.Custom.Value), e.Settings.check())
}

type updateRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
	ownEdit
	detailsEdit
}

type updateCommand struct {
	actor
	ownEdit
	detailsEdit
	Permit permit `json:"permit,omitzero"`
	// AtLimit is the answer if the settings would be the first thing stored of the conversation.
	AtLimit *problem.Error `json:"no_room,omitzero"`
}

func (s *Service) beginUpdate(ctx context.Context, caller api.Caller, r *updateRequest) (api.Pending, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	err = cmp.Or(err, r.check())
	switch {
	case err != nil:
		return nil, err
	case r.needsGroup() && !who.Conv.isJoined():
		return nil, problem.Invalid.Errorf("only a group or a channel has a name, avatar, custom or settings other than retention_seconds")
	case r.isSet() && who.Conv.kind == thread:
		return nil, problem.Invalid.Errorf("a thread has its parent's settings")
	case who.Conv.kind == thread && (r.Pinned.Set || r.Archived.Set):
		return nil, problem.Invalid.Errorf("a thread cannot be pinned or archived")
	}
	in, affected := &updateCommand{actor: who, ownEdit: r.ownEdit, detailsEdit: r.detailsEdit}, []string{who.User}
	if r.isSet() && who.Conv.kind == direct {
		if in.Permit, err = s.permitWrite(ctx, who); err != nil {
			return nil, err
		}
		affected = append(affected, who.Conv.peer(who.User))
	}
	in.AtLimit, err = s.checkLimit(ctx, direct, affected...)
	return s.thenView(ctx, who, s.update.Bind(in)), err
}

func (s *Service) runUpdate(tx *timeline.Tx, in *updateCommand) (api.Empty, error) {
	c := in.Conv
	before, err := in.member(tx)
	if err != nil {
		return api.Empty{}, err
	}
	if in.isSet() && c.kind != direct && before.Role < roleAdmin {
		return api.Empty{}, problem.Forbidden.Errorf("only a group admin may change its name, avatar, custom or settings")
	}
	after, last := before, c.messages().Head(tx).Seq
	in.Muted.Apply(&after.Muted)
	in.Pinned.Apply(&after.Pinned)
	in.Archived.Apply(&after.Archived)
	if after != before {
		if in.AtLimit != nil && before == (member{}) && last == 0 {
			return api.Empty{}, in.AtLimit
		}
		c.putMember(tx, in.User, after)
		s.tell(tx, c, []string{in.User}, news{what: wasConfigured, muted: after.Muted, pinned: after.Pinned, archived: after.Archived}, nil)
	}
	if in.ClearedSeq != nil && min(*in.ClearedSeq, last) > after.Cleared {
		after.Cleared = min(*in.ClearedSeq, last)
		s.conceal(tx, in.actor, after, news{what: wasCleared, seq: after.Cleared})
	}
	if in.isSet() && c.kind == direct {
		return api.Empty{}, s.editDirect(tx, in, before)
	}
	if in.isSet() {
		s.editDetails(tx, in.actor, &in.detailsEdit)
	}
	return api.Empty{}, nil
}

// editDirect changes a direct chat's retention, which may begin the chat.
func (s *Service) editDirect(tx *timeline.Tx, in *updateCommand, caller member) error {
	c := in.Conv
	if err := in.Permit.mayWrite(tx, in.actor, caller, tx.Now()); err != nil {
		return err
	}
	before := c.settings(tx)
	c.changeSettings(tx, in.Settings.applyTo)
	if c.settings(tx) == before {
		return nil
	}
	if in.AtLimit != nil && !c.exists(tx) {
		return in.AtLimit
	}
	s.announceRetention(tx, in.actor)
	s.tell(tx, c, c.roster(tx), news{what: wasUpdated}, nil)
	return nil
}

func (s *Service) announceRetention(tx *timeline.Tx, by actor) {
	set := by.Conv.settings(tx)
	if set.RetentionSeconds != 0 && len(set.Expiry.periods()) >= maxPeriods {
		tx.Fail(errTooManyPeriods)
	}
	s.announce(tx, by, &system{Type: "retention", RetentionSeconds: &set.RetentionSeconds})
}

// editDetails tells a group's members. Of a channel's it tells only the admins, since it may have a million.
func (s *Service) editDetails(tx *timeline.Tx, by actor, e *detailsEdit) {
	c := by.Conv
	d, rules := c.details(tx), c.settings(tx)
	oldName := d.Name
	e.Name.Apply(&d.Name)
	e.Avatar.Apply(&d.Avatar)
	e.Custom.Apply(&d.Custom)
	c.changeSettings(tx, e.Settings.applyTo)
	if bytes.Equal(timeline.EncodeJSON(tx, d), tx.Get(c.detailsKey())) && c.settings(tx) == rules {
		return
	}
	s.putDetails(tx, c, d, files.Carrier{By: by.User})
	if rules.Invite == members {
		c.endInvites(tx)
	}
	if c.settings(tx).RetentionSeconds != rules.RetentionSeconds {
		s.announceRetention(tx, by)
	}
	if d.Name != oldName {
		s.announce(tx, by, &system{Type: "renamed"})
	}
	s.tell(tx, c, c.roster(tx), news{what: wasUpdated}, nil)
}
