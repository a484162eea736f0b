package account

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

// EveryTeam, as a user's only team, puts them in every team and in the pool.
const EveryTeam = "*"

// Pool is the team of a conversation or a post that has none.
const Pool = ""

// Teams are a user's teams, sorted. With nil the user is in the pool. With an empty list they have lost their
// last team, and reach nobody.
type Teams []string

// InPool reports whether the user was never given a team, or was put back.
func (t Teams) InPool() bool { return t == nil }

// IsEvery reports whether the user is in every team and in the pool.
func (t Teams) IsEvery() bool { return len(t) == 1 && t[0] == EveryTeam }

// Has reports whether the user was given a team by name.
func (t Teams) Has(team string) bool {
	_, found := slices.BinarySearch(t, team)
	return found
}

// Privacy says who may contact a user. A field that is empty has the server's default.
type Privacy struct {
	Messages     string `json:"messages,omitzero" is:"enum=anyone|request|contacts" doc:"Who may write to the user or call them."`
	Invites      string `json:"invites,omitzero" is:"enum=anyone|contacts" doc:"Who may put the user in a group or a channel."`
	Follows      string `json:"follows,omitzero" is:"enum=anyone|request" doc:"With request, the user approves each follower."`
	Discoverable *bool  `json:"discoverable,omitzero" doc:"Whether the pool's directory lists the user."`
}

// Schema names the type.
func (Privacy) Schema() api.Schema { return api.Schema{Name: "Privacy"} }

// Set reads the value of a flag, such as "messages=request,discoverable=true".
func (p *Privacy) Set(list string) error {
	choices := map[string]*string{"messages": &p.Messages, "invites": &p.Invites, "follows": &p.Follows}
	for _, setting := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		name, value, _ := strings.Cut(setting, "=")
		discoverable, notBool := strconv.ParseBool(value)
		switch {
		case name == "discoverable" && notBool == nil:
			p.Discoverable = &discoverable
		case choices[name] != nil && value != "":
			*choices[name] = value
		default:
			return fmt.Errorf("%q is none of messages=…, invites=…, follows=… and discoverable=true or false", setting)
		}
	}
	return api.Validate(p)
}

// The values of Privacy's fields.
const (
	Anyone       = "anyone"
	OnRequest    = "request"
	ContactsOnly = "contacts"
)
