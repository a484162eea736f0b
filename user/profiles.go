package user

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/user/reach"
)

// customKey names a user's custom. It is apart from the account, which every request reads.
func customKey(user string) timeline.Key { return account.Owner(user).Key("custom") }

// Profiles serves users' profiles, and what the admin does to users.
type Profiles struct {
	db        *timeline.DB
	reach     reach.Rules
	accounts  *account.Registry
	sessions  *session.Service
	files     *files.Service
	edit      *timeline.Command[profileEdit, api.Empty]
	revoke    *timeline.Command[string, int64]
	leaveTeam *timeline.Command[teamInSlot, int]
	index     *indexer
	feedSide  FeedSide
}

// FeedSide says, as JSON, whether an author is pushed or pulled.
type FeedSide func(ctx context.Context, user string) (jsontext.Value, error)

// NewProfiles defines the commands, before the DB starts.
func NewProfiles(db *timeline.DB, rules reach.Rules, accounts *account.Registry, sessions *session.Service, uploads *files.Service, feedSide FeedSide) *Profiles {
	p := &Profiles{db: db, reach: rules, accounts: accounts, sessions: sessions, files: uploads, index: newIndexer(db, rules), feedSide: feedSide}
	p.edit = timeline.Define(db, "user.edit", (*profileEdit).plan, p.editProfile)
	p.revoke = timeline.Define(db, "user.revoke", timeline.Freeing(account.Plan), revokeTokens)
	p.leaveTeam = timeline.Define(db, "user.leave_team", func(in *teamInSlot) timeline.Plan { return personal.Plan(in.Slot, leaversPerCommand) }, p.runLeaveTeam)
	return p
}

type profile struct {
	ID     string     `json:"id" is:"user"`
	Name   string     `json:"name"`
	Avatar string     `json:"avatar"`
	Custom api.Custom `json:"custom"`
	session.Presence

	Teams   api.Optional[account.Teams] `json:"teams,omitzero" doc:"Only for the user themselves and the admin. Null in the pool."`
	Privacy account.Privacy             `json:"privacy,omitzero" doc:"Only for the user themselves and the admin."`

	account account.Account
}

func (profile) Schema() api.Schema { return api.Schema{Name: "User"} }

// read returns those of the users who exist for the viewer, who is empty for the admin, up to a page's bytes,
// and how many it went through.
func (p *Profiles) read(ctx context.Context, viewer string, users []string) (found []profile, through int, _ error) {
	found, err := timeline.Read(ctx, p.db, func(v *timeline.View) (found []profile, _ error) {
		found, through = timeline.Fill(v, users, func(user string) (profile, int) {
			v.Prefetch(account.Key(user), customKey(user), account.Key(viewer))
			a, exists := account.Get(v, user)
			if !exists || viewer != "" && viewer != user && !p.reach.Overlap(reach.TeamsOf(v, viewer), a.Teams) {
				return profile{}, 0
			}
			custom := v.Get(customKey(user))
			return profile{ID: user, Name: a.Name, Avatar: a.Avatar, Custom: custom, account: a}, len(user) + len(a.Name) + len(a.Avatar) + len(custom)
		})
		return found, nil
	})
	if err != nil {
		return nil, 0, err
	}
	shown := make([]string, len(found))
	for i, user := range found {
		shown[i] = user.ID
	}
	presences, err := p.sessions.Presences(ctx, viewer, shown)
	for i, presence := range presences {
		found[i].Presence = presence
	}
	return found, through, err
}

func (p *Profiles) get(ctx context.Context, c api.Caller, r *otherUser) (profile, error) {
	found, _, err := p.read(ctx, c.User, []string{r.User})
	switch {
	case err != nil:
		return profile{}, err
	case len(found) == 0:
		return profile{}, account.NotFound(r.User)
	}
	return found[0], nil
}

func (p *Profiles) me(ctx context.Context, c api.Caller, _ *api.Empty) (profile, error) {
	found, err := p.get(ctx, c, &otherUser{c.User})
	return p.withSettings(found), err
}

// withSettings adds what no other user is shown.
func (p *Profiles) withSettings(user profile) profile {
	user.Teams = api.Optional[account.Teams]{Set: true, Null: user.account.Teams.InPool(), Value: user.account.Teams}
	user.Privacy = p.reach.PrivacyOf(user.account)
	return user
}

// Show returns what anyone may see of a user's profile, their presence aside.
func (p *Profiles) Show(ctx context.Context, user string) (jsontext.Value, error) {
	found, err := p.get(ctx, api.Caller{}, &otherUser{user})
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"id": found.ID, "name": found.Name, "avatar": found.Avatar, "custom": found.Custom}, json.Deterministic(true))
}

type profilesRequest struct {
	IDs []string `json:"id" is:"user,max=500" doc:"In a query, repeat it for each user."`
	api.Page
}

// list serves all of the IDs unless it is given a limit, since the caller has already said how many it wants.
func (p *Profiles) list(ctx context.Context, c api.Caller, r *profilesRequest) (list api.List[profile], _ error) {
	var users []string
	for _, user := range r.IDs {
		if !slices.Contains(users, user) {
			users = append(users, user)
		}
	}
	cursors := api.CursorsOf[uint64]("users", c.User, strings.Join(users, "\x00"))
	passed, err := cursors.Parse(r.Cursor)
	if err != nil {
		return list, err
	}
	from := int(min(passed, uint64(len(users))))
	page := users[from:]
	if r.Limit > 0 {
		page = page[:min(len(page), r.Size())]
	}
	found, through, err := p.read(ctx, c.User, page)
	list = api.List[profile]{
		Items: found, HasMore: from+through < len(users), Users: namesOf(found),
		NextCursor: cursors.At(uint64(from + through)),
	}
	return list, err
}

// namesOf returns a list's field users.
func namesOf(found []profile) map[string]api.Profile {
	users := map[string]api.Profile{}
	for _, user := range found {
		users[user.ID] = api.Profile{Name: user.Name, Avatar: user.Avatar}
	}
	return users
}
