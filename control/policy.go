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

// Policy says who may call what.
type Policy struct {
	backendOnly map[string]bool
	byName      map[string]*api.Operation
}

// NewPolicy keeps the operations that some entries match for the backend. It refuses a table in which an
// operation refers to another that does not exist.
func NewPolicy(table []api.Operation, backendOnly []string) (Policy, error) {
	names, err := selectWith(table, backendOnly)
	if err != nil {
		return Policy{}, fmt.Errorf("--backend-only: %w", err)
	}
	byName := map[string]*api.Operation{}
	for _, op := range table {
		byName[session.NameOf(&op)] = &op
	}
	for _, op := range table {
		for _, other := range append([]string{op.Declaration.ImpliedBy, op.Declaration.Needs}, op.Showing.Readers...) {
			if other != "" && byName[other] == nil {
				return Policy{}, fmt.Errorf("%s refers to %s, and there is no such operation", session.NameOf(&op), other)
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
	case op.Declaration.Needs != "":
		return p.Permit(p.byName[op.Declaration.Needs], rights)
	}
	return nil
}

// selectWith returns the operations that some entries match, and those that they imply.
func selectWith(table []api.Operation, entries []string) (map[string]bool, error) {
	names, err := session.Select(table, entries)
	for before := 0; len(names) > before; {
		before = len(names)
		for _, op := range table {
			if by := op.Declaration.ImpliedBy; by != "" && names[by] {
				names[session.NameOf(&op)] = true
			}
		}
	}
	return names, err
}

func writesIn(table []api.Operation) []api.Operation {
	return slices.DeleteFunc(slices.Clone(table), func(op api.Operation) bool { return !op.Writes() })
}

// NamesUnaware is an answer in which a caller can have a user named without that user's knowing.
type NamesUnaware interface {
	// WithoutUnaware returns the answer without the names and avatars of those users.
	WithoutUnaware() any
}

// Withhold returns an answer without what the caller's token may not read.
func (p Policy) Withhold(op *api.Operation, caller api.Caller, rights *session.Rights, response any) (any, error) {
	mayCall := func(reader string) bool { return p.Permit(p.byName[reader], rights) == nil }
	if answer, names := response.(NamesUnaware); names && !caller.Admin && !mayCall("user.get") {
		response = answer.WithoutUnaware()
	}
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
		if members[name].Kind() == '[' { // clients count on a list being there, and on a page's users
			members[name] = jsontext.Value("[]")
		} else if name == "users" {
			members[name] = jsontext.Value("{}")
		} else {
			delete(members, name)
		}
	}
	return members, nil
}
