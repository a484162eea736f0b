package account

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
)

// TeamsEdit is the part of a request that sets a user's teams.
type TeamsEdit struct {
	Teams api.Optional[Teams] `json:"teams,omitzero" is:"id,max=100" doc:"Replaces the user's teams. Null puts them in the pool, [] leaves them nobody to reach, and [\"*\"] puts them in every team and in the pool."`
}

// Check refuses what the tags cannot.
func (e TeamsEdit) Check() error {
	if slices.Contains(e.Teams.Value, EveryTeam) && !e.Teams.Value.sorted().IsEvery() {
		return problem.Invalid.Errorf("teams may hold %s only by itself", EveryTeam)
	}
	return nil
}

// Apply updates an account, which Registry.Put must then store.
func (e TeamsEdit) Apply(a *Account) {
	if e.Teams.Null {
		a.Teams = nil
	} else if e.Teams.Set {
		a.Teams = e.Teams.Value.sorted()
	}
}

// sorted returns a copy without repeats, which is never nil.
func (t Teams) sorted() Teams {
	return append(Teams{}, slices.Compact(slices.Sorted(slices.Values(t)))...)
}

// OnLeftTeam registers, before the DB starts, what a feature does when a user leaves a team. left runs in the
// commit that has just stored the account, and so holds the user's slot. The team is Pool for a user who leaves
// the pool. It is EveryTeam for one who loses that, and so has left all but the teams that they have now.
// An erasure does not call it.
//
// What a feature does when a whole team is deleted is its personal.Part's EraseTeam.
func (r *Registry) OnLeftTeam(left func(tx *timeline.Tx, user, team string)) {
	r.onLeftTeam = append(r.onLeftTeam, left)
}

// Put is the function of that name, for an account whose teams may have changed.
func (r *Registry) Put(tx *timeline.Tx, user string, a Account) {
	was, existed := Get(tx, user)
	Put(tx, user, a)
	if existed && was.Teams.InPool() && !a.Teams.InPool() { // the gate remembers who is in the pool
		tx.Publish(bus.Message{Topic: ErasureTopic, Kind: bus.Event})
	}
	if !existed || a.Teams.IsEvery() {
		return
	}
	lost := slices.DeleteFunc(slices.Clone(was.Teams), a.Teams.Has)
	if was.Teams.InPool() && !a.Teams.InPool() {
		lost = Teams{Pool}
	}
	for _, team := range lost {
		for _, left := range r.onLeftTeam {
			left(tx, user, team)
		}
	}
}

type teamsChange struct {
	User string `json:"user"`
	TeamsEdit
}

// SetTeams changes a user's teams. A new user starts with them, and so is never in the pool by accident.
func (r *Registry) SetTeams(ctx context.Context, user string, edit TeamsEdit) error {
	if err := edit.Check(); err != nil {
		return err
	}
	_, err := r.setTeams.Do(ctx, &teamsChange{user, edit})
	return err
}

func (r *Registry) runSetTeams(tx *timeline.Tx, c *teamsChange) (api.Empty, error) {
	if IsErased(tx, c.User) {
		return api.Empty{}, Erased(c.User)
	}
	a, _ := Get(tx, c.User)
	c.Apply(&a)
	r.Put(tx, c.User, a)
	return api.Empty{}, nil
}

const membersPrefix = "team/"

// TeamMembers lists the users of one slot who were given a team by name: a row for each, named by the ID.
func TeamMembers(team string, slot timeline.Slot) timeline.Partition {
	return Directory(slot).Owner().Part(membersPrefix + team)
}

func memberKey(team, user string) timeline.Key { return TeamMembers(team, Slot(user)).Key(user) }

// PresenceTopic is where the bus says that a user's presence, or who may see it, has changed.
func PresenceTopic(user string) string { return "presence:" + user }

// TeamsTopic is where the bus says that a user's teams have changed.
func TeamsTopic(user string) string { return "teams:" + user }

// moveMember follows a change of a user's teams.
func moveMember(tx *timeline.Tx, user string, was, now Teams) {
	if slices.Equal(was, now) && was.InPool() == now.InPool() {
		return
	}
	for _, team := range was {
		if !now.Has(team) {
			tx.Delete(memberKey(team, user))
		}
	}
	for _, team := range now {
		if !was.Has(team) {
			tx.Put(memberKey(team, user), nil)
		}
	}
	tx.Publish(bus.Message{Topic: TeamsTopic(user), Kind: bus.Event})
	tx.Publish(bus.Message{Topic: PresenceTopic(user), Kind: bus.Event})
}

func reconcileTeams(s timeline.Source, key timeline.Key) (found []check.Finding) {
	owner := key.Partition.Owner()
	if team, isMembers := strings.CutPrefix(string(key.Partition), string(TeamMembers("", owner.Slot()))); isMembers {
		if a, _ := Get(s, key.Row); !a.Teams.Has(team) {
			return check.Found(owner, func(tx *timeline.Tx) { tx.Delete(key) }, "the team %q lists %q, who is not in it", team, key.Row)
		}
	}
	if user, isUser := UserOf(owner); isUser && key == Key(user) {
		a, _ := Get(s, user)
		for _, team := range a.Teams {
			if member := memberKey(team, user); s.Get(member) == nil {
				found = append(found, check.Found(owner, func(tx *timeline.Tx) { tx.Put(member, nil) }, "the team %q lacks %q", team, user)...)
			}
		}
	}
	return found
}
