package user

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const autoFeedMode = "auto"

type ownEdit struct {
	Name   api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom api.Optional[api.Custom] `json:"custom,omitzero" doc:"Only the admin key may set it."`

	Privacy api.Optional[privacyEdit] `json:"privacy,omitzero" doc:"Changes the fields that it has. Null, for one or for all, brings back the server's default."`
}

type privacyEdit struct {
	Messages     api.Optional[string] `json:"messages,omitzero" is:"enum=anyone|request|contacts"`
	Invites      api.Optional[string] `json:"invites,omitzero" is:"enum=anyone|contacts"`
	Follows      api.Optional[string] `json:"follows,omitzero" is:"enum=anyone|request"`
	Discoverable api.Optional[bool]   `json:"discoverable,omitzero"`
}

func (privacyEdit) Schema() api.Schema { return api.Schema{Name: "PrivacyEdit"} }

func (e *ownEdit) applyPrivacy(p *account.Privacy) {
	if e.Privacy.Null {
		*p = account.Privacy{}
	}
	edit := e.Privacy.Value
	edit.Messages.Apply(&p.Messages)
	edit.Invites.Apply(&p.Invites)
	edit.Follows.Apply(&p.Follows)
	if edit.Discoverable.Null {
		p.Discoverable = nil
	} else if edit.Discoverable.Set {
		p.Discoverable = &edit.Discoverable.Value
	}
}

type profileEdit struct {
	User string `json:"user" is:"required,user"`
	ownEdit
	account.TeamsEdit
	Banned   api.Optional[bool]   `json:"banned,omitzero"`
	FeedMode api.Optional[string] `json:"feed_mode,omitzero" is:"enum=auto|push|pull"`

	BannedUntil api.Optional[api.Time] `json:"banned_until,omitzero" doc:"Bans the user until then, in place of any other ban. Null ends such a ban."`
	Hidden      api.Optional[bool]     `json:"hidden,omitzero" doc:"Keeps the user's posts, comments and likes from everyone else."`

	Issuer api.Optional[string] `json:"issuer,omitzero" is:"name" doc:"Which of several providers may sign in as the user: its entry in --jwt-issuer or in --jwks-url. Null means the first."`
}

func (e *profileEdit) plan() timeline.Plan {
	plan := account.Plan(&e.User)
	plan.Frees = e.Banned.Value || e.BannedUntil.Value != 0 || e.Hidden.Value
	return plan
}

func (p *Profiles) update(ctx context.Context, c api.Caller, r *ownEdit) (profile, error) {
	if r.Custom.Set && !c.Admin {
		return profile{}, problem.Forbidden.Errorf("only an admin sets custom")
	}
	if _, err := p.edit.Do(ctx, &profileEdit{User: c.User, ownEdit: *r}); err != nil {
		return profile{}, err
	}
	return p.me(ctx, c, nil)
}

type adminProfile struct {
	profile
	Banned   bool   `json:"banned" doc:"Whether a ban is in force."`
	FeedMode string `json:"feed_mode" is:"enum=auto|push|pull"`

	BannedUntil api.Time `json:"banned_until,omitzero" doc:"When the ban that is in force ends by itself."`
	Hidden      bool     `json:"hidden" is:"optional"`
	Issuer      string   `json:"issuer,omitzero" doc:"The provider that the user belongs to. Without it, that is the first one listed."`

	Feed jsontext.Value `json:"feed,omitzero" is:"as=FeedSide" doc:"Whether the user's posts are pushed or pulled, and why. A list leaves it out."`
}

func (adminProfile) Schema() api.Schema {
	return api.Schema{Name: "Account", Doc: "A user as the admin sees them."}
}

func (p *Profiles) asAdmin(user profile) adminProfile {
	a := user.account
	shown := adminProfile{profile: p.withSettings(user), Banned: a.IsBanned(time.Now()), FeedMode: cmp.Or(a.FeedMode, autoFeedMode), Hidden: a.Hidden, Issuer: a.Issuer}
	if shown.Banned {
		shown.BannedUntil = a.BannedUntil
	}
	return shown
}

func (p *Profiles) getAsAdmin(ctx context.Context, r *otherUser) (adminProfile, error) {
	found, err := p.get(ctx, api.Caller{Admin: true}, r)
	if err != nil {
		return adminProfile{}, err
	}
	shown := p.asAdmin(found)
	shown.Feed, err = p.feedSide(ctx, r.User)
	return shown, err
}

func (p *Profiles) put(ctx context.Context, e *profileEdit) (adminProfile, error) {
	if err := e.Check(); err != nil {
		return adminProfile{}, err
	}
	if err := p.accounts.Remake(ctx, e.User); err != nil {
		return adminProfile{}, err
	}
	if _, err := p.edit.Do(ctx, e); err != nil {
		return adminProfile{}, err
	}
	return p.getAsAdmin(ctx, &otherUser{e.User})
}

func (p *Profiles) editProfile(tx *timeline.Tx, e *profileEdit) (api.Empty, error) {
	if account.IsErased(tx, e.User) {
		return api.Empty{}, problem.Conflict.Errorf("user %s has just been erased", api.Quote(e.User))
	}
	a, _ := account.Get(tx, e.User)
	e.Name.Apply(&a.Name)
	e.Avatar.Apply(&a.Avatar)
	e.applyBan(&a)
	e.applyPrivacy(&a.Privacy)
	e.Apply(&a)
	e.Hidden.Apply(&a.Hidden)
	e.Issuer.Apply(&a.Issuer)
	e.FeedMode.Apply(&a.FeedMode)
	if a.FeedMode == autoFeedMode {
		a.FeedMode = ""
	}
	carryAvatar(tx, p.files, e.User, a.Avatar, false)
	p.accounts.Put(tx, e.User, a)
	putCustom(tx, e.User, e.Custom)
	if e.Banned.Value || e.BannedUntil.Value != 0 || e.Issuer.Set {
		recheck(tx, e.User)
	}
	return api.Empty{}, nil
}

func putCustom(tx *timeline.Tx, user string, custom api.Optional[api.Custom]) {
	if custom.Null {
		tx.Delete(customKey(user))
	} else if custom.Set {
		tx.Put(customKey(user), custom.Value)
	}
}

// applyBan leaves a user with one ban at most: for good, or for a while.
func (e *profileEdit) applyBan(a *account.Account) {
	if e.Banned.Set {
		a.Banned, a.BannedUntil = e.Banned.Value, 0
	}
	e.BannedUntil.Apply(&a.BannedUntil)
	if a.BannedUntil != 0 {
		a.Banned = false
	}
}

// recheck has the user's connections, on every node, check again whether the user may stay connected.
func recheck(tx *timeline.Tx, user string) {
	tx.Publish(bus.Message{Topic: account.Topic(user), Kind: bus.Recheck})
}

func (p *Profiles) serveRevoke(ctx context.Context, r *otherUser) (api.Empty, error) {
	through, err := p.revoke.Do(ctx, &r.User)
	if err == nil {
		account.AwaitRevoked(ctx, through)
	}
	return api.Empty{}, err
}

func revokeTokens(tx *timeline.Tx, user *string) (through int64, _ error) {
	a, exists := account.Get(tx, *user)
	if !exists {
		return 0, account.NotFound(*user)
	}
	a.RevokedThrough = max(a.RevokedThrough, tx.Now().Unix())
	account.Put(tx, *user, a)
	recheck(tx, *user)
	return a.RevokedThrough, nil
}

// avatarOf counts a user's avatar as their own use of a file, even if the backend set it for them.
func avatarOf(user string) files.Carrier {
	return files.Carrier{AvatarOf: account.Owner(user), By: user}
}

// carryAvatar is called before a user's account is stored with some avatar, or deleted.
func carryAvatar(tx *timeline.Tx, uploads *files.Service, user, avatar string, imported bool) {
	was, _ := account.Get(tx, user)
	carrier := avatarOf(user)
	carrier.Imported = imported
	uploads.Carry(tx, carrier, []string{was.Avatar}, []string{avatar})
}

// FindCarrier is a files.Finder.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	user, isUser := account.UserOf(key.Partition.Owner())
	if !isUser || key != account.Key(user) {
		return files.Carrier{}, nil
	}
	return avatarOf(user), []string{timeline.DecodeJSON[account.Account](s, value).Avatar}
}
