// Package control lets the application decide what clients may do: it holds tokens to their rights, keeps
// operations for the backend, asks the hook about writes, and records what is done with the admin key.
// It knows operations only as rows of the table, so a new one cannot be forgotten.
package control

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline/problem"
)

// Naming an operation names those that would be a way round it too.
var (
	keptWith  = map[string][]string{"group.create": {"channel.create"}, "member.put": {"invite.create"}}
	askedWith = map[string][]string{"message.send": {"message.edit", "message.append"}, "post.create": {"post.edit"}}
)

// Policy says who may call what.
type Policy struct {
	backendOnly map[string]bool
	byName      map[string]*api.Operation
}

// NewPolicy keeps the operations that some entries match for the backend. It refuses a table in which a write
// names a reader that does not exist.
func NewPolicy(table []api.Operation, backendOnly []string) (Policy, error) {
	names, err := selectWith(table, backendOnly, keptWith)
	if err != nil {
		return Policy{}, fmt.Errorf("--backend-only: %w", err)
	}
	byName := map[string]*api.Operation{}
	for _, op := range table {
		byName[session.NameOf(&op)] = &op
	}
	for _, op := range table {
		for _, reader := range op.Showing.Readers {
			if byName[reader] == nil {
				return Policy{}, fmt.Errorf("%s shows what %s reads, and there is no such operation", session.NameOf(&op), reader)
			}
		}
	}
	return Policy{names, byName}, nil
}

// Permit refuses an operation that a user's token may not call.
func (p Policy) Permit(op *api.Operation, rights *session.Rights) error {
	switch {
	case p.backendOnly[session.NameOf(op)]:
		return problem.Forbidden.Errorf("only the application's backend may call %s", session.NameOf(op))
	case !rights.Allows(op):
		return problem.Forbidden.Errorf("the token's im_ops do not allow %s", session.NameOf(op))
	}
	return nil
}

func selectWith(table []api.Operation, entries []string, implied map[string][]string) (map[string]bool, error) {
	names, err := session.Select(table, entries)
	for name, others := range implied {
		if names[name] {
			for _, other := range others {
				names[other] = true
			}
		}
	}
	return names, err
}

func writesIn(table []api.Operation) []api.Operation {
	return slices.DeleteFunc(slices.Clone(table), func(op api.Operation) bool { return !op.Writes() })
}

// Withhold returns a write's answer without what the caller's token may not read.
func (p Policy) Withhold(op *api.Operation, caller api.Caller, rights *session.Rights, response any) (any, error) {
	mayCall := func(reader string) bool { return p.Permit(p.byName[reader], rights) == nil }
	if op.Showing.Readers == nil || caller.Admin || slices.ContainsFunc(op.Showing.Readers, mayCall) {
		return response, nil
	}
	if op.Showing.Fields == nil {
		return api.Empty{}, nil
	}
	whole, err := api.Encode(response)
	if err != nil {
		return nil, err
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(whole, &members); err != nil {
		return nil, err
	}
	for _, name := range op.Showing.Fields {
		if members[name].Kind() == '[' { // clients count on a list being there
			members[name] = jsontext.Value("[]")
		} else {
			delete(members, name)
		}
	}
	return members, nil
}
