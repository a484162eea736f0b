package e2e

import (
	"context"
	"maps"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// keptSpans outlives the servers that export to it.
type keptSpans struct{ *tracetest.InMemoryExporter }

func (keptSpans) Shutdown(context.Context) error { return nil }

func TestATraceFollowsAMessageToEachSocket(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	exporter := func(c *servertest.Config) { c.Traces, c.TraceShare = keptSpans{tracetest.NewInMemoryExporter()}, 1 }
	servertest.EachStore(t, func(t *testing.T, s *servertest.Server) {
		ann, bob := s.User("ann"), s.User("bob")
		phone, laptop := bob.Connect("now"), bob.Connect("now")
		draft := servertest.M{"to": "bob", "text": "hi", "client_id": "once"}
		sent := []string{ann.Post("/v1/messages", draft).At("id").Str(), phone.Do("message.send", servertest.M{"to": "ann", "text": "hi"}).At("id").Str()}
		ann.Post("/v1/messages", draft)
		for range sent {
			phone.Event()
			laptop.Event()
		}
		s.Stop()

		spans, names := s.Config.Traces.(keptSpans).GetSpans(), map[string]string{}
		for _, span := range spans {
			names[span.SpanContext.TraceID().String()+span.SpanContext.SpanID().String()] = span.Name
		}
		for _, id := range sent {
			steps := map[string]int{}
			for _, span := range spans {
				if span.Attributes[0].Value.AsString() == id {
					steps[names[span.SpanContext.TraceID().String()+span.Parent.SpanID().String()]+" > "+span.Name]++
				}
			}
			if want := map[string]int{" > message.send": 1, "message.send > commit": 1, "commit > land": 2, "land > push": 2}; !maps.Equal(steps, want) {
				t.Errorf("message %s has the steps %v", id, steps)
			}
		}
	}, exporter)
}
