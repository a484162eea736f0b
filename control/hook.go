package control

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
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
	// Data is the request as a socket would send it. It has passed the gate, but its operation may yet refuse it.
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
	ops, err := selectWith(writesIn(table), o.Ops)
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

// Asks reports whether the application is to be asked about a request.
func (h *Hook) Asks(op *api.Operation, caller api.Caller) bool {
	return h != nil && !caller.Admin && h.ops[session.NameOf(op)]
}

// vet asks about a request, and replaces its content as it is told to.
func (h *Hook) vet(ctx context.Context, p *passage) (refusal error) {
	// Were the call to end with its client, hanging up would count as a failure, and might let the write in.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), h.options.Timeout)
	defer cancel()
	op := p.op
	data, more, err := p.hookData(ctx)
	if err != nil {
		return err
	}
	answer, err := h.open.call(ctx, h.options.Func, HookRequest{session.NameOf(op), p.caller.User, data})
	if answer.Text != nil && more["text"] == *answer.Text { // which is not the request's own, so it must not become that
		answer.Text = nil
	}
	switch {
	case err != nil:
		h.outcomes.WithLabelValues("failed").Inc()
		h.options.Log.Warn("the hook did not answer", zap.String("op", session.NameOf(op)), zap.Error(err))
		if h.options.OnFailure == "allow" {
			return nil
		}
		return errHookFailed
	case answer.Refuse != "":
		h.outcomes.WithLabelValues("refused").Inc()
		return problem.Forbidden.Errorf("%.1000s", answer.Refuse)
	case answer.Text != nil && more["text"] != nil:
		h.outcomes.WithLabelValues("refused").Inc()
		return problem.Forbidden.Errorf("the application does not allow this text")
	case answer.Text == nil && len(answer.Custom) == 0 || op.Raw != nil:
		h.outcomes.WithLabelValues("allowed").Inc()
		return nil
	}
	h.outcomes.WithLabelValues("replaced").Inc()
	if err := p.keepOriginal(); err != nil {
		return err
	}
	return answer.replaceIn(p.request)
}

func asSent(request any) ([]byte, error) {
	return json.Marshal(request, json.OmitZeroStructFields(true))
}

// hookData returns the request with the further members that its operation gives, and those members.
func (p *passage) hookData(ctx context.Context) (data []byte, more map[string]any, err error) {
	if data, err = asSent(p.request); err != nil || p.op.Context == nil && p.op.Declaration.SoFar == nil {
		return data, nil, err
	}
	members := map[string]any{}
	if p.op.Context != nil {
		if more, err = p.op.Context(ctx, p.caller, p.request); err != nil {
			return nil, nil, err
		}
		maps.Copy(members, more)
	}
	if p.op.Declaration.SoFar != nil {
		members["text_so_far"] = p.soFar
	}
	var sent map[string]jsontext.Value // which keeps every digit of a number
	if err := json.Unmarshal(data, &sent); err != nil {
		return nil, nil, err
	}
	for name, value := range sent {
		if members[name] == nil {
			members[name] = value
		}
	}
	data, err = json.Marshal(members, json.Deterministic(true))
	return data, more, err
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
