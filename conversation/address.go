package conversation

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// kind is a sort of conversation. All but a direct one's starts its name.
type kind string

const (
	direct  kind = "direct"
	group   kind = "group"
	channel kind = "channel"
	thread  kind = "thread"
)

// conv is a conversation's name, parsed. In JSON it is the name.
type conv struct {
	name  string
	kind  kind
	owner timeline.Owner
	a, b  string // the two users of a direct conversation, in order
}

func directConv(a, b string) conv {
	name := relation.Conv(a, b)
	return conv{name, direct, timeline.NewOwner(name), min(a, b), max(a, b)}
}

// numberedConv is in the slot that its ID was issued in. A thread has the ID of its parent message, so one
// command can change both.
func numberedConv(k kind, id timeline.ID) conv {
	name := string(k) + ":" + id.String()
	return conv{name: name, kind: k, owner: id.Slot().Owner(name)}
}

// keyedConv is the group or channel that the backend names by a key.
func keyedConv(k kind, key string) conv {
	sum := sha256.Sum256([]byte(key))
	name := string(k) + ":k" + hex.EncodeToString(sum[:16])
	return conv{name: name, kind: k, owner: timeline.NewOwner(name)}
}

var keyedName = regexp.MustCompile(`^(group|channel):k[0-9a-f]{32}$`)

func parseConv(name string) (conv, error) {
	var id timeline.ID
	switch prefix, rest, _ := strings.Cut(name, ":"); kind(prefix) {
	case group, channel, thread:
		if id.UnmarshalText([]byte(rest)) == nil && id.String() == rest {
			return numberedConv(kind(prefix), id), nil
		}
		if keyedName.MatchString(name) {
			return conv{name: name, kind: kind(prefix), owner: timeline.NewOwner(name)}, nil
		}
	default:
		if a, b, ok := relation.Parties(name); ok && api.CheckID("", a) == nil && api.CheckID("", b) == nil {
			return conv{name, direct, timeline.NewOwner(name), a, b}, nil
		}
	}
	return conv{}, problem.Invalid.Errorf(
		"conv must be group:<id>, channel:<id>, thread:<id>, or conv:<a>:<b> with the two user IDs sorted and their %% and : escaped, not %s", api.Quote(name))
}

// storedConv parses a name that was checked before it was stored.
func storedConv(s timeline.Source, name string) conv {
	c, err := parseConv(name)
	if err != nil {
		s.Fail(err)
		return numberedConv(group, 0)
	}
	return c
}

func (c conv) MarshalText() ([]byte, error) { return []byte(c.name), nil }

func (c *conv) UnmarshalText(name []byte) (err error) {
	*c, err = parseConv(string(name))
	return err
}

func (c conv) plan() timeline.Plan { return timeline.Plan{Slot: c.owner.Slot()} }

// isJoined reports whether users join and leave it, as they do a group or a channel.
func (c conv) isJoined() bool { return c.kind == group || c.kind == channel }

// peer returns the other user of a direct conversation.
func (c conv) peer(user string) string {
	if user == c.a {
		return c.b
	}
	return c.a
}

var errNotMember = problem.Forbidden.Errorf("you are not a member of this conversation")

// parseOwn parses the conversation that a request names. Only the two users of a direct one get further;
// the members of any other are checked against the store.
func parseOwn(user, name string) (conv, error) {
	c, err := parseConv(name)
	if err == nil && c.kind == direct && user != c.a && user != c.b {
		return c, errNotMember
	}
	return c, err
}

// backend stands for the admin key where a user is expected.
const backend = ""

// actor is who does something in which conversation. Commands embed it.
type actor struct {
	Conv conv   `json:"conv"`
	User string `json:"user"`
}

func (a *actor) plan() timeline.Plan { return a.Conv.plan() }

// crowdPlan is for what thousands of a channel's members may do at once, which its messages must not wait for.
func (a *actor) crowdPlan() timeline.Plan {
	if a.Conv.kind != channel {
		return a.plan()
	}
	return timeline.Plan{Slot: a.Conv.owner.Slot(), Lane: timeline.Live, Weight: 16}
}

func (s *Service) actor(ctx context.Context, caller api.Caller, name string) (actor, error) {
	if caller.User == backend && caller.Admin {
		c, err := parseConv(name)
		return actor{c, backend}, err
	}
	c, err := parseOwn(caller.User, name)
	if err == nil && c.kind == direct {
		err = s.options.Accounts.RequireEver(ctx, "conv", c.peer(caller.User))
	}
	return actor{c, caller.User}, err
}

// joinedActor is actor for what only a group or a channel has.
func (s *Service) joinedActor(ctx context.Context, caller api.Caller, name string) (actor, error) {
	who, err := s.actor(ctx, caller, name)
	if err == nil && !who.Conv.isJoined() {
		err = problem.Invalid.Errorf("only a group's or a channel's members can change")
	}
	return who, err
}

// asBackend turns a user's operation into the admin's.
func asBackend[Request, Response any](handle func(context.Context, api.Caller, *Request) (Response, error)) func(context.Context, *Request) (Response, error) {
	return func(ctx context.Context, r *Request) (Response, error) {
		return handle(ctx, api.Caller{Admin: true}, r)
	}
}
