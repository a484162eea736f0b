package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

const rightsClaim = "im_ops"

// alwaysAllowed keep a connection open, and do nothing else.
var alwaysAllowed = []string{"connect", "ping", "token.refresh"}

// byNameOnly cannot be undone, so a token that was given "user.*" for other ends does not get it.
const byNameOnly = "user.erase"

// Rights are the operations that a token may call. A nil *Rights allows all.
type Rights struct{ entries []string }

// Only returns the rights to some operations. An entry is a name, "prefix.*" or "read".
func Only(entries ...string) *Rights { return &Rights{slices.Clone(entries)} }

// Allows reports whether an operation may be called.
func (r *Rights) Allows(op *api.Operation) bool {
	return r == nil || slices.Contains(alwaysAllowed, op.Name) ||
		slices.ContainsFunc(r.entries, func(entry string) bool { return matches(entry, op) && (op.Name != byNameOnly || entry == op.Name) })
}

// NameOf returns what rights call an operation, even one that a socket does not have.
func NameOf(op *api.Operation) string { return cmp.Or(op.Name, op.Description.ID) }

func matches(entry string, op *api.Operation) bool {
	switch {
	case entry == "read":
		return strings.HasPrefix(op.Route, "GET ") || op.Name == "presence.watch"
	case strings.HasSuffix(entry, ".*"):
		return strings.HasPrefix(NameOf(op), strings.TrimSuffix(entry, "*"))
	}
	return entry != "" && entry == NameOf(op)
}

// Select returns the names of the users' operations that some entries match. Each must match one.
func Select(table []api.Operation, entries []string) (map[string]bool, error) {
	names := map[string]bool{}
	for _, entry := range entries {
		matched := false
		for i := range table {
			op := &table[i]
			if (op.Access == api.ForUsers || op.Access == api.ForUsersOrAdmin) && matches(entry, op) {
				names[NameOf(op)], matched = true, true
			}
		}
		if !matched {
			return nil, fmt.Errorf("%s matches no operation", api.Quote(entry))
		}
	}
	return names, nil
}

// rightsIn reads a token's claim. One that is malformed allows nothing.
func rightsIn(claims map[string]any) *Rights {
	claim, given := claims[rightsClaim]
	if !given {
		return nil
	}
	list, _ := claim.([]any)
	rights := &Rights{}
	for _, item := range list {
		entry, isText := item.(string)
		if !isText {
			return &Rights{}
		}
		rights.entries = append(rights.entries, entry)
	}
	return rights
}
