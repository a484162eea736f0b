package conversation

import (
	"cmp"
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	maxInvites       = 1000
	maxMemberInvites = 20 // of one who is no admin
)

// invite is a row of its conversation's invites, named by its code. The code starts with the conversation's
// slot, so that it alone leads there.
type invite struct {
	ID        timeline.ID            `json:"id"`
	Code      string                 `json:"code"`
	Conv      conv                   `json:"conv"`
	CreatedBy string                 `json:"created_by" is:"user"`
	CreatedAt api.Time               `json:"created_at" is:"required"`
	ExpiresAt api.Time               `json:"expires_at"`
	MaxUses   uint64                 `json:"max_uses" doc:"0 is any number."`
	Uses      uint64                 `json:"uses"`
	Duplicate bool                   `json:"duplicate,omitzero"`
	Later     timeline.UnknownFields `json:",embed"`
}

func (i invite) isGood(now time.Time) bool {
	return i.Code != "" && (i.ExpiresAt == 0 || i.ExpiresAt > api.TimeOf(now)) && (i.MaxUses == 0 || i.Uses < i.MaxUses)
}

func (c conv) invites() timeline.Partition { return c.owner.Part("invites") }

func (c conv) allInvites(s timeline.Source) (all []invite) {
	for _, row := range s.Scan(c.invites().Prefix("", maxInvites)) {
		all = append(all, timeline.DecodeJSON[invite](s, row.Value))
	}
	return all
}

var codePattern = regexp.MustCompile(`^[0-9a-v]{2}[a-z2-7]{26}$`)

// codeKey names the record of which conversation a code is for.
func codeKey(code string) timeline.Key {
	return timeline.Partition(code).Slot().Owner("invites").Lookup(code)
}

var errNoInvite = problem.NotFound.Errorf("there is no such invitation; it may be spent, expired or removed")

func findInvite(s timeline.Source, code string, now time.Time) (invite, error) {
	if !codePattern.MatchString(code) || s.Get(codeKey(code)) == nil {
		return invite{}, errNoInvite
	}
	found, _ := timeline.GetJSON[invite](s, storedConv(s, string(s.Get(codeKey(code)))).invites().Key(code))
	if !found.isGood(now) {
		return invite{}, errNoInvite
	}
	return found, nil
}

func (c conv) dropInvite(tx *timeline.Tx, code string) {
	tx.Delete(c.invites().Key(code))
	tx.Delete(codeKey(code))
}

// endInvites drops those that are of no more use, or whose makers have lost the right to invite, and returns the rest.
func (c conv) endInvites(tx *timeline.Tx) []invite {
	return slices.DeleteFunc(c.allInvites(tx), func(i invite) bool {
		maker, isMember := c.findMember(tx, i.CreatedBy)
		ended := !i.isGood(tx.Now()) || !isMember || !c.mayInvite(tx, maker)
		if ended {
			c.dropInvite(tx, i.Code)
		}
		return ended
	})
}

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
	actor
	inviteFields
	ClientID string `json:"client_id,omitzero"`
	Code     string `json:"code"`
}

func (s *Service) createInvite(ctx context.Context, caller api.Caller, r *inviteRequest) (invite, error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	clientID, keyErr := r.Key()
	if err := cmp.Or(err, keyErr); err != nil {
		return invite{}, err
	}
	code := string(who.Conv.owner.Slot().Owner("")) + strings.ToLower(rand.Text())
	return s.addInvite.Do(ctx, &inviteCommand{who, r.inviteFields, clientID, code})
}

func (s *Service) runCreateInvite(tx *timeline.Tx, in *inviteCommand) (invite, error) {
	c := in.Conv
	maker, err := in.member(tx)
	if err == nil && !c.mayInvite(tx, maker) {
		err = problem.Forbidden.Errorf("only a group admin may invite")
	}
	if err != nil {
		return invite{}, err
	}
	all := c.endInvites(tx)
	digest := timeline.DigestOf(timeline.EncodeJSON(tx, in.inviteFields))
	once := c.owner.Once("invite\x00"+in.User, in.ClientID)
	id, duplicate, err := once.Do(tx, digest, func() (uint64, error) {
		made := invite{ID: tx.NewID(c.owner.Slot()), Code: in.Code, Conv: c, CreatedBy: in.User, CreatedAt: api.TimeOf(tx.Now()), ExpiresAt: in.ExpiresAt, MaxUses: in.MaxUses}
		if err := made.check(tx, all, maker); err != nil {
			return 0, err
		}
		timeline.PutJSON(tx, c.invites().Key(in.Code), made)
		tx.Put(codeKey(in.Code), []byte(c.name))
		maker.MadeInvites = true
		c.putMember(tx, in.User, maker)
		s.options.Accounts.NoteRecords(tx, in.User, once.Keys()...)
		all = append(all, made)
		return uint64(made.ID), nil
	})
	i := slices.IndexFunc(all, func(made invite) bool { return made.ID == timeline.ID(id) })
	if err != nil || i < 0 {
		return invite{}, cmp.Or(err, errNoInvite)
	}
	all[i].Duplicate = duplicate
	return all[i], nil
}

func (i invite) check(tx *timeline.Tx, others []invite, maker member) error {
	own := 0
	for _, other := range others {
		if other.CreatedBy == i.CreatedBy {
			own++
		}
	}
	switch {
	case !i.isGood(tx.Now()):
		return problem.Invalid.Errorf("expires_at must be in the future")
	case len(others) >= maxInvites:
		return problem.Invalid.Errorf("a conversation may have at most %d invitations", maxInvites)
	case maker.Role < roleAdmin && own >= maxMemberInvites:
		return problem.Invalid.Errorf("a member may have at most %d invitations", maxMemberInvites)
	}
	return nil
}

func (s *Service) listInvites(ctx context.Context, caller api.Caller, r *convListRequest) (list api.List[invite], _ error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	cursors := api.CursorsOf[timeline.ID]("invites", r.Conv, caller.User)
	last, cursorErr := cursors.Parse(r.Cursor)
	if err := cmp.Or(err, cursorErr); err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[invite], error) {
		reader, err := who.member(v)
		all := slices.DeleteFunc(who.Conv.allInvites(v), func(i invite) bool {
			return !i.isGood(time.Now()) || reader.Role < roleAdmin && i.CreatedBy != who.User || last != 0 && i.ID >= last
		})
		slices.SortFunc(all, func(a, b invite) int { return cmp.Compare(b.ID, a.ID) })
		list, passed := api.Fill(v, all[:min(len(all), r.Size())], func(i invite) (invite, int) { return i, 256 + account.Size(v, i.CreatedBy) })
		if passed > 0 {
			last = all[passed-1].ID
		}
		list.NextCursor, list.HasMore = cursors.At(last), passed < len(all)
		list.Users = account.ProfilesOf(v, list.Items, func(i invite) string { return i.CreatedBy })
		return list, err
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
	actor
	codeRequest
	// Refusal is the answer if the user is not a member yet.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

func (s *Service) deleteInvite(ctx context.Context, caller api.Caller, r *removeInviteRequest) (api.Empty, error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err != nil {
		return api.Empty{}, err
	}
	return s.removeInvite.Do(ctx, &codeCommand{actor: who, codeRequest: r.codeRequest})
}

func runRemoveInvite(tx *timeline.Tx, in *codeCommand) (api.Empty, error) {
	caller, err := in.member(tx)
	if err != nil {
		return api.Empty{}, err
	}
	if !codePattern.MatchString(in.Code) {
		return api.Empty{}, errNoInvite
	}
	switch found, exists := timeline.GetJSON[invite](tx, in.Conv.invites().Key(in.Code)); {
	case !exists:
	case found.CreatedBy != in.User && caller.Role < roleAdmin:
		return api.Empty{}, problem.Forbidden.Errorf("only its maker or a group admin may remove an invitation")
	default:
		in.Conv.dropInvite(tx, in.Code)
	}
	return api.Empty{}, nil
}

type invitePreview struct {
	Kind        string `json:"kind" is:"enum=group|channel"`
	Name        string `json:"name"`
	Avatar      string `json:"avatar"`
	MemberCount int    `json:"member_count"`
}

func (s *Service) previewInvite(ctx context.Context, _ api.Caller, r *codeRequest) (invitePreview, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (invitePreview, error) {
		found, err := findInvite(v, r.Code, time.Now())
		if err != nil {
			return invitePreview{}, err
		}
		d := found.Conv.details(v)
		return invitePreview{string(found.Conv.kind), d.Name, d.Avatar, found.Conv.size(v)}, nil
	})
}

func (s *Service) acceptInvite(ctx context.Context, caller api.Caller, r *codeRequest) (*view, error) {
	in, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*codeCommand, error) {
		found, err := findInvite(v, r.Code, time.Now())
		return &codeCommand{actor{found.Conv, caller.User}, *r, atLimit(v, caller.User, found.Conv.kind, backend)}, err
	})
	if err == nil {
		_, err = s.useInvite.Do(ctx, in)
	}
	if err != nil {
		return nil, err
	}
	return s.view(ctx, in.actor)
}

// runAcceptInvite takes no use from an invitation for one who is a member already.
func (s *Service) runAcceptInvite(tx *timeline.Tx, in *codeCommand) (api.Empty, error) {
	found, err := findInvite(tx, in.Code, tx.Now())
	if _, isMember := in.Conv.findMember(tx, in.User); isMember || err != nil {
		return api.Empty{}, err
	}
	found.Uses++
	timeline.PutJSON(tx, in.Conv.invites().Key(in.Code), found)
	joining := &memberCommand{actor: in.actor, Target: in.User, Refusal: in.Refusal}
	return api.Empty{}, cmp.Or(joining.checkNewcomer(tx), s.join(tx, in.actor, []string{in.User}))
}
