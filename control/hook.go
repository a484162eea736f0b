package control

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline/problem"
)

// DefaultHookTimeout is how long the application has to answer, unless it is given another time.
const DefaultHookTimeout = 1500 * time.Millisecond

var errHookFailed = problem.Unavailable.Errorf("the application could not be asked about this write; resend it with the same client_id")

// HookRequest is a write that a user wants to make.
type HookRequest struct {
	Op   string `json:"op"`
	User string `json:"user"`
	// Data is the request as a socket would send it. It has not been checked against limits or permissions yet.
	Data stdjson.RawMessage `json:"data"`
}

// HookAnswer is what the application makes of a write. The zero HookAnswer lets it go on.
type HookAnswer struct {
	// Refuse, if set, is the reason that the user is given.
	Refuse string
	// Text and Custom, if set, take the place of the request's.
	Text   *string
	Custom stdjson.RawMessage
}

// HookFunc is asked about writes, many at a time. An error counts as no answer.
type HookFunc func(context.Context, HookRequest) (HookAnswer, error)

// HookOptions are what a Hook is made from. Errors name them by their flags.
type HookOptions struct {
	// URL or Func is who is asked. Requests to a URL are signed with Secret, and with OldSecret if it is set.
	URL, Secret, OldSecret string
	Func                   HookFunc
	Ops                    []string
	Timeout                time.Duration
	// OnFailure is "refuse", which is the default, or "allow".
	OnFailure string
	Log       *zap.Logger
	Metrics   prometheus.Registerer
}

// Hook asks the application before a write is started, so never inside a writer. A nil Hook asks about none.
type Hook struct {
	options  HookOptions
	ops      map[string]bool
	open     openCalls
	outcomes *prometheus.CounterVec
}

// NewHook returns nil if the options ask for no hook.
func NewHook(table []api.Operation, o HookOptions) (*Hook, error) {
	switch hasReceiver := o.URL != "" || o.Func != nil; {
	case o.OnFailure != "" && o.OnFailure != "refuse" && o.OnFailure != "allow":
		return nil, errors.New("--hook-on-failure must be refuse or allow")
	case o.Timeout < 0:
		return nil, errors.New("--hook-timeout must be more than 0")
	case hasReceiver != (len(o.Ops) > 0):
		return nil, errors.New("--hook-url and --hook-ops need each other")
	case o.URL != "" && o.Func != nil:
		return nil, errors.New("the hook is a URL or a function, not both")
	case !hasReceiver:
		return nil, nil
	}
	ops, err := selectWith(writesIn(table), o.Ops, askedWith)
	if err != nil {
		return nil, fmt.Errorf("--hook-ops takes writes: %w", err)
	}
	o.Timeout = cmp.Or(o.Timeout, DefaultHookTimeout)
	if o.URL != "" {
		to, err := newReceiver(o)
		if err != nil {
			return nil, err
		}
		o.Func = to.ask
	}
	return &Hook{options: o, ops: ops, open: openCalls{byUser: map[string]int{}}, outcomes: promauto.With(o.Metrics).NewCounterVec(
		prometheus.CounterOpts{Name: "imserver_hook_calls_total", Help: "Writes that the hook was asked about, by outcome."}, []string{"outcome"},
	)}, nil
}

// Asks reports whether a request must go through Vet.
func (h *Hook) Asks(op *api.Operation, caller api.Caller) bool {
	return h != nil && !caller.Admin && h.ops[session.NameOf(op)]
}

// Vet asks about a request and replaces its content as it is told to. Unless it returns an error, the
// operation is to be run for the caller that it returns.
func (h *Hook) Vet(ctx context.Context, op *api.Operation, caller api.Caller, request any) (api.Caller, error) {
	sent, err := json.Marshal(request, json.OmitZeroStructFields(true))
	if err != nil {
		return caller, err
	}
	// Were the call to end with its client, hanging up would count as a failure, and might let the write in.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), h.options.Timeout)
	defer cancel()
	replaced, refusal := h.judge(ctx, op, caller, request, sent)
	if refusal != nil && !op.Resendable {
		return caller, refusal
	}
	caller.Vetting = &api.Vetting{Refusal: refusal}
	if replaced {
		caller.Vetting.Original = sent
	}
	return caller, nil
}

func (h *Hook) judge(ctx context.Context, op *api.Operation, caller api.Caller, request any, sent []byte) (replaced bool, refusal error) {
	data, err := withContext(ctx, op, caller, request, sent)
	if err != nil {
		return false, err
	}
	answer, err := h.open.call(ctx, h.options.Func, HookRequest{session.NameOf(op), caller.User, data})
	switch {
	case err != nil:
		h.outcomes.WithLabelValues("failed").Inc()
		h.options.Log.Warn("the hook did not answer", zap.String("op", session.NameOf(op)), zap.Error(err))
		if h.options.OnFailure == "allow" {
			return false, nil
		}
		return false, errHookFailed
	case answer.Refuse != "":
		h.outcomes.WithLabelValues("refused").Inc()
		return false, problem.Forbidden.Errorf("%.1000s", answer.Refuse)
	case answer.Text == nil && len(answer.Custom) == 0 || op.Raw != nil:
		h.outcomes.WithLabelValues("allowed").Inc()
		return false, nil
	}
	h.outcomes.WithLabelValues("replaced").Inc()
	return true, answer.replaceIn(request)
}

func withContext(ctx context.Context, op *api.Operation, caller api.Caller, request any, sent []byte) ([]byte, error) {
	if op.Context == nil {
		return sent, nil
	}
	more, err := op.Context(ctx, caller, request)
	if err != nil {
		return nil, err
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(sent, &members); err != nil {
		return nil, err
	}
	for name, value := range more {
		members[name], err = json.Marshal(value)
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(members, json.Deterministic(true))
}

// replaceIn leaves alone a field that the request does not have, and all of them if one is past its limit.
func (a HookAnswer) replaceIn(request any) error {
	var content struct {
		Text   string     `json:"text" is:"text"`
		Custom api.Custom `json:"custom"`
	}
	members, err := json.Marshal(struct {
		Text   *string        `json:"text,omitzero"`
		Custom jsontext.Value `json:"custom,omitzero"`
	}{a.Text, jsontext.Value(a.Custom)})
	if err != nil {
		return fmt.Errorf("the hook's content is not valid: %w", err)
	}
	if err := api.Decode(members, &content); err != nil {
		return err
	}
	if err := api.Validate(&content); err != nil {
		return err
	}
	return json.Unmarshal(members, request)
}
