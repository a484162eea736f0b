package conversation

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

type groupFields struct {
	Name     string               `json:"name" is:"name"`
	Avatar   string               `json:"avatar" is:"url"`
	Custom   api.Custom           `json:"custom"`
	Members  []string             `json:"members" is:"user,max=2000" doc:"At most 2000, with the owner."`
	Settings *settingsEdit        `json:"settings,omitzero"`
	Team     api.Optional[string] `json:"team,omitzero" is:"id" doc:"Whose it is, for good; null is nobody's. A user with one team may leave it out."`
}

// forCreator returns the fields with each member once, and without the creator.
func (f groupFields) forCreator(creator string) groupFields {
	f.Members = conv.Without(conv.Distinct(f.Members), creator)
	return f
}

type createRequest struct {
	api.ClientID
	groupFields
}

type createCommand struct {
	groupFields
	Creator  string          `json:"creator"`
	ClientID string          `json:"client_id"`
	Digest   timeline.Digest `json:"digest"`
	// Refusal is the answer unless this is a resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
	Kind    conv.Kind      `json:"kind"`
	// Slot is where it is made, so that one creator's groups spread over the writers. It is nil for a resend
	// whose client_id is recorded in the creator's own slot.
	Slot *timeline.Slot `json:"slot,omitzero"`
}

type createdGroup struct {
	Conv      conv.Conv `json:"conv"`
	Duplicate bool      `json:"duplicate"`
}

func (s *Service) creating(k conv.Kind) func(context.Context, api.Caller, *createRequest) (*view, error) {
	return func(ctx context.Context, caller api.Caller, r *createRequest) (*view, error) {
		in, err := s.createCommand(ctx, caller, k, r)
		if err != nil {
			return nil, err
		}
		created, err := s.create.Do(ctx, in)
		if err != nil {
			return nil, err
		}
		described, err := s.view(ctx, membership.Actor{Conv: created.Conv, User: caller.User})
		if err == nil {
			described.Duplicate = created.Duplicate
		}
		return described, err
	}
}

func (s *Service) createCommand(ctx context.Context, caller api.Caller, k conv.Kind, r *createRequest) (*createCommand, error) {
	in := &createCommand{groupFields: r.forCreator(caller.User), Creator: caller.User, ClientID: r.IdempotencyKey(), Kind: k}
	err := membership.CheckRoom(conv.Conv{Kind: conv.Group}, 1+len(in.Members)) // a channel too begins with no more than a group holds
	sent, encodeErr := json.Marshal(api.AsSent(caller, r).forCreator(caller.User))
	if err := cmp.Or(err, encodeErr); err != nil {
		return nil, err
	}
	refusal, err := s.lists.CheckInvitations(ctx, "members", k, caller, append([]string{caller.User}, in.Members...))
	in.Digest, in.Refusal = timeline.DigestOf(sent), cmp.Or(caller.Refusal(), refusal)
	if err != nil {
		return in, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*createCommand, error) {
		team, err := s.options.Reach.TeamFor(reach.TeamsOf(v, caller.User), r.Team)
		if err != nil && in.Refusal == nil {
			in.Refusal = problem.From(err)
		}
		in.Team = api.Optional[string]{Set: true, Value: team}
		in.Refusal = cmp.Or(in.Refusal, teamRefusal(s.outsiders(v, team, caller.Admin, in.Members)))
		if keys := in.once().Keys(); len(keys) == 0 {
			in.Slot = new(rand.N[timeline.Slot](timeline.Slots))
		} else if v.Get(keys[0]) == nil { // or it is a resend of a group that was made in its creator's slot
			in.Slot = new(timeline.SlotOf(in.Creator + "\x00" + in.ClientID))
		}
		return in, nil
	})
}

func (in *createCommand) slot() timeline.Slot {
	if in.Slot == nil {
		return account.Slot(in.Creator)
	}
	return *in.Slot
}

func (in *createCommand) once() timeline.Once {
	if in.Slot == nil {
		return account.Owner(in.Creator).Once(string(in.Kind), in.ClientID)
	}
	return in.Slot.Owner("creators").Once(string(in.Kind)+"\x00"+in.Creator, in.ClientID)
}

func (in *createCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.slot(), Weight: 1 + len(in.Members)/4}
}

func (s *Service) runCreate(tx *timeline.Tx, in *createCommand) (createdGroup, error) {
	id, duplicate, err := in.once().Do(tx, in.Digest, func() (uint64, error) {
		if in.Refusal != nil {
			return 0, in.Refusal
		}
		s.options.Accounts.NoteRecords(tx, in.Creator, in.once().Keys()...)
		id := tx.NewID(in.slot())
		return uint64(id), s.establish(tx, membership.Actor{Conv: conv.Numbered(in.Kind, id), User: in.Creator}, in.groupFields)
	})
	return createdGroup{conv.Numbered(in.Kind, timeline.ID(id)), duplicate}, err
}

// establish makes a group or a channel, which its founder owns unless that is the backend.
func (s *Service) establish(tx *timeline.Tx, founder membership.Actor, f groupFields) error {
	c := founder.Conv
	c.ChangeSettings(tx, func(set *conv.Settings) { f.Settings.applyTo(set); f.Team.Apply(&set.Team) })
	s.putDetails(tx, c, conv.Details{Name: f.Name, Avatar: f.Avatar, Custom: f.Custom}, files.Carrier{By: founder.User})
	s.addToDirectory(tx, c)
	if err := s.addMembers(tx, founder, conv.Without(append([]string{founder.User}, f.Members...), conv.Backend)); err != nil {
		return err
	}
	if founder.User != conv.Backend {
		membership.PutRole(tx, c, founder.User, membership.RoleOwner)
	}
	deliveryOf(c).membersChanged(s, tx, founder, "created", f.Members)
	return nil
}

type keyedRequest struct {
	Key string `json:"key" is:"required,id" doc:"The application's own name for it, such as an order's number."`
	detailsEdit
	Members []string             `json:"members" is:"user,max=2000" doc:"They are added to any that it has."`
	Team    api.Optional[string] `json:"team,omitzero" is:"id" doc:"Whose it is, for good. Without it, a new one has no team."`
}

type keyedCommand struct {
	membership.Actor
	detailsEdit
	Members []string `json:"members"`
	keyedTerms
}

// keyedTerms is what a command that makes or updates the conversation of a key cannot read for itself.
type keyedTerms struct {
	Team string `json:"team,omitzero"`
	// Refusals has the answer for each user who is not a member yet, and cannot become one.
	Refusals map[string]*problem.Error `json:"refusals,omitempty"`
}

func (s *Service) readKeyedTerms(from timeline.Source, c conv.Conv, named api.Optional[string], members []string) keyedTerms {
	team := named.Value
	if !named.Set && membership.Exists(from, c) {
		team = c.Team(from)
	}
	return keyedTerms{team, s.backendRefusals(from, c.Kind, team, members)}
}

func (s *Service) puttingKeyed(k conv.Kind) func(context.Context, *keyedRequest) (*view, error) {
	return func(ctx context.Context, r *keyedRequest) (*view, error) {
		if err := s.options.Accounts.Require(ctx, "members", r.Members...); err != nil {
			return nil, err
		}
		in := &keyedCommand{Actor: membership.Actor{Conv: conv.Keyed(k, r.Key), User: conv.Backend}, detailsEdit: r.detailsEdit, Members: conv.Distinct(r.Members)}
		var err error
		in.keyedTerms, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) (keyedTerms, error) {
			return s.readKeyedTerms(v, in.Conv, r.Team, in.Members), nil
		})
		if err == nil {
			_, err = s.putKeyed.Do(ctx, in)
		}
		if err != nil {
			return nil, err
		}
		return s.view(ctx, in.Actor)
	}
}

func (in *keyedCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Conv.Owner.Slot(), Weight: 1 + len(in.Members)/4}
}

func (s *Service) runPutKeyed(tx *timeline.Tx, in *keyedCommand) (api.Empty, error) {
	c := in.Conv
	joining := membership.Newcomers(tx, c, in.Members)
	if err := in.check(tx, c, joining); err != nil {
		return api.Empty{}, err
	}
	if membership.Exists(tx, c) {
		s.editDetails(tx, in.Actor, &in.detailsEdit)
		return api.Empty{}, s.join(tx, in.Actor, joining)
	}
	startAfresh(tx, c, in.Team)
	return api.Empty{}, s.establish(tx, in.Actor, groupFields{Name: in.Name.Value, Avatar: in.Avatar.Value, Custom: in.Custom.Value, Members: joining, Settings: in.Settings})
}

func (t keyedTerms) check(s timeline.Source, c conv.Conv, joining []string) error {
	switch {
	case t.Team == account.EveryTeam:
		return problem.Invalid.Errorf("team must name one team, which %s does not", account.EveryTeam)
	case c.Settings(s).Erasing:
		return problem.Conflict.Errorf("the conversation of this key was deleted, and is still being erased")
	case membership.Exists(s, c) && c.Team(s) != t.Team:
		return problem.Conflict.Errorf("the conversation of this key is of another team, which cannot change")
	}
	for _, user := range joining {
		if t.Refusals[user] != nil {
			return t.Refusals[user]
		}
	}
	return nil
}

// startAfresh forgets the settings of any earlier conversation of the same key.
func startAfresh(tx *timeline.Tx, c conv.Conv, team string) {
	c.ChangeSettings(tx, func(set *conv.Settings) { *set = conv.Settings{Erased: set.Erased, Expiry: set.Expiry, Team: team} })
}
