package gateway_test

import (
	"context"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
)

type giftRequest struct {
	To    api.Optional[[]string] `json:"to" is:"user"`
	Cards []api.Attachment       `json:"cards"`
}

func TestAnOperationThatDeclaresTooLittleDoesNotRegister(t *testing.T) {
	t.Parallel()
	empty := api.Op("empty", "", func(context.Context, api.Caller, *api.Empty) (api.Empty, error) { return api.Empty{}, nil })
	gift := api.Op("gift", "POST /gifts", func(context.Context, api.Caller, *giftRequest) (api.Empty, error) { return api.Empty{}, nil })
	for _, c := range []struct {
		op   api.Operation
		want string
	}{
		{empty, "whom it names"}, {empty.NamesNobody(), ""},
		{gift.NamesNobody(), "field to"}, {gift.Names(api.WritesTo, "to"), "field cards.name"},
		{gift.Names(api.WritesTo, "to").Texts("cards.name"), ""}, {gift.DeclaredByTags(), ""},
	} {
		_, err := gateway.New(gateway.Options{Operations: []api.Operation{c.op}, Metrics: prometheus.NewRegistry()})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %v, want %q", c.op.Declaration, err, c.want)
		}
	}
}
