package reach

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/gateway/api"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline/problem"
)

type aboutUser struct {
	User string `json:"user" is:"required,user"`
}

type aboutOrder struct {
	Order string `json:"order" is:"required"`
}

// plantedOperations each have one fault that the walk is there to find, but for the first.
func plantedOperations(s *imserver.Server) []api.Operation {
	exists := func(ctx context.Context, _ api.Caller, r *aboutUser) (api.Empty, error) {
		return api.Empty{}, s.Call(ctx, r.User, "user.me", nil, nil)
	}
	count := func(ctx context.Context, _ api.Caller, _ *api.Empty) (M, error) {
		var teams struct{ Items []M }
		err := s.Call(ctx, "", "GET /v1/admin/teams", nil, &teams)
		return M{"teams": teams.Items}, err
	}
	ring := func(ctx context.Context, _ api.Caller, r *aboutUser) (api.Empty, error) {
		_ = s.Call(ctx, shared, "message.send", M{"to": r.User, "text": secret(ours)}, nil) // the answer must tell nothing
		return api.Empty{}, nil
	}
	refuse := func(context.Context, api.Caller, *aboutUser) (api.Empty, error) {
		return api.Empty{}, problem.NotFound.Errorf("nobody is ever found")
	}
	order := func(context.Context, api.Caller, *aboutOrder) (api.Empty, error) { return api.Empty{}, nil }
	return []api.Operation{
		api.Op("planted.sound", "GET /v1/planted/sound", exists).Names(api.Sees, "user"),
		api.Op("planted.exists", "GET /v1/planted/exists", exists).Names(api.Lists, "user"),
		api.Op("planted.count", "GET /v1/planted/count", count).NamesNobody(),
		api.Op("planted.ring", "POST /v1/planted/ring", ring).Names(api.Lists, "user"),
		api.Op("planted.refuse", "GET /v1/planted/refuse", refuse).Names(api.Sees, "user"),
		api.Op("planted.order", "GET /v1/planted/order", order).NamesNobody(),
	}
}

func TestTheWalkFindsPlantedFaults(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	ops := []string{"friend.list"}
	w := newWalk(t, "", func(c *Config) {
		c.Setup = func(s *imserver.Server) {
			for _, op := range plantedOperations(s) {
				s.AddOperations(op.Doc("Be found out."))
				ops = append(ops, op.Name)
			}
		}
	})
	// A server does not start with such a row, so it is put in the walk's copy of the table.
	silent := w.table["friend.list"]
	silent.Declaration = api.Declaration{}
	w.table["friend.list"] = silent

	faults := w.run(ops)
	found := func(parts ...string) bool {
		return slices.ContainsFunc(faults, func(fault string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(fault, part) })
		})
	}
	for _, want := range [][]string{
		{"friend.list", "does not declare"},
		{"planted.exists", "tells the other side from nobody"},
		{"planted.count", "shows what"},
		{"a socket of " + theirs},
		{"a phone of " + theirs},
		{"planted.refuse", "no request with user succeeds"},
		{"planted.order", "kindsByName"},
	} {
		if !found(want...) {
			t.Errorf("no fault has %q, among:\n%s", want, strings.Join(faults, "\n"))
		}
	}
	if found("planted.sound") {
		t.Errorf("a sound operation is among the faults:\n%s", strings.Join(faults, "\n"))
	}
}
