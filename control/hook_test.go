package control

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline/problem"
)

func TestADeadReceiverHoldsOnlySoManyCallsAndOneUserOnlyHalf(t *testing.T) {
	t.Parallel()
	open, end := openCalls{byUser: map[string]int{}}, make(chan struct{})
	dead := func(context.Context, HookRequest) (HookAnswer, error) { <-end; return HookAnswer{}, nil }
	late, cancel := context.WithCancel(t.Context())
	cancel()
	taken := func(user string, bytes int) (calls int) {
		for ; calls <= maxOpenCalls; calls++ {
			if _, err := open.call(late, dead, HookRequest{User: user, Data: make([]byte, bytes)}); errors.Is(err, errTooManyCalls) {
				break
			}
		}
		return calls
	}
	if calls := taken("flood", 3*bytesPerCall); calls != maxOpenCalls/2/4 {
		t.Errorf("one user made %d large calls", calls)
	}
	others := 0
	for i := range maxOpenCalls {
		others += taken(fmt.Sprint("user", i), 0)
	}
	if others != maxOpenCalls/2 {
		t.Errorf("the others made %d calls", others)
	}
	close(end)
	testenv.Eventually(t, "the calls to be forgotten", func() bool {
		open.mu.Lock()
		defer open.mu.Unlock()
		return open.total == 0 && len(open.byUser) == 0
	})
}

type part struct {
	Seq  uint64 `json:"seq"`
	Text string `json:"text"`
}

func TestAResendableOperationIsToldWhatTheHookDid(t *testing.T) {
	t.Parallel()
	send := api.Operation{Name: "message.send", Route: "POST /messages"}
	appendPart := api.Operation{Name: "message.append", Route: "POST /parts"}.HonoursVetting().ImpliedBy("message.send").
		Continues(func(context.Context, api.Caller, any, bool) (string, error) { return "call 5", nil })
	var answer HookAnswer
	hook, err := NewHook([]api.Operation{send, appendPart}, HookOptions{
		Ops: []string{"message.send"}, Timeout: testenv.Patience, Log: zap.NewNop(), Metrics: prometheus.NewRegistry(),
		Func: func(_ context.Context, r HookRequest) (HookAnswer, error) {
			if string(r.Data) != `{"seq":7,"text":"55","text_so_far":"call 5"}` {
				t.Errorf("asked about %s", r.Data)
			}
			return answer, nil
		},
	})
	testenv.Must(t, err)
	if !hook.Asks(&appendPart, api.Caller{User: "ann"}) {
		t.Error("message.send does not imply message.append")
	}

	gate := Gate{Hook: hook}
	answer = HookAnswer{Text: new("**"), Custom: []byte(`{"not": "a field of a part"}`)}
	request := &part{7, "55"}
	caller, err := gate.Pass(t.Context(), &appendPart, api.Caller{User: "ann"}, nil, request)
	if err != nil || caller.Refusal() != nil || *request != (part{7, "**"}) || *api.AsSent(caller, request) != (part{7, "55"}) {
		t.Errorf("replacing gave %v and %+v, with %+v", err, request, caller.Vetting)
	}
	answer = HookAnswer{Refuse: "no"}
	caller, err = gate.Pass(t.Context(), &appendPart, api.Caller{User: "ann"}, nil, &part{7, "55"})
	if err != nil || caller.Refusal() == nil || caller.Refusal().Code != problem.Forbidden {
		t.Errorf("refusing gave %v, with %+v", err, caller.Vetting)
	}
}
