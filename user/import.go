package user

import (
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type importedUser struct {
	User   string                   `json:"user" is:"required,user"`
	Name   api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom api.Optional[api.Custom] `json:"custom,omitzero"`
	account.TeamsEdit
}

func (u importedUser) setsProfile() bool {
	return u.Name.Set || u.Avatar.Set || u.Custom.Set || u.Teams.Set
}

// ImportedLine is a user in an import, and perhaps one of their relations.
type ImportedLine struct {
	importedUser
	Follows *string `json:"follows" is:"user"`
	Friend  *string `json:"friend" is:"user"`
}

// Check refuses what the tags cannot.
func (l ImportedLine) Check() error {
	c, field := l.change()
	switch {
	case l.Follows != nil && l.Friend != nil:
		return problem.Invalid.Errorf("a line takes follows or friend, not both")
	case field != "" && c.Them == c.Me:
		return problem.Invalid.Errorf("%s must be someone other than user", field)
	}
	return l.TeamsEdit.Check()
}

// Users returns those whom the line names.
func (l ImportedLine) Users() []string {
	if c, field := l.change(); field != "" {
		return []string{c.Me, c.Them}
	}
	return []string{l.User}
}

// change returns the line's relation and the field that holds it, if it has one.
func (l ImportedLine) change() (_ change, field string) {
	switch {
	case l.Follows != nil:
		return change{follow, l.User, *l.Follows}, "follows"
	case l.Friend != nil:
		return change{makeFriends, l.User, *l.Friend}, "friend"
	}
	return change{}, ""
}

// ImportUsers stores the profiles in some checked lines, and makes all whom they name, and some others.
func (r *Relations) ImportUsers(ctx context.Context, lines []ImportedLine, others []string) (created int, err error) {
	var changed []importedUser
	named := slices.Clone(others)
	for _, line := range lines {
		named = append(named, line.Users()...)
		if line.setsProfile() {
			changed = append(changed, line.importedUser)
		}
	}
	slices.Sort(named)
	absent, err := r.absent(ctx, slices.Compact(named))
	if err != nil {
		return 0, err
	}
	profiled := map[string]bool{}
	for _, u := range changed {
		profiled[u.User] = true
	}
	for _, user := range absent {
		if !profiled[user] {
			changed = append(changed, importedUser{User: user})
		}
	}
	return len(absent), timeline.ByShard(r.db, changed, func(u importedUser) timeline.Slot { return account.Slot(u.User) }, func(batch []importedUser) error {
		_, err := r.importUsers.Do(ctx, &batch)
		return err
	})
}

func (r *Relations) absent(ctx context.Context, users []string) ([]string, error) {
	return timeline.Read(ctx, r.db, func(v *timeline.View) ([]string, error) {
		account.Prefetch(v, users)
		return slices.DeleteFunc(users, func(user string) bool { return v.Get(account.Key(user)) != nil }), nil
	})
}

// ImportRelations stores those in some checked lines, whose users exist. It answers for each line.
func (r *Relations) ImportRelations(ctx context.Context, lines []ImportedLine) ([]*problem.Error, error) {
	var relations []change
	var lineOf []int
	for i, line := range lines {
		if c, field := line.change(); field != "" {
			relations, lineOf = append(relations, c), append(lineOf, i)
		}
	}
	results, err := r.changeAll(ctx, relations, true)
	refusals := make([]*problem.Error, len(lines))
	for i, result := range results {
		refusals[lineOf[i]] = result.Refusal
	}
	return refusals, err
}

func planImportedUsers(users *[]importedUser) timeline.Plan {
	plan := timeline.Plan{Slot: account.Slot((*users)[0].User), Lane: timeline.Bulk, Weight: len(*users)}
	for _, u := range *users {
		plan.Reads = append(plan.Reads, account.Key(u.User), account.TombstoneKey(u.User))
	}
	return plan
}

func (r *Relations) putImportedUsers(tx *timeline.Tx, users *[]importedUser) (api.Empty, error) {
	for _, u := range *users {
		if account.IsErased(tx, u.User) { // since the importer looked
			continue
		}
		if !u.setsProfile() {
			account.Create(tx, u.User)
			continue
		}
		a, _ := account.Get(tx, u.User)
		u.Name.Apply(&a.Name)
		u.Avatar.Apply(&a.Avatar)
		u.Apply(&a)
		carryAvatar(tx, r.files, u.User, a.Avatar, true)
		r.accounts.Put(tx, u.User, a)
		putCustom(tx, u.User, u.Custom)
	}
	return api.Empty{}, nil
}
