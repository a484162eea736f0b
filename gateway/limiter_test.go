package gateway

import (
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

func TestReadsHaveARateLimitOfTheirOwn(t *testing.T) {
	t.Parallel()
	const tries = 100_000
	read, write := &api.Operation{Name: "a.get", Route: "GET /a"}, &api.Operation{Name: "a.put", Route: "PUT /a"}
	admitted := func(g *Gateway, op *api.Operation, caller api.Caller) int {
		for n := range tries {
			if err := g.admit(op, caller, nil); err != nil {
				if told := problem.From(err); told.Code != problem.RateLimited || told.RetryAfterMS == 0 {
					t.Errorf("the refusal is %+v", told)
				}
				return n
			}
		}
		return tries
	}
	alice := api.Caller{User: "alice"}
	withLimit := func(rate float64) *Gateway {
		g, err := New(Options{RateLimit: rate, Metrics: prometheus.NewRegistry()})
		if err != nil {
			t.Fatal(err)
		}
		return g
	}
	limited := withLimit(0.01)
	if n := admitted(limited, read, alice); n < 2000 || n == tries {
		t.Errorf("%d reads were admitted in a burst", n)
	}
	if n := admitted(limited, write, alice); n != 200 {
		t.Errorf("%d writes were admitted after the reads", n)
	}
	for who, n := range map[string]int{
		"a ping":         admitted(limited, limited.byName["ping"], alice),
		"the backend":    admitted(limited, read, api.Caller{User: "alice", Admin: true}),
		"a lifted limit": admitted(withLimit(0), read, alice),
	} {
		if n != tries {
			t.Errorf("%s was refused after %d", who, n)
		}
	}
}

func TestDebtIsBoundedAndStopsRequestsThatWaitForATurn(t *testing.T) {
	t.Parallel()
	g, err := New(Options{RateLimit: 50, Metrics: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	read, meter := &api.Operation{Name: "a.get", Route: "GET /a"}, &timeline.Meter{Context: t.Context()}
	timeline.AddWork(meter, 1e9)
	g.reads.charge("alice", meter)
	_, err = g.awaitTurn(t.Context(), claim{}, read, api.Caller{User: "alice"})
	if err == nil {
		t.Fatal("a read ran in spite of the debt")
	}
	if told := problem.From(err); told.Code != problem.RateLimited || told.RetryAfterMS > maxDebt.Milliseconds()+10 {
		t.Errorf("the refusal is %+v", told)
	}
	if err := errors.Join(g.reads.take("bob", 1), g.writes.take("alice", 1)); err != nil {
		t.Errorf("another bucket shares the debt: %v", err)
	}
}
