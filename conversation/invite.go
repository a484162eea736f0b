package conversation

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type inviteFields struct {
	ExpiresAt api.Time `json:"expires_at,omitzero"`
	MaxUses   uint64   `json:"max_uses,omitzero" doc:"Without it, any number may join."`
}

type inviteRequest struct {
	convRequest
	api.ClientID
	inviteFields
}

type inviteCommand struct {
	membership.Actor
	inviteFields
	ClientID string `json:"client_id,omitzero"`
	Code     string `json:"code"`
}

func (s *Service) createInvite(ctx context.Context, caller api.Caller, r *inviteRequest) (membership.Invite, error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err != nil {
		return membership.Invite{}, err
	}
	code := string(who.Conv.Owner.Slot().Owner("")) + strings.ToLower(rand.Text())
	return s.addInvite.Do(ctx, &inviteCommand{who, r.inviteFields, r.IdempotencyKey(), code})
}

func (s *Service) runCreateInvite(tx *timeline.Tx, in *inviteCommand) (membership.Invite, error) {
	c := in.Conv
	maker, err := in.Member(tx)
	if err == nil && !membership.MayInvite(tx, c, maker) {
		err = problem.Forbidden.Errorf("only a group admin may invite")
	}
	if err != nil {
		return membership.Invite{}, err
	}
	var made membership.Invite
	digest := timeline.DigestOf(timeline.EncodeJSON(tx, in.inviteFields))
	once := c.Owner.Once("invite\x00"+in.User, in.ClientID)
	id, duplicate, err := once.Do(tx, digest, func() (uint64, error) {
		made = membership.Invite{ID: tx.NewID(c.Owner.Slot()), Code: in.Code, Conv: c, CreatedBy: in.User, CreatedAt: api.TimeOf(tx.Now()), ExpiresAt: in.ExpiresAt, MaxUses: in.MaxUses}
		if err := made.Check(tx, maker); err != nil {
			return 0, err
		}
		timeline.PutJSON(tx, membership.Invites(c).Key(in.Code), made)
		tx.Put(membership.CodeKey(in.Code), []byte(c.Name))
		maker.MadeInvites = true
		membership.Put(tx, c, in.User, maker)
		s.options.Accounts.NoteRecords(tx, in.User, once.Keys()...)
		return uint64(made.ID), nil
	})
	if !duplicate {
		return made, err
	}
	all := membership.EndInvites(tx, c)
	i := slices.IndexFunc(all, func(made membership.Invite) bool { return made.ID == timeline.ID(id) })
	if i < 0 {
		return membership.Invite{}, membership.ErrNoInvite
	}
	all[i].Duplicate = true
	return all[i], nil
}

func (s *Service) listInvites(ctx context.Context, caller api.Caller, r *convListRequest) (list api.List[membership.Invite], _ error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[membership.Invite], error) {
		reader, refusal := who.Member(v)
		after := func(last timeline.ID) []membership.Invite {
			all := slices.DeleteFunc(membership.AllInvites(v, who.Conv), func(i membership.Invite) bool {
				return !i.IsGood(time.Now()) || reader.Role < membership.RoleAdmin && i.CreatedBy != who.User || last != 0 && i.ID >= last
			})
			slices.SortFunc(all, func(a, b membership.Invite) int { return cmp.Compare(b.ID, a.ID) })
			return all
		}
		list, err := api.Sorted(v, api.CursorsOf[timeline.ID]("invites", r.Conv, caller.User), r.Page, after, func(i membership.Invite) timeline.ID { return i.ID },
			func(i membership.Invite) (membership.Invite, int) { return i, 256 + account.Size(v, i.CreatedBy) })
		list.Users = account.ProfilesOf(v, list.Items, func(i membership.Invite) string { return i.CreatedBy })
		return list, cmp.Or(err, refusal)
	})
}

type codeRequest struct {
	Code string `json:"code" is:"required"`
}

type removeInviteRequest struct {
	convRequest
	codeRequest
}

type codeCommand struct {
	membership.Actor
	codeRequest
	// Refusal is the answer if the user is not a member yet.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

func (s *Service) deleteInvite(ctx context.Context, caller api.Caller, r *removeInviteRequest) (api.Empty, error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err != nil {
		return api.Empty{}, err
	}
	return s.removeInvite.Do(ctx, &codeCommand{Actor: who, codeRequest: r.codeRequest})
}

func runRemoveInvite(tx *timeline.Tx, in *codeCommand) (api.Empty, error) {
	caller, err := in.Member(tx)
	if err != nil {
		return api.Empty{}, err
	}
	if !membership.CodePattern.MatchString(in.Code) {
		return api.Empty{}, membership.ErrNoInvite
	}
	switch found, exists := timeline.GetJSON[membership.Invite](tx, membership.Invites(in.Conv).Key(in.Code)); {
	case !exists:
	case found.CreatedBy != in.User && caller.Role < membership.RoleAdmin:
		return api.Empty{}, problem.Forbidden.Errorf("only its maker or a group admin may remove an invitation")
	default:
		membership.DropInvite(tx, in.Conv, in.Code)
	}
	return api.Empty{}, nil
}

type invitePreview struct {
	Kind        string `json:"kind" is:"enum=group|channel"`
	Name        string `json:"name"`
	Avatar      string `json:"avatar"`
	MemberCount int    `json:"member_count"`
}

// findInvite knows of no invitation to a conversation that does not exist for the user.
func (s *Service) findInvite(from timeline.Source, code, user string) (membership.Invite, error) {
	found, err := membership.FindInvite(from, code, time.Now())
	if err == nil && (membership.Actor{Conv: found.Conv, User: user}).Admit(from, s.options.Reach) != nil {
		return membership.Invite{}, membership.ErrNoInvite
	}
	return found, err
}

func (s *Service) previewInvite(ctx context.Context, caller api.Caller, r *codeRequest) (invitePreview, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (invitePreview, error) {
		found, err := s.findInvite(v, r.Code, caller.User)
		if err != nil {
			return invitePreview{}, err
		}
		d := found.Conv.Details(v)
		return invitePreview{string(found.Conv.Kind), d.Name, d.Avatar, membership.Size(v, found.Conv)}, nil
	})
}

// invitedTo tells the hook which conversation an invitation is for.
func (s *Service) invitedTo(ctx context.Context, caller api.Caller, request any) (map[string]any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (map[string]any, error) {
		code := request.(*codeRequest).Code
		if found, isMember := membership.HasAccepted(v, code, caller.User); isMember {
			return map[string]any{"conv": found.Conv.Name}, nil
		}
		found, err := s.findInvite(v, code, caller.User)
		return map[string]any{"conv": found.Conv.Name}, err
	})
}

func (s *Service) acceptInvite(ctx context.Context, caller api.Caller, r *codeRequest) (*view, error) {
	in, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*codeCommand, error) {
		if found, isMember := membership.HasAccepted(v, r.Code, caller.User); isMember {
			return &codeCommand{Actor: membership.Actor{Conv: found.Conv, User: caller.User}, codeRequest: *r}, nil
		}
		found, err := s.findInvite(v, r.Code, caller.User)
		return &codeCommand{membership.Actor{Conv: found.Conv, User: caller.User}, *r, chatlist.AtLimit(v, caller.User, found.Conv.Kind, conv.Backend)}, err
	})
	if err == nil {
		_, err = s.useInvite.Do(ctx, in)
	}
	if err != nil {
		return nil, err
	}
	return s.view(ctx, in.Actor)
}

// runAcceptInvite takes no use from an invitation for one who is a member already.
func (s *Service) runAcceptInvite(tx *timeline.Tx, in *codeCommand) (api.Empty, error) {
	if _, isMember := membership.Find(tx, in.Conv, in.User); isMember {
		return api.Empty{}, nil
	}
	found, err := membership.FindInvite(tx, in.Code, tx.Now())
	if err != nil {
		return api.Empty{}, err
	}
	found.Uses++
	timeline.PutJSON(tx, membership.Invites(in.Conv).Key(in.Code), found)
	joining := &memberCommand{Actor: in.Actor, Target: in.User, Refusal: in.Refusal}
	return api.Empty{}, s.admit(tx, joining)
}
