package conversation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// settings is a conversation's rules, and the little else that commands read with them. The zero settings
// are a group's defaults, and most conversations have no record.
type settings struct {
	Join, Invite, Post, History string
	SlowModeSeconds             uint64

	// HistoryWasOpen says that a member may have joined with all of the history.
	HistoryWasOpen bool
	// Concealed is the last message that any member has hidden or cleared. A channel does not keep it.
	Concealed uint64
	// Bans and Requests count the rows of those lists.
	Bans, Requests int64

	// Deleted is set by the backend, which erases the messages through Erased. Erasing lasts until they are gone.
	Deleted, Erasing bool
	Erased           uint64

	RetentionSeconds uint64
	Expiry           expiry

	Later codec.Rest
}

func (c conv) settingsKey() timeline.Key { return c.owner.Key("settings") }

func (c conv) settings(s timeline.Source) settings {
	return codec.Decode[settings](s.Get(c.settingsKey()))
}

func (c conv) changeSettings(tx *timeline.Tx, change func(*settings)) {
	before := c.settings(tx)
	after := before
	change(&after)
	if after != before {
		tx.Put(c.settingsKey(), codec.Encode(after))
	}
}

// The values of the settings.
const (
	byInvitation = "invite"
	openToAll    = "open"
	onRequest    = "request"

	admins  = "admins"
	members = "members"
	nobody  = "nobody"

	fromJoining = "joined"
	wholly      = "all"

	maxSlowMode = 24 * 60 * 60
)

// shownSettings has only RetentionSeconds for a direct conversation.
type shownSettings struct {
	Join             string  `json:"join,omitzero" is:"enum=invite|open|request"`
	Invite           string  `json:"invite,omitzero" is:"enum=admins|members"`
	Post             string  `json:"post,omitzero" is:"enum=members|admins|nobody"`
	History          string  `json:"history,omitzero" is:"enum=joined|all"`
	SlowModeSeconds  *uint64 `json:"slow_mode_seconds,omitzero"`
	RetentionSeconds uint64  `json:"retention_seconds" doc:"How long a new message lasts, or 0."`
}

// rules returns the settings with the defaults filled in.
func (c conv) rules(s timeline.Source) shownSettings {
	set, history := c.settings(s), fromJoining
	if !c.isJoined() {
		return shownSettings{RetentionSeconds: set.RetentionSeconds}
	}
	if c.kind == channel {
		history = wholly
	}
	return shownSettings{
		cmp.Or(set.Join, byInvitation), cmp.Or(set.Invite, admins), cmp.Or(set.Post, members), cmp.Or(set.History, history),
		&set.SlowModeSeconds, set.RetentionSeconds,
	}
}

// settingsEdit changes settings field by field. Null brings back the default.
type settingsEdit struct {
	Join            api.Optional[string] `json:"join,omitzero" is:"enum=invite|open|request" doc:"With open anyone may add themself, and with request ask to be."`
	Invite          api.Optional[string] `json:"invite,omitzero" is:"enum=admins|members" doc:"Who may add members and make invitations."`
	Post            api.Optional[string] `json:"post,omitzero" is:"enum=members|admins|nobody" doc:"Who may send. Anyone may react."`
	History         api.Optional[string] `json:"history,omitzero" is:"enum=joined|all" doc:"What those who join from now on may read."`
	SlowModeSeconds api.Optional[uint64] `json:"slow_mode_seconds,omitzero" is:"max=86400" doc:"How long a plain member waits between messages."`

	RetentionSeconds api.Optional[uint64] `json:"retention_seconds,omitzero" is:"max=315360000" doc:"How long the messages sent from now on last, or 0. It is a direct chat's only setting."`
}

func (e *settingsEdit) needsGroup() bool {
	return e != nil && (e.Join.Set || e.Invite.Set || e.Post.Set || e.History.Set || e.SlowModeSeconds.Set)
}

func (e *settingsEdit) check() error {
	if e == nil {
		return nil
	}
	oneOf := func(field string, given api.Optional[string], values ...string) error {
		if given.Set && !given.Null && !slices.Contains(values, given.Value) {
			return problem.Invalid.Errorf("settings.%s must be one of %s", field, strings.Join(values, ", "))
		}
		return nil
	}
	if e.SlowModeSeconds.Value > maxSlowMode {
		return problem.Invalid.Errorf("settings.slow_mode_seconds may be at most %d", maxSlowMode)
	}
	if e.RetentionSeconds.Value > maxRetentionSeconds {
		return problem.Invalid.Errorf("settings.retention_seconds may be at most %d, which is ten years", maxRetentionSeconds)
	}
	return cmp.Or(oneOf("join", e.Join, byInvitation, openToAll, onRequest), oneOf("invite", e.Invite, admins, members),
		oneOf("post", e.Post, members, admins, nobody), oneOf("history", e.History, fromJoining, wholly))
}

func (e *settingsEdit) applyTo(set *settings) {
	if e == nil {
		return
	}
	e.Join.Apply(&set.Join)
	e.Invite.Apply(&set.Invite)
	e.Post.Apply(&set.Post)
	e.History.Apply(&set.History)
	e.SlowModeSeconds.Apply(&set.SlowModeSeconds)
	e.RetentionSeconds.Apply(&set.RetentionSeconds)
	set.HistoryWasOpen = set.HistoryWasOpen || set.History == wholly
}

func (c conv) mayInvite(s timeline.Source, m member) bool {
	return m.Role >= roleAdmin || c.settings(s).Invite == members
}

// admitPost applies the settings that govern sending, and starts the sender's wait in slow mode.
func (a actor) admitPost(tx *timeline.Tx) error {
	c := a.Conv.host(tx)
	if !c.isJoined() || a.User == backend {
		return nil
	}
	set := c.settings(tx)
	m, _ := c.findMember(tx, a.User)
	switch {
	case set.Post == nobody:
		return problem.Forbidden.Errorf("nobody may send here")
	case set.Post == admins && m.Role < roleAdmin:
		return problem.Forbidden.Errorf("only admins may send here")
	case set.SlowModeSeconds == 0 || m.Role >= roleAdmin:
		return nil
	}
	pause := time.Duration(set.SlowModeSeconds) * time.Second
	if wait := min(m.LastSent.Time().Add(pause).Sub(tx.Now()), pause); wait > 0 {
		return &problem.Error{
			Code: problem.RateLimited, Message: fmt.Sprintf("slow mode allows one message in %d s", set.SlowModeSeconds), RetryAfterMS: wait.Milliseconds() + 1,
		}
	}
	m.LastSent = api.TimeOf(tx.Now())
	c.putMember(tx, a.User, m)
	return nil
}
