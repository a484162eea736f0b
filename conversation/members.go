package conversation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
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
	membership.Actor
	Target     string                 `json:"target"`
	Role       *membership.Role       `json:"role,omitzero"`
	MutedUntil api.Optional[api.Time] `json:"muted_until,omitzero"`
	// Refusal is the answer if the target is not a member yet.
	Refusal *problem.Error `json:"refusal,omitzero"`
	// Unfit are the successors who are banned from the server or have left the team, and so must not take over from an owner who leaves.
	Unfit []string `json:"unfit,omitempty"`
}

func (in *memberCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Conv.Owner.Slot(), Weight: 8, Urgent: in.MutedUntil.Value != 0}
}

func (s *Service) memberCommand(ctx context.Context, caller api.Caller, r memberRequest) (*memberCommand, error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err == nil {
		err = s.options.Accounts.Require(ctx, "user", r.User)
	}
	return &memberCommand{Actor: who, Target: r.User}, err
}

func (s *Service) beginPutMember(ctx context.Context, caller api.Caller, r *putMemberRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, r.memberRequest)
	if err != nil {
		return nil, err
	}
	in.Role, in.MutedUntil = membership.ParseRole(r.Role), r.MutedUntil
	in.Refusal, err = s.lists.CheckInvitations(ctx, "user", in.Conv.Kind, caller, []string{r.User})
	if in.Refusal = cmp.Or(caller.Unwelcome(), in.Refusal); err == nil && in.Refusal == nil {
		in.Refusal, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*problem.Error, error) {
			return teamRefusal(s.outsiders(v, in.Conv.Team(v), caller.Admin, []string{r.User})), nil
		})
	}
	return s.putMember.Bind(in), err
}

func (s *Service) runPutMember(tx *timeline.Tx, in *memberCommand) (membership.Item, error) {
	c := in.Conv
	caller, err := in.Member(tx)
	if err != nil {
		return s.letIn(tx, in, err)
	}
	target, isMember := membership.Find(tx, c, in.Target)
	newRole := in.Role != nil && *in.Role != target.Role
	switch {
	case in.Target == in.User && !newRole && !in.MutedUntil.Set && c.Rules(tx).Join != conv.ByInvitation:
		// They have joined, and ask again.
	case !membership.MayInvite(tx, c, caller), caller.Role < membership.RoleAdmin && in.MutedUntil.Set:
		return membership.Item{}, problem.Forbidden.Errorf("only a group admin may add or mute members")
	case newRole && caller.Role != membership.RoleOwner:
		return membership.Item{}, problem.Forbidden.Errorf("only the owner may change roles")
	case newRole && in.Target == in.User:
		return membership.Item{}, problem.Invalid.Errorf("the owner's role changes only by granting owner to another member")
	case in.MutedUntil.Set && !isMember:
		return membership.Item{}, problem.NotFound.Errorf("%s is not a member", api.Quote(in.Target))
	case in.MutedUntil.Set && caller.Role <= target.Role:
		return membership.Item{}, problem.Forbidden.Errorf("an admin may mute members, and only the owner may mute an admin")
	case !isMember:
		if err := s.admit(tx, in); err != nil {
			return membership.Item{}, err
		}
	}
	if in.MutedUntil.Set && in.MutedUntil.Value != target.MutedUntil {
		target.MutedUntil = in.MutedUntil.Value
		membership.Put(tx, c, in.Target, target)
		s.tell(tx, c, []string{in.Target}, conv.News{What: conv.WasUpdated}, nil)
	}
	if newRole {
		s.setRole(tx, c, in.Target, *in.Role)
		if *in.Role == membership.RoleOwner {
			s.setRole(tx, c, in.User, membership.RoleAdmin)
		}
	}
	target, _ = membership.Find(tx, c, in.Target)
	return membership.ItemOf(c, in.Target, target), nil
}

func (in *memberCommand) checkNewcomer(tx *timeline.Tx) error {
	if membership.IsBanned(tx, in.Conv, in.Target, tx.Now()) {
		return problem.Forbidden.Errorf("%s is banned from this conversation", api.Quote(in.Target))
	}
	if in.Refusal != nil {
		return in.Refusal
	}
	return nil
}

// admit adds a command's target, unless they are banned or were refused beforehand.
func (s *Service) admit(tx *timeline.Tx, in *memberCommand) error {
	if err := in.checkNewcomer(tx); err != nil {
		return err
	}
	return s.join(tx, in.Actor, []string{in.Target})
}

// letIn is member.put from someone who is not a member, and who otherwise gets the refusal.
func (s *Service) letIn(tx *timeline.Tx, in *memberCommand, refusal error) (membership.Item, error) {
	c := in.Conv
	join := c.Rules(tx).Join
	if in.Target != in.User || join == conv.ByInvitation || !membership.Exists(tx, c) || in.MutedUntil.Set || in.Role != nil && *in.Role != membership.RoleMember {
		return membership.Item{}, refusal
	}
	if err := in.checkNewcomer(tx); err != nil {
		return membership.Item{}, err
	}
	if join == conv.OnRequest {
		return membership.Item{User: in.User, Role: membership.Pending}, s.ask(tx, in.Actor)
	}
	err := s.join(tx, in.Actor, []string{in.User})
	m, _ := membership.Find(tx, c, in.User)
	return membership.ItemOf(c, in.User, m), err
}

func (s *Service) beginRemoveMember(ctx context.Context, caller api.Caller, r *memberRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, *r)
	if err == nil && in.Target == in.User {
		in.Unfit, err = s.unfitSuccessors(ctx, in.Conv, []string{in.User})
	}
	return s.removeMember.Bind(in), err
}

// spareSuccessors is how many fit ones are enough to look for, should some of them leave before the owner does.
const spareSuccessors = 64

// unfitSuccessors returns the successors who are banned or have left the team, if one of the users who are leaving is the owner.
func (s *Service) unfitSuccessors(ctx context.Context, c conv.Conv, leaving []string) ([]string, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		roles := timeline.Map(v, leaving, func(user string) membership.Role { m, _ := membership.Recorded(v, c, user); return m.Role })
		if !slices.Contains(roles, membership.RoleOwner) {
			return nil, nil
		}
		var unfit []string
		fit := 0
		for some := range slices.Chunk(membership.Successors(v, c), spareSuccessors) {
			account.Prefetch(v, some)
			for _, user := range some {
				if a, _ := account.Get(v, user); a.IsBanned(time.Now()) || membership.IsOutsider(v, c, user) {
					unfit = append(unfit, user)
				} else if !slices.Contains(leaving, user) {
					fit++
				}
			}
			if fit >= spareSuccessors {
				break
			}
		}
		return unfit, nil
	})
}

func (s *Service) runRemoveMember(tx *timeline.Tx, in *memberCommand) (api.Empty, error) {
	c := in.Conv
	caller, err := in.Member(tx)
	if err != nil && in.Target == in.User && membership.DropRequest(tx, c, in.User) {
		return api.Empty{}, nil
	}
	if err != nil {
		return api.Empty{}, err
	}
	target, isMember := membership.Find(tx, c, in.Target)
	event := "left"
	if in.Target != in.User {
		event = "removed"
		if caller.Role <= target.Role {
			return api.Empty{}, problem.Forbidden.Errorf("an admin may remove members, and only the owner may remove an admin")
		}
	}
	if isMember {
		s.remove(tx, in.Actor, []string{in.Target}, event, in.Unfit)
	}
	membership.DropRequest(tx, c, in.Target)
	return api.Empty{}, nil
}

func (s *Service) listMembers(ctx context.Context, caller api.Caller, r *membership.ListRequest) (api.List[membership.Item], error) {
	return readAs(ctx, s, caller, r.Conv, func(v *timeline.View, who membership.Actor) (api.List[membership.Item], error) {
		list, err := who.List(v, r)
		for i, m := range list.Items {
			if !s.showsMarks(v, who, m.User) {
				list.Items[i].ReadSeq = 0
			}
		}
		list.Users = account.ProfilesOf(v, list.Items, func(m membership.Item) string { return m.User })
		return list, err
	})
}

// join adds users who are newcomers, and tells of it.
func (s *Service) join(tx *timeline.Tx, by membership.Actor, users []string) error {
	if len(users) == 0 {
		return nil
	}
	if err := s.addMembers(tx, by, users); err != nil {
		return err
	}
	deliveryOf(by.Conv).membersChanged(s, tx, by, "added", users)
	return nil
}

// addMembers is join without a word to the members.
func (s *Service) addMembers(tx *timeline.Tx, by membership.Actor, users []string) error {
	c := by.Conv
	if err := membership.CheckRoom(c, membership.Size(tx, c)+len(users)); err != nil {
		return err
	}
	last, set := c.Messages().Head(tx).Seq, c.Settings(tx)
	fresh := membership.Member{Hidden: last, Read: last, Delivered: last}
	if c.Rules(tx).History == conv.AllHistory {
		fresh.Hidden = set.Erased
	}
	membership.Add(tx, c, users, fresh)
	if len(users) > 0 {
		s.webhooks.added.Emit(tx, c.Owner.Slot(), memberChange{c, users, by.User})
	}
	return nil
}

// remove takes members out, and a group announces it as event. If the owner is among them, the first successor
// who is not unfit takes over.
func (s *Service) remove(tx *timeline.Tx, by membership.Actor, users []string, event string, unfit []string) {
	c, ownerLeft := by.Conv, false
	for _, user := range users {
		m := membership.Leave(tx, c, user)
		ownerLeft = ownerLeft || m.Role == membership.RoleOwner
		if m.MutedUntil != 0 || m.LastHidden != 0 { // which a new user of the ID must not inherit
			s.noteStranger(tx, c, user)
		}
	}
	membership.JoinableOf(c).Unlist(tx, c, users)
	s.tellRemoved(tx, by, users)
	deliveryOf(c).membersChanged(s, tx, by, event, users)
	if !ownerLeft {
		return
	}
	successors := conv.Without(membership.Successors(tx, c), unfit...)
	if len(successors) > 0 {
		s.setRole(tx, c, successors[0], membership.RoleOwner)
	}
}

// tellRemoved takes back what waits to be pushed of a conversation, and tells some users that they have lost it.
func (s *Service) tellRemoved(tx *timeline.Tx, by membership.Actor, users []string) {
	c := by.Conv
	s.options.DB.Retract(tx, c.Owner)
	s.tell(tx, c, users, conv.News{What: conv.WasRemoved}, nil)
	if c.IsJoined() && len(users) > 0 {
		s.webhooks.removed.Emit(tx, c.Owner.Slot(), memberChange{c, users, by.User})
	}
}

func (s *Service) setRole(tx *timeline.Tx, c conv.Conv, user string, to membership.Role) {
	membership.PutRole(tx, c, user, to)
	s.tell(tx, c, []string{user}, conv.News{What: conv.WasUpdated}, nil)
}

func (s *Service) ask(tx *timeline.Tx, who membership.Actor) error {
	c := who.Conv
	switch {
	case membership.HasAsked(tx, c, who.User):
		return nil
	case c.Settings(tx).Requests >= membership.MaxRequests:
		return problem.Invalid.Errorf("%d requests to join are already waiting, the most that there may be", membership.MaxRequests)
	}
	tx.Put(membership.Requests(c).Key(who.User), nil)
	c.ChangeSettings(tx, func(set *conv.Settings) { set.Requests++ })
	s.noteStranger(tx, c, who.User)
	s.tell(tx, c, membership.JoinableOf(c).Admins(tx, c), conv.News{What: conv.WasRequested, User: who.User}, nil)
	return nil
}
