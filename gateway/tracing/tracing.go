// Package tracing follows messages with OpenTelemetry.
//
// A message's trace is derived from its ID, and each step is recorded once it is over. So no context is carried
// or stored, every node samples alike, and a trace goes on through a queue and a takeover.
package tracing

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// The steps of a message, each the child of the one before.
const (
	request = "message.send"
	commit  = "commit"
	landing = "land"
	push    = "push"
)

const flushTimeout = 5 * time.Second

// Tracer is nil while tracing is off, and none of its methods is then called.
type Tracer struct {
	provider *sdk.TracerProvider
	spans    trace.Tracer
}

// New traces a share of all messages.
func New(exporter sdk.SpanExporter, share float64, version string) (*Tracer, error) {
	if !(share > 0 && share <= 1) {
		return nil, errors.New("--trace-share must be more than 0, and at most 1")
	}
	service, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "imserver"), attribute.String("service.version", version)),
		resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be pairs such as team=chat,region=eu: %w", err)
	}
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(exporter), sdk.WithResource(service), sdk.WithSampler(sdk.TraceIDRatioBased(share)), sdk.WithIDGenerator(derivedIDs{}))
	return &Tracer{provider, provider.Tracer("imserver")}, nil
}

// Close exports what is waiting.
func (t *Tracer) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	return t.provider.Shutdown(ctx)
}

// message is what is needed of one in its JSON.
type message struct {
	ID        uint64 `json:"id,string"`
	Duplicate bool   `json:"duplicate"`
}

// Answered records a request that has its reply, if it made a message.
func (t *Tracer) Answered(op string, began time.Time, reply []byte) {
	var m message
	if op == request && json.Unmarshal(reply, &m) == nil && !m.Duplicate {
		t.record(step{m.ID, request, ""}, step{}, began)
	}
}

// Committed records the commit that made a message durable.
func (t *Tracer) Committed(id uint64, began time.Time) {
	t.record(step{id, commit, ""}, step{id, request, ""}, began)
}

// Landed records the commit that put a message in a user's sync.
func (t *Tracer) Landed(id uint64, user string, began time.Time) {
	t.record(step{id, landing, user}, step{id, commit, ""}, began)
}

// Pushed records the new messages in a sync frame that was written to one of a user's sockets.
func (t *Tracer) Pushed(user string, began time.Time, frame []byte) {
	var sync struct {
		Data struct {
			Items []struct {
				Type string         `json:"type"`
				Data jsontext.Value `json:"data"`
			} `json:"items"`
		} `json:"data"`
	}
	_ = json.Unmarshal(frame, &sync) // the server wrote it
	for _, item := range sync.Data.Items {
		var m message
		if item.Type == "message.created" && json.Unmarshal(item.Data, &m) == nil {
			t.record(step{m.ID, push, strconv.Itoa(rand.Int())}, step{m.ID, landing, user}, began)
		}
	}
}

// step is one span. Its key tells it from the message's others of that name, and is not exported.
type step struct {
	message   uint64
	name, key string
}

// traceID ends with a hash, which is what the sampler goes by.
func (s step) traceID() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:], s.message)
	binary.BigEndian.PutUint64(id[8:], xxhash.Sum64(id[:8]))
	return id
}

func (s step) spanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], xxhash.Sum64String(s.name+" "+s.key)^s.message)
	return id
}

type stepKey struct{}

func (t *Tracer) record(s, parent step, began time.Time) {
	ctx := context.WithValue(context.Background(), stepKey{}, s)
	if parent != (step{}) {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: s.traceID(), SpanID: parent.spanID()}))
	}
	_, span := t.spans.Start(ctx, s.name, trace.WithTimestamp(began))
	span.SetAttributes(attribute.String("messaging.message.id", strconv.FormatUint(s.message, 10)))
	span.End()
}

// derivedIDs implements sdk.IDGenerator.
type derivedIDs struct{}

func (derivedIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	s := ctx.Value(stepKey{}).(step)
	return s.traceID(), s.spanID()
}

func (derivedIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	return ctx.Value(stepKey{}).(step).spanID()
}
