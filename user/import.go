package user

import (
	"bytes"
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

type importedUser struct {
	User   string                   `json:"user" is:"required,user"`
	Name   api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom api.Optional[api.Custom] `json:"custom,omitzero"`
	Banned api.Optional[bool]       `json:"banned,omitzero"`
	account.TeamsEdit
}

func (u importedUser) setsProfile() bool {
	return u.Name.Set || u.Avatar.Set || u.Custom.Set || u.Teams.Set || u.Banned.Set
}

// ImportedLine is a user in an import, and perhaps some of their relations.
type ImportedLine struct {
	importedUser
	Follows *string   `json:"follows" is:"user"`
	Friend  *string   `json:"friend" is:"user"`
	Blocks  oneOrMore `json:"blocks" is:"user,max=2000"`
}

// oneOrMore is an array of strings, or one by itself.
type oneOrMore []string

func (all *oneOrMore) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return json.UnmarshalDecode(d, (*[]string)(all))
	}
	*all = oneOrMore{""}
	return json.UnmarshalDecode(d, &(*all)[0])
}

// Check refuses what the tags cannot.
func (l ImportedLine) Check() error {
	switch {
	case l.Follows != nil && l.Friend != nil:
		return problem.Invalid.Errorf("a line takes follows or friend, not both")
	case slices.Contains(l.Users()[1:], l.User):
		return problem.Invalid.Errorf("follows, friend and blocks must be someone other than user")
	}
	return l.TeamsEdit.Check()
}

// Users returns those whom the line names, the user first.
func (l ImportedLine) Users() []string {
	users := []string{l.User}
	for _, c := range l.changes() {
		users = append(users, c.Them)
	}
	return users
}

func (l ImportedLine) changes() (all []change) {
	if l.Follows != nil {
		all = append(all, change{follow, l.User, *l.Follows})
	}
	if l.Friend != nil {
		all = append(all, change{makeFriends, l.User, *l.Friend})
	}
	for _, user := range l.Blocks {
		all = append(all, change{block, l.User, user})
	}
	return all
}

// ImportUsers stores the profiles in some checked lines, and makes all whom they name, and some others.
func (r *Relations) ImportUsers(ctx context.Context, mode importfile.Mode, lines []ImportedLine, others []string) (created int, err error) {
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
	if mode.DryRun != nil {
		return tryUsers(ctx, mode, changed)
	}
	return len(absent), timeline.ByShard(r.db, changed, func(u importedUser) timeline.Slot { return account.Slot(u.User) }, func(batch []importedUser) error {
		_, err := r.importUsers.Do(ctx, &batch)
		return err
	})
}

// tryUsers keeps what later lines of a dry run go by: that the users exist, and their teams.
func tryUsers(ctx context.Context, mode importfile.Mode, users []importedUser) (created int, err error) {
	keys := make([]timeline.Key, len(users))
	for i, u := range users {
		keys[i] = account.Key(u.User)
	}
	_, err = mode.Try(ctx, keys, len(users), func(i int) error {
		a, exists := account.Get(mode.DryRun, users[i].User)
		if !exists {
			created++
		}
		users[i].Apply(&a)
		mode.DryRun.Put(keys[i], timeline.EncodeJSON(mode.DryRun, account.Account{Teams: a.Teams}))
		return nil
	})
	return created, err
}

func (r *Relations) absent(ctx context.Context, users []string) ([]string, error) {
	return timeline.Read(ctx, r.db, func(v *timeline.View) ([]string, error) {
		account.Prefetch(v, users)
		return slices.DeleteFunc(users, func(user string) bool { return v.Get(account.Key(user)) != nil }), nil
	})
}

// ImportRelations stores those in some checked lines, whose users exist. It answers for each line.
func (r *Relations) ImportRelations(ctx context.Context, mode importfile.Mode, lines []ImportedLine) ([]*problem.Error, error) {
	var relations []change
	var lineOf []int
	for i, line := range lines {
		for _, c := range line.changes() {
			relations, lineOf = append(relations, c), append(lineOf, i)
		}
	}
	changeAll := r.changeAll
	if mode.DryRun != nil {
		changeAll = r.tryChanges
	}
	results, err := changeAll(ctx, relations, true)
	refusals := make([]*problem.Error, len(lines))
	for i, result := range results {
		refusals[lineOf[i]] = cmp.Or(refusals[lineOf[i]], result.Refusal)
	}
	return refusals, err
}

// tryChanges is changeAll for a dry run. It goes by the limits and blocks that are stored.
func (r *Relations) tryChanges(ctx context.Context, all []change, _ bool) ([]changeResult, error) {
	return timeline.Read(ctx, r.db, func(v *timeline.View) ([]changeResult, error) {
		results := checkLimits(v, all)
		for i, err := range timeline.Map(v, all, func(c change) error { _, err := c.applyTo(relation.Get(v, c.Me, c.Them)); return err }) {
			if err != nil {
				results[i].Refusal = problem.From(err)
			}
		}
		return results, nil
	})
}

// importedPairKey names a Pair of all that imports have met between two users, as the lower ID sees it.
func importedPairKey(c change) timeline.Key { return relation.Owner(c.Me, c.Them).Key("imported") }

// isFirstImport notes an imported change, and reports whether to make it: not if the pair has had it before.
func (c change) isFirstImport(tx *timeline.Tx, was relation.Pair) bool {
	made, _ := c.applyTo(relation.Pair{}) // only a block refuses
	if c.Me > c.Them {
		made, was = made.Flipped(), was.Flipped()
	}
	record := tx.Get(importedPairKey(c))
	had := codec.Decode[relation.Pair](record)
	if record == nil && hasEndedSome(was) { // which an import that kept no record may have made
		had.Mine, had.Theirs = relation.Follows|relation.Befriends, relation.Follows|relation.Befriends
	}
	had.Mine, had.Theirs = had.Mine|was.Mine, had.Theirs|was.Theirs
	tx.Put(importedPairKey(c), codec.Encode(relation.Pair{Mine: had.Mine | made.Mine, Theirs: had.Theirs | made.Theirs}))
	return made.Mine&^had.Mine != 0 || made.Theirs&^had.Theirs != 0
}

// hasEndedSome reports whether a pair has changed more often than it takes to make what it has. Making a relation
// and ending it take two changes, and a friendship that was asked for and accepted takes only one to spare.
func hasEndedSome(p relation.Pair) bool {
	const oneSided = relation.Follows | relation.AsksToFollow | relation.Blocks
	fewest := bits.OnesCount64(uint64(p.Mine&oneSided)) + bits.OnesCount64(uint64(p.Theirs&oneSided|(p.Mine|p.Theirs)&relation.Befriends))
	return p.Version >= uint64(fewest)+2
}

// importedFactsKey names the latest facts that imports have met about a user's profile.
func importedFactsKey(user string) timeline.Key { return account.Owner(user).Key("imported") }

const maxImportedFacts = 256

// keepNew leaves a line with only the values that no import has brought before. Nor does a field's first import
// replace what the user has, which may be their own change to what an import that kept no record had set.
func (u *importedUser) keepNew(tx *timeline.Tx, a account.Account) {
	facts := tx.Get(importedFactsKey(u.User))
	isNew := func(field string, value any) bool {
		fact := []byte(importfile.Fact(tx, field, value))
		if bytes.Contains(facts, fact) {
			return false
		}
		facts = slices.Concat(facts[max(len(facts)-maxImportedFacts*len(fact), 0):], fact)
		return true
	}
	replaces := func(field string, value any, isEmpty bool) bool {
		isFirst := isNew("field", field)
		return isNew(field, value) && (isEmpty || !isFirst)
	}
	u.Name.Set = u.Name.Set && replaces("name", u.Name, a.Name == "")
	u.Avatar.Set = u.Avatar.Set && replaces("avatar", u.Avatar, a.Avatar == "")
	u.Banned.Set = u.Banned.Set && replaces("banned", u.Banned, !a.IsBanned(tx.Now()) || u.Banned.Value)
	if u.Custom.Set && !replaces("custom", u.Custom, tx.Get(customKey(u.User)) == nil) {
		u.Custom = api.Optional[api.Custom]{}
	}
	if u.Teams.Set && !isNew("teams", u.Teams) {
		u.TeamsEdit = account.TeamsEdit{}
	}
	tx.Put(importedFactsKey(u.User), facts)
}

func planImportedUsers(users *[]importedUser) timeline.Plan {
	plan := timeline.Plan{Slot: account.Slot((*users)[0].User), Lane: timeline.Bulk, Weight: len(*users)}
	for _, u := range *users {
		plan.Reads = append(plan.Reads, account.Key(u.User), account.TombstoneKey(u.User))
		if u.setsProfile() {
			plan.Reads = append(plan.Reads, importedFactsKey(u.User))
		}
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
		u.keepNew(tx, a)
		(&profileEdit{Banned: u.Banned}).applyBan(&a)
		u.Name.Apply(&a.Name)
		u.Avatar.Apply(&a.Avatar)
		u.Apply(&a)
		carryAvatar(tx, r.files, u.User, a.Avatar, true)
		r.accounts.Put(tx, u.User, a)
		putCustom(tx, u.User, u.Custom)
		if u.Banned.Set {
			recheck(tx, u.User)
		}
	}
	return api.Empty{}, nil
}
