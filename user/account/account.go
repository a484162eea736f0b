// Package account keeps the record that makes a user exist, and the directory of all users.
package account

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

// Account is the part of a user that most requests read. It stays small.
type Account struct {
	Name     string `json:"name,omitzero"`
	Avatar   string `json:"avatar,omitzero"`
	Banned   bool   `json:"banned,omitzero"`
	FeedMode string `json:"feed_mode,omitzero"` // "push", "pull", or empty for auto
	// BannedUntil is when a ban that ends by itself does.
	BannedUntil api.Time `json:"banned_until,omitzero"`
	// Hidden keeps the user's posts, comments and likes from everyone else.
	Hidden bool `json:"hidden,omitzero"`
	// Issuer names the provider that the user belongs to. Without it, that is the first one listed.
	Issuer  string  `json:"issuer,omitzero"`
	Teams   Teams   `json:"teams,omitzero"`
	Privacy Privacy `json:"privacy,omitzero"`
	// RemadeAt is when the ID, which was an erased user's, was given to this one.
	RemadeAt api.Time `json:"remade_at,omitzero"`
	// RevokedThrough is the last second, in Unix time, whose tokens are refused.
	RevokedThrough int64                  `json:"revoked_through,omitzero"`
	Unknown        timeline.UnknownFields `json:",embed"`
}

// IsBanned reports whether the user is banned at this time, for good or for a while.
func (a Account) IsBanned(now time.Time) bool { return a.Banned || a.BannedUntil > api.TimeOf(now) }

const ownerPrefix = "user:"

// Owner owns a user's timelines and records.
func Owner(user string) timeline.Owner { return timeline.NewOwner(ownerPrefix + user) }

// Slot returns the slot of a user's owner.
func Slot(user string) timeline.Slot { return timeline.SlotOf(ownerPrefix + user) }

// UserOf is the inverse of Owner.
func UserOf(owner timeline.Owner) (string, bool) { return strings.CutPrefix(owner.Name(), ownerPrefix) }

// Topic is where the bus carries what is meant for a user's connections.
func Topic(user string) string { return ownerPrefix + user }

// TopicOf is Topic for a caller that has the owner.
func TopicOf(owner timeline.Owner) string { return owner.Name() }

// Plan is that of a command that writes to one user.
func Plan(user *string) timeline.Plan { return timeline.Plan{Slot: Slot(*user)} }

// Key names a user's account.
func Key(user string) timeline.Key { return Owner(user).Key("account") }

// Directory lists the users of one slot: a row for each, named by the ID.
func Directory(slot timeline.Slot) timeline.Partition { return slot.Owner("directory").Home() }

// Get returns an account, and whether the user exists.
func Get(s timeline.Source, user string) (Account, bool) {
	return timeline.GetJSON[Account](s, Key(user))
}

// Put stores an account, which creates the user if they are new. It does nothing for one who is erased.
func Put(tx *timeline.Tx, user string, a Account) {
	was, exists := Get(tx, user)
	if !exists && IsErased(tx, user) {
		return
	}
	var listing []byte
	if naming := NamingOf(tx, user, a); !exists || naming != NamingOf(tx, user, was) {
		naming.Was, naming.New = was.Name, !exists
		Namings(tx.Shard()).Append(tx, naming)
		listing = []byte(announced)
	}
	if !exists {
		tx.Put(Directory(Slot(user)).Key(user), listing)
	}
	moveMember(tx, user, was.Teams, a.Teams)
	if exists && a.Privacy.Messages != was.Privacy.Messages {
		tx.Publish(bus.Message{Topic: ErasureTopic, Kind: bus.Event})
	}
	timeline.PutJSON(tx, Key(user), a)
}

// AwaitRevoked returns after the last second whose tokens are refused, so that the next token to be issued is good.
func AwaitRevoked(ctx context.Context, through int64) {
	const longest = 2 * time.Second // however far ahead the writer's clock is
	clock.Sleep(ctx, min(time.Until(time.Unix(through+1, 0)), longest))
}

// Create makes a user unless they exist.
func Create(tx *timeline.Tx, user string) {
	if tx.Get(Key(user)) == nil {
		Put(tx, user, Account{})
	}
}

// Prefetch reads the accounts of many users at once.
func Prefetch(s timeline.Source, users []string) {
	keys := make([]timeline.Key, len(users))
	for i, user := range users {
		keys[i] = Key(user)
	}
	s.Prefetch(keys...)
}

// Profiles returns the users of a list. They may repeat.
func Profiles(s timeline.Source, users []string) map[string]api.Profile {
	Prefetch(s, users)
	profiles := map[string]api.Profile{}
	for _, user := range users {
		if _, done := profiles[user]; !done {
			a, _ := Get(s, user)
			profiles[user] = api.Profile{Name: a.Name, Avatar: a.Avatar}
		}
	}
	return profiles
}

// Size is about how many bytes some users add to a page.
func Size(s timeline.Source, users ...string) (bytes int) {
	if len(users) > 1 {
		Prefetch(s, users)
	}
	for _, user := range users {
		bytes += 32 + len(user) + len(s.Get(Key(user)))
	}
	return bytes
}

// ProfilesOf is Profiles for items that each name one user.
func ProfilesOf[Item any](s timeline.Source, items []Item, user func(Item) string) map[string]api.Profile {
	users := make([]string, len(items))
	for i, item := range items {
		users[i] = user(item)
	}
	return Profiles(s, users)
}

// NotFound is the error for addressing a user who does not exist.
func NotFound(user string) error {
	return problem.NotFound.Errorf("user %s does not exist: a user exists from their first token", api.Quote(user))
}

// Registry creates users and says whether they exist.
type Registry struct {
	db         *timeline.DB
	rows       timeline.Reader
	create     *timeline.Command[Newcomer, api.Empty]
	setTeams   *timeline.Command[teamsChange, api.Empty]
	onLeftTeam []func(tx *timeline.Tx, user, team string)
	footprints *timeline.Fanout
	known      *Memo
	eraser     Eraser

	mu    sync.Mutex
	memos []*Memo
}

// NewRegistry defines the registry's commands and fan-out, and the kind of Namings. The caller subscribes it to ErasureTopic.
// rows reads the DB, and may be a cache that is never stale.
func NewRegistry(db *timeline.DB, rows timeline.Reader) *Registry {
	timeline.Declare(db, namingKind)
	r := &Registry{db: db, rows: rows}
	r.known = r.NewMemo()
	r.footprints = timeline.NewFanout(db, timeline.FanoutSpec{Name: "account.footprint", Lane: timeline.Feed, Owner: Owner, Land: r.landFootprint})
	r.create = timeline.Define(db, "account.create", func(n *Newcomer) timeline.Plan { return Plan(&n.User) }, createNewcomer)
	r.setTeams = timeline.Define(db, "account.set_teams", func(c *teamsChange) timeline.Plan { return Plan(&c.User) }, r.runSetTeams)
	return r
}

// Newcomer is a user, with what their first token decides about their account.
type Newcomer struct {
	User   string
	Issuer string
	// Teams are as the token has them, and unchecked.
	Teams Teams `json:",omitzero"`
}

func createNewcomer(tx *timeline.Tx, n *Newcomer) (api.Empty, error) {
	if IsErased(tx, n.User) {
		return api.Empty{}, Erased(n.User)
	}
	if tx.Get(Key(n.User)) != nil {
		return api.Empty{}, nil
	}
	a := Account{Issuer: n.Issuer}
	edit := TeamsEdit{api.Optional[Teams]{Set: n.Teams != nil, Value: n.Teams}}
	if api.Validate(&edit) != nil || slices.Contains(n.Teams, EveryTeam) {
		return api.Empty{}, problem.Unauthorized.Errorf("the token's claim im_teams must be a team's name or a list of up to 100, and cannot grant %s", EveryTeam)
	}
	edit.Apply(&a)
	Put(tx, n.User, a)
	return api.Empty{}, nil
}

// RequireNow is Require for one user, and does not go by memory, which may lag behind an erasure on another node.
func (r *Registry) RequireNow(ctx context.Context, user string) error {
	records, err := r.rows.Get(ctx, Key(user))
	if err == nil && records[0] == nil {
		return NotFound(user)
	}
	return err
}

// Ensure returns a user's account as it is now, and creates it if need be. An erased user is not found.
func (r *Registry) Ensure(ctx context.Context, user string) (Account, error) {
	return r.EnsureAs(ctx, Newcomer{User: user})
}

// EnsureAs is Ensure that says how the user starts, if they are new.
func (r *Registry) EnsureAs(ctx context.Context, n Newcomer) (Account, error) {
	a, exists, err := r.read(ctx, n.User)
	if err != nil || exists {
		return a, err
	}
	tombstone, err := r.db.Get(ctx, TombstoneKey(n.User))
	if err != nil {
		return a, err
	}
	if tombstone[0] != nil {
		return a, Erased(n.User)
	}
	created := n // a copy, so that n stays off the heap for a user who exists
	if _, err := r.create.Do(ctx, &created); err != nil {
		return a, err
	}
	// Another provider's token may have created the user first.
	if a, exists, err = r.read(ctx, n.User); err == nil && !exists {
		return a, Erased(n.User)
	}
	return a, err
}

func (r *Registry) read(ctx context.Context, user string) (a Account, exists bool, err error) {
	a, err = timeline.Read(ctx, r.db, func(v *timeline.View) (a Account, _ error) {
		a, exists = Get(v, user)
		return a, nil
	})
	return a, exists, err
}

// RequireEver is Require for one user, who may have been erased.
func (r *Registry) RequireEver(ctx context.Context, field, user string) error {
	refusal := r.Require(ctx, field, user)
	if !problem.NotFound.Is(refusal) {
		return refusal
	}
	tombstone, err := r.db.Get(ctx, TombstoneKey(user))
	if err != nil || tombstone[0] != nil {
		return err
	}
	return refusal
}

// Require checks that the IDs in a request's field are well formed and that the users exist.
func (r *Registry) Require(ctx context.Context, field string, users ...string) error {
	var unsure []string
	known := r.known.Names()
	for _, user := range users {
		if known.Has(user) {
			continue
		}
		if err := api.CheckID(field, user); err != nil {
			return err
		}
		unsure = append(unsure, user)
	}
	if len(unsure) == 0 {
		return nil
	}
	_, err := timeline.Read(ctx, r.db, func(v *timeline.View) (api.Empty, error) {
		Prefetch(v, unsure)
		for _, user := range unsure {
			if v.Get(Key(user)) == nil {
				return api.Empty{}, NotFound(user)
			}
			known.Add(user, struct{}{})
		}
		return api.Empty{}, nil
	})
	return err
}

// Rules returns what imserver check knows of accounts, the directory and the members of teams.
func Rules() check.Rules {
	return check.Rules{Reconcile: func(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
		return append(reconcile(s, key, value), reconcileTeams(s, key)...)
	}}
}

func reconcile(s timeline.Source, key timeline.Key, _ []byte) []check.Finding {
	owner := key.Partition.Owner()
	if key.Partition == Directory(owner.Slot()) && s.Get(Key(key.Row)) == nil {
		return check.Lost(owner, func(tx *timeline.Tx) { Create(tx, key.Row) }, "%q lacks the account, with its name and any ban", key.Row)
	}
	user, isUser := UserOf(owner)
	if listing := Directory(owner.Slot()).Key(user); isUser && key == Key(user) && s.Get(listing) == nil {
		return check.Found(owner, func(tx *timeline.Tx) { tx.Put(listing, nil) }, "the directory of users lacks %q", user)
	}
	return nil
}
