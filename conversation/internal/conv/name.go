// Package conv names conversations, and lays out the records that each owns. It decides nothing about who may
// read or write them.
package conv

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// Kind is a sort of conversation. All but a direct one's starts its name.
type Kind string

const (
	Direct  Kind = "direct"
	Group   Kind = "group"
	Channel Kind = "channel"
	Thread  Kind = "thread"
)

// Conv is a conversation's name, parsed. In JSON it is the name.
type Conv struct {
	Name  string
	Kind  Kind
	Owner timeline.Owner
	A, B  string // the two users of a direct conversation, in order
}

func Between(a, b string) Conv {
	name := relation.Conv(a, b)
	return Conv{name, Direct, timeline.NewOwner(name), min(a, b), max(a, b)}
}

// Numbered is in the slot that its ID was issued in. A thread has the ID of its parent message, so one
// command can change both.
func Numbered(k Kind, id timeline.ID) Conv {
	name := string(k) + ":" + id.String()
	return Conv{Name: name, Kind: k, Owner: id.Slot().Owner(name)}
}

// Keyed is the group or channel that the backend names by a key.
func Keyed(k Kind, key string) Conv {
	sum := sha256.Sum256([]byte(key))
	name := string(k) + ":k" + hex.EncodeToString(sum[:16])
	return Conv{Name: name, Kind: k, Owner: timeline.NewOwner(name)}
}

var keyedName = regexp.MustCompile(`^(group|channel):k[0-9a-f]{32}$`)

// IsKeyed reports whether the backend made it, by a key.
func (c Conv) IsKeyed() bool { return keyedName.MatchString(c.Name) }

// Parse refuses any spelling of a name but the one.
func Parse(name string) (Conv, error) {
	var id timeline.ID
	switch prefix, rest, _ := strings.Cut(name, ":"); Kind(prefix) {
	case Group, Channel, Thread:
		if id.UnmarshalText([]byte(rest)) == nil && id.String() == rest {
			return Numbered(Kind(prefix), id), nil
		}
		if keyedName.MatchString(name) {
			return Conv{Name: name, Kind: Kind(prefix), Owner: timeline.NewOwner(name)}, nil
		}
	default:
		if a, b, ok := relation.Parties(name); ok && api.CheckID("", a) == nil && api.CheckID("", b) == nil {
			return Conv{name, Direct, timeline.NewOwner(name), a, b}, nil
		}
	}
	return Conv{}, problem.Invalid.Errorf(
		"conv must be group:<id>, channel:<id>, thread:<id>, or conv:<a>:<b> with the two user IDs sorted and their %% and : escaped, not %s", api.Quote(name))
}

// OwnerOf returns the conversation that a row of the store belongs to, if any.
func OwnerOf(key timeline.Key) (Conv, bool) {
	owner := key.Partition.Owner()
	c, err := Parse(owner.Name())
	return c, err == nil && c.Owner == owner
}

// ParseStored parses a name that was checked before it was stored.
func ParseStored(s timeline.Source, name string) Conv {
	c, err := Parse(name)
	if err != nil {
		s.Fail(err)
		return Numbered(Group, 0)
	}
	return c
}

func (c Conv) MarshalText() ([]byte, error) { return []byte(c.Name), nil }

func (c *Conv) UnmarshalText(name []byte) (err error) {
	*c, err = Parse(string(name))
	return err
}

// IsJoined reports whether users join and leave it, as they do a group or a channel.
func (c Conv) IsJoined() bool { return c.Kind == Group || c.Kind == Channel }

// Excludes reports whether the name alone shuts a user out, as a direct chat's does all but its two users.
func (c Conv) Excludes(user string) bool { return c.Kind == Direct && user != c.A && user != c.B }

// Peer returns the other user of a direct conversation.
func (c Conv) Peer(user string) string {
	if user == c.A {
		return c.B
	}
	return c.A
}

// Backend stands for the admin key where a user is expected.
const Backend = ""

func (Conv) Schema() api.Schema {
	return api.Schema{
		Name:    "Conv",
		Doc:     "`group:<id>`, `channel:<id>`, `thread:<id>`, or `conv:<a>:<b>` with the user IDs in byte order and `%` and `:` in them written `%25` and `%3A`.",
		Pattern: `^((group|channel|thread):(0|[1-9][0-9]{0,17}|[1-8][0-9]{18})|(group|channel):k[0-9a-f]{32}|conv:([^:%\x00-\x1f\x7f-\x9f]|%25|%3A)+:([^:%\x00-\x1f\x7f-\x9f]|%25|%3A)+)$`,
	}
}

func IsOfKind(name string, k Kind) bool { return strings.HasPrefix(name, string(k)) }
