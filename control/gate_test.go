package control

import (
	"context"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

type sendRequest struct {
	To string `json:"to" is:"user"`
}

func TestASendWithinThePoolReadsNothingAndAllocatesLittle(t *testing.T) {
	db := timeline.New(storetest.InMemory(t, 1), timeline.Options{})
	accounts := account.NewRegistry(db, db)
	gate := Gate{Users: NewUsers(reach.Rules{}, reach.NewStrangers(db, reach.Rules{}), db, accounts, nil)}
	storetest.Start(t, db)
	for _, user := range []string{"ann", "bob"} {
		_, err := accounts.Ensure(t.Context(), user)
		testenv.Must(t, err)
	}
	send := api.Ordered("message.send", "", func(context.Context, api.Caller, *sendRequest) (api.Pending, error) { return nil, nil }).Names(api.WritesIn, "to")
	request := &sendRequest{"bob"}
	pass := func() {
		_, err := gate.Pass(t.Context(), &send, api.Caller{User: "ann"}, nil, request)
		testenv.Must(t, err)
	}
	pass()
	gate.Users.rows = nil // so that any read fails
	allocations := testing.AllocsPerRun(100, pass)
	if t.Log(allocations, "allocations"); allocations > 2 {
		t.Error("that is too many")
	}
}
