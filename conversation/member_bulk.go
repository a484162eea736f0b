package conversation

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	maxBulkUsers = 50_000
	maxBulkBytes = 8 << 20
)

type bulkRequest struct {
	Conv   string   `json:"conv" is:"required,as=Conv"`
	Add    []string `json:"add" is:"user,max=50000" doc:"Those who are banned from it, not in its team, or at their limit, are passed over."`
	Remove []string `json:"remove" is:"user,max=50000"`
	Role   *string  `json:"role" is:"enum=admin|member" doc:"For all in add, members already or not, except the owner."`
}

type bulkResult struct {
	Added   int `json:"added"`
	Removed int `json:"removed"`
	Unknown int `json:"unknown" doc:"How many of the users do not exist."`
	Size    int `json:"size"`
}

type bulkCommand struct {
	membership.Actor
	Add    []string         `json:"add,omitempty"`
	Remove []string         `json:"remove,omitempty"`
	Role   *membership.Role `json:"role,omitzero"`
	// Refused are those in Add who cannot become members.
	Refused []string `json:"refused,omitempty"`
	Unfit   []string `json:"unfit,omitempty"`
}

func (s *Service) serveBulk(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	body, err := api.Upload(r, "a list of members", maxBulkBytes)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(api.Text(body))
	var request bulkRequest
	if err := cmp.Or(err, api.Decode(text, &request)); err != nil {
		return err
	}
	request.Conv = r.PathValue("conv")
	if err := api.Validate(&request); err != nil {
		return err
	}
	result, err := s.changeMembers(r.Context(), caller, &request)
	if err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, result)
}

func (r *bulkRequest) check() error {
	if len(r.Add)+len(r.Remove) > maxBulkUsers {
		return problem.Invalid.Errorf("add and remove may hold at most %d users between them", maxBulkUsers)
	}
	removed := conv.SetOf(r.Remove)
	if i := slices.IndexFunc(r.Add, func(user string) bool { return removed[user] }); i >= 0 {
		return problem.Invalid.Errorf("%s is in both add and remove", api.Quote(r.Add[i]))
	}
	return nil
}

func (s *Service) changeMembers(ctx context.Context, caller api.Caller, r *bulkRequest) (total bulkResult, _ error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err := cmp.Or(err, r.check()); err != nil {
		return total, err
	}
	add, remove, size := conv.Distinct(r.Add), conv.Distinct(r.Remove), membership.JoinableOf(who.Conv).ChangesAtOnce()
	for first := true; first || len(add)+len(remove) > 0; first = false {
		removing := min(len(remove), size)
		adding := min(len(add), size-removing)
		in := &bulkCommand{Actor: who, Add: add[:adding], Remove: remove[:removing], Role: membership.ParseRole(r.Role)}
		add, remove = add[adding:], remove[removing:]
		unknown, err := s.readUsers(ctx, in)
		if err != nil {
			return total, err
		}
		result, err := s.bulk.Do(ctx, in)
		if err != nil {
			return total, err
		}
		total = bulkResult{total.Added + result.Added, total.Removed + result.Removed, total.Unknown + unknown, result.Size}
	}
	return total, nil
}

// readUsers leaves a command with the users who exist, and tells it what it cannot read of them itself.
func (s *Service) readUsers(ctx context.Context, in *bulkCommand) (unknown int, err error) {
	unknown, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) (int, error) {
		asked := len(in.Add) + len(in.Remove)
		account.Prefetch(v, slices.Concat(in.Add, in.Remove))
		absent := func(user string) bool { return v.Get(account.Key(user)) == nil }
		in.Add, in.Remove = slices.DeleteFunc(in.Add, absent), slices.DeleteFunc(in.Remove, absent)
		in.Refused = slices.Collect(maps.Keys(s.backendRefusals(v, in.Conv.Kind, in.Conv.Team(v), in.Add)))
		return asked - len(in.Add) - len(in.Remove), nil
	})
	if err == nil {
		in.Unfit, err = s.unfitSuccessors(ctx, in.Conv, in.Remove)
	}
	return unknown, err
}

// backendRefusals returns the answer for each of some users whom the backend cannot add to a team's conversation.
func (s *Service) backendRefusals(from timeline.Source, k conv.Kind, team string, users []string) map[string]*problem.Error {
	refusals := chatlist.RefusalsAtLimit(from, k, users)
	for _, user := range s.outsiders(from, team, true, users) {
		refusals[user] = teamRefusal([]string{user})
	}
	return refusals
}

func (in *bulkCommand) plan() timeline.Plan {
	plan := timeline.Plan{Slot: in.Conv.Owner.Slot(), Lane: timeline.Bulk, Weight: len(in.Add) + len(in.Remove)}
	for _, user := range in.Add {
		plan.Reads = append(plan.Reads, membership.Key(in.Conv, user), membership.FormerKey(in.Conv, user))
	}
	return plan
}

func (s *Service) runBulk(tx *timeline.Tx, in *bulkCommand) (bulkResult, error) {
	c := in.Conv
	if _, err := in.Member(tx); err != nil {
		return bulkResult{}, err
	}
	leaving := slices.DeleteFunc(slices.Clone(in.Remove), func(user string) bool {
		_, isMember := membership.Find(tx, c, user)
		return !isMember
	})
	if len(leaving) > 0 {
		s.remove(tx, in.Actor, leaving, "removed", in.Unfit)
	}
	joining := conv.Without(membership.Newcomers(tx, c, in.Add), in.Refused...)
	if err := s.join(tx, in.Actor, joining); err != nil {
		return bulkResult{}, err
	}
	for _, user := range in.Add {
		if m, isMember := membership.Find(tx, c, user); isMember && in.Role != nil && m.Role != *in.Role && m.Role != membership.RoleOwner {
			s.setRole(tx, c, user, *in.Role)
		}
	}
	return bulkResult{Added: len(joining), Removed: len(leaving), Size: membership.Size(tx, c)}, nil
}
