package control

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
)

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
