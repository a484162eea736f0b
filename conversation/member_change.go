package conversation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type memberRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
	User string `json:"user" is:"required,user"`
}

type putMemberRequest struct {
	memberRequest
	Role       *string                `json:"role" is:"enum=owner|admin|member"`
	MutedUntil api.Optional[api.Time] `json:"muted_until,omitzero" doc:"Stops a member from writing until then, even if they leave and come back. Null ends it."`
}

type memberCommand struct {
	actor
	Target     string                 `json:"target"`
	Role       *role                  `json:"role,omitzero"`
	MutedUntil api.Optional[api.Time] `json:"muted_until,omitzero"`
	// Refusal is the answer if the target is not a member yet.
	Refusal *problem.Error `json:"refusal,omitzero"`
	// Unfit are the heirs who are banned from the server, and so must not take over from an owner who leaves.
	Unfit []string `json:"unfit,omitempty"`
}

func (in *memberCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Conv.owner.Slot(), Weight: 8}
}

func (s *Service) memberCommand(ctx context.Context, caller api.Caller, r memberRequest) (*memberCommand, error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err == nil {
		err = s.options.Accounts.Require(ctx, "user", r.User)
	}
	return &memberCommand{actor: who, Target: r.User}, err
}

func parseRole(name *string) (*role, error) {
	if name == nil {
		return nil, nil
	}
	named := slices.Index(roleNames(), *name)
	if named < 0 {
		return nil, problem.Invalid.Errorf("role must be owner, admin or member")
	}
	return new(role(named)), nil
}

func (s *Service) beginPutMember(ctx context.Context, caller api.Caller, r *putMemberRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, r.memberRequest)
	if err != nil {
		return nil, err
	}
	if in.Role, err = parseRole(r.Role); err != nil {
		return nil, err
	}
	in.MutedUntil = r.MutedUntil
	in.Refusal, err = s.checkInvitations(ctx, "user", in.Conv.kind, caller, []string{r.User})
	return s.putMember.Bind(in), err
}

func (s *Service) runPutMember(tx *timeline.Tx, in *memberCommand) (memberItem, error) {
	c := in.Conv
	caller, err := in.member(tx)
	if err != nil {
		return s.letIn(tx, in, err)
	}
	target, isMember := c.findMember(tx, in.Target)
	newRole := in.Role != nil && *in.Role != target.Role
	switch {
	case in.Target == in.User && !newRole && !in.MutedUntil.Set && cmp.Or(c.settings(tx).Join, byInvitation) != byInvitation:
		// They have joined, and ask again.
	case !c.mayInvite(tx, caller), caller.Role < roleAdmin && in.MutedUntil.Set:
		return memberItem{}, problem.Forbidden.Errorf("only a group admin may add or mute members")
	case newRole && caller.Role != roleOwner:
		return memberItem{}, problem.Forbidden.Errorf("only the owner may change roles")
	case newRole && in.Target == in.User:
		return memberItem{}, problem.Invalid.Errorf("the owner's role changes only by granting owner to another member")
	case in.MutedUntil.Set && !isMember:
		return memberItem{}, problem.NotFound.Errorf("%s is not a member", api.Quote(in.Target))
	case in.MutedUntil.Set && caller.Role <= target.Role:
		return memberItem{}, problem.Forbidden.Errorf("an admin may mute members, and only the owner may mute an admin")
	case !isMember:
		if err := cmp.Or(in.checkNewcomer(tx), s.join(tx, in.actor, []string{in.Target})); err != nil {
			return memberItem{}, err
		}
	}
	if in.MutedUntil.Set && in.MutedUntil.Value != target.MutedUntil {
		target.MutedUntil = in.MutedUntil.Value
		c.putMember(tx, in.Target, target)
		s.tell(tx, c, []string{in.Target}, news{what: wasUpdated}, nil)
	}
	if newRole {
		s.setRole(tx, c, in.Target, *in.Role)
		if *in.Role == roleOwner {
			s.setRole(tx, c, in.User, roleAdmin)
		}
	}
	target, _ = c.findMember(tx, in.Target)
	return c.item(in.Target, target), nil
}

func (in *memberCommand) checkNewcomer(tx *timeline.Tx) error {
	if in.Conv.isBanned(tx, in.Target) {
		return problem.Forbidden.Errorf("%s is banned from this conversation", api.Quote(in.Target))
	}
	if in.Refusal != nil {
		return in.Refusal
	}
	return nil
}

// letIn is member.put from someone who is not a member, and who otherwise gets the refusal.
func (s *Service) letIn(tx *timeline.Tx, in *memberCommand, refusal error) (memberItem, error) {
	c := in.Conv
	join := c.rules(tx).Join
	if in.Target != in.User || join == byInvitation || !c.exists(tx) || in.MutedUntil.Set || in.Role != nil && *in.Role != roleMember {
		return memberItem{}, refusal
	}
	if err := in.checkNewcomer(tx); err != nil {
		return memberItem{}, err
	}
	if join == onRequest {
		return memberItem{User: in.User, Role: pending}, s.ask(tx, in.actor)
	}
	err := s.join(tx, in.actor, []string{in.User})
	m, _ := c.findMember(tx, in.User)
	return c.item(in.User, m), err
}

func (s *Service) beginRemoveMember(ctx context.Context, caller api.Caller, r *memberRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, *r)
	if err == nil && in.Target == in.User {
		in.Unfit, err = s.unfitHeirs(ctx, in.Conv, []string{in.User})
	}
	return s.removeMember.Bind(in), err
}

// unfitHeirs returns the heirs who are banned, if one of the users who are leaving is the owner.
func (s *Service) unfitHeirs(ctx context.Context, c conv, leaving []string) ([]string, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		if !slices.ContainsFunc(c.findMembers(v, leaving), func(m *member) bool { return m != nil && m.Role == roleOwner }) {
			return nil, nil
		}
		heirs := c.heirs(v)
		account.Prefetch(v, heirs)
		return slices.DeleteFunc(heirs, func(user string) bool {
			a, _ := account.Get(v, user)
			return !a.IsBanned(time.Now())
		}), nil
	})
}

func (s *Service) runRemoveMember(tx *timeline.Tx, in *memberCommand) (api.Empty, error) {
	c := in.Conv
	caller, err := in.member(tx)
	if err != nil && in.Target == in.User && c.dropRequest(tx, in.User) {
		return api.Empty{}, nil
	}
	if err != nil {
		return api.Empty{}, err
	}
	target, isMember := c.findMember(tx, in.Target)
	event := "left"
	if in.Target != in.User {
		event = "removed"
		if caller.Role <= target.Role {
			return api.Empty{}, problem.Forbidden.Errorf("an admin may remove members, and only the owner may remove an admin")
		}
	}
	if isMember {
		s.remove(tx, in.actor, []string{in.Target}, event, in.Unfit)
	}
	c.dropRequest(tx, in.Target)
	return api.Empty{}, nil
}
