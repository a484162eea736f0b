package gateway

import (
	"time"

	"github.com/imserver/imserver/gateway/api"
)

// traceBegins returns the time for traceAnswer, at no cost while tracing is off.
func (g *Gateway) traceBegins() (began int64) {
	if g.options.Tracer == nil {
		return 0
	}
	return time.Now().UnixNano()
}

func (g *Gateway) traceAnswer(op *api.Operation, began int64, reply []byte) {
	if began != 0 {
		g.options.Tracer.Answered(op.Name, time.Unix(0, began), reply)
	}
}
