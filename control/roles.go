package control

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	metricsRole, supportRole, tokensRole = "metrics", "support", "tokens"

	ownKey, putUser, mintToken = "admin.me", "admin.user.put", "admin.token"
)

// roles give each role's entries, as a key's ops has them.
var roles = map[string][]string{
	metricsRole: {"metrics", "admin.status"},
	supportRole: {
		"admin.report.*", "admin.filter.*", "admin.user.list", "admin.user.get", putUser, "admin.user.recall", "admin.job.*",
		"admin.conversation.list", "admin.conversation.get", "admin.member.list", "admin.message.list", "admin.message.recall",
		"admin.post.delete", "admin.comment.delete",
	},
	"broadcast": {"admin.tag.*", "admin.notice.*"},
	tokensRole:  {putUser, mintToken},
}

// mainKeyOnly are the operations that no named key may call, since each would give it every right.
var mainKeyOnly = session.Only("admin.key.*", "admin.import", "admin.backup")

// banFields are all that the role support may change of a user, and all that the role tokens may not.
var banFields = []string{"banned", "banned_until", "hidden"}

func takesAdminKey(op *api.Operation) bool {
	return (op.Access == api.ForAdmin || op.Access == api.ForUsersOrAdmin) && session.NameOf(op) != ""
}

func entriesAllow(entries []string, op *api.Operation) bool {
	return takesAdminKey(op) && !mainKeyOnly.Allows(op) && session.Only(entries...).Allows(op)
}

// callableWith returns the names of the operations that a named key with these entries may call.
func callableWith(table []api.Operation, entries ...string) (names []string) {
	for _, op := range table {
		if entriesAllow(entries, &op) {
			names = append(names, session.NameOf(&op))
		}
	}
	return names
}

// PermitKey refuses an operation that a named key may not call.
func PermitKey(key *api.Key, op *api.Operation) error {
	if session.NameOf(op) == ownKey || entriesAllow(key.Ops, op) {
		return nil
	}
	return problem.Forbidden.Errorf("the key %s may not call %s", api.Quote(key.Name), op.Route)
}

// ReadsReports reports whether a named key may read reports, and so the files that only they carry.
func (p Policy) ReadsReports(key *api.Key) bool {
	return entriesAllow(key.Ops, p.byName["admin.report.get"]) || entriesAllow(key.Ops, p.byName["admin.report.list"])
}

type ownRights struct {
	Name    string   `json:"name" doc:"It is admin for --admin-key."`
	Role    string   `json:"role"`
	Ops     []string `json:"ops" doc:"The ID of each operation that the key may call."`
	BanOnly bool     `json:"ban_only,omitzero" doc:"Its admin.user.put may only ban and hide."`
}

func (ownRights) Schema() api.Schema { return api.Schema{Name: "KeyRights"} }

func (k *Keys) describeOwn(_ context.Context, c api.Caller, _ *api.Empty) (ownRights, error) {
	own := ownRights{Name: mainKey}
	if c.Key != nil {
		own = ownRights{Name: c.Key.Name, Role: c.Key.Role, BanOnly: c.Key.Role == supportRole}
	}
	for _, op := range k.table() {
		if takesAdminKey(&op) && (c.Key == nil || PermitKey(c.Key, &op) == nil) {
			own.Ops = append(own.Ops, session.NameOf(&op))
		}
	}
	return own, nil
}

// checkKey refuses what a named key may not do to a user, by an operation that it may otherwise call.
func (k *Keys) checkKey(ctx context.Context, key *api.Key, op *api.Operation, request any) error {
	name := session.NameOf(op)
	if name != putUser && name != mintToken {
		return nil
	}
	sent, err := asSent(request)
	if err != nil {
		return err
	}
	var edit struct {
		User   string                    `json:"user"`
		Teams  api.Optional[[]string]    `json:"teams"`
		Others map[string]jsontext.Value `json:",embed"`
	}
	if err := json.Unmarshal(sent, &edit); err != nil {
		return err
	}
	fields := slices.Collect(maps.Keys(edit.Others))
	isBan := func(field string) bool { return slices.Contains(banFields, field) }
	onlyBans := name == putUser && !edit.Teams.Set && len(slices.DeleteFunc(slices.Clone(fields), isBan)) == 0
	switch {
	case key.Role == supportRole && !onlyBans:
		return problem.Forbidden.Errorf("the role support may change only banned, banned_until and hidden")
	case key.Role == tokensRole && slices.ContainsFunc(fields, isBan):
		return problem.Forbidden.Errorf("the role tokens may not change banned, banned_until or hidden")
	case slices.Contains(edit.Teams.Value, account.EveryTeam):
		return problem.Forbidden.Errorf("only --admin-key puts a user in every team")
	}
	_, err = timeline.Read(ctx, k.db, func(v *timeline.View) (api.Empty, error) {
		switch a, exists := account.Get(v, edit.User); {
		case !exists && key.Role == supportRole: // the operation would make the user
			return api.Empty{}, account.NotFound(edit.User)
		case a.Teams.IsEvery() && !onlyBans:
			return api.Empty{}, problem.Forbidden.Errorf("only --admin-key changes, or mints a token for, a user who is in every team")
		}
		return api.Empty{}, nil
	})
	return err
}
