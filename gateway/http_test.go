package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imserver/imserver/timeline/problem"
)

// slowDeadlines is a response that sets a deadline only once it is let.
type slowDeadlines struct {
	*httptest.ResponseRecorder
	let chan struct{}
}

func (slowDeadlines) EnableFullDuplex() error { return nil }

func (w slowDeadlines) SetReadDeadline(time.Time) error {
	<-w.let
	return nil
}

func TestAnUploadRefusedDuringAStopLeavesNothingUsingItsResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gateway
		g.draining, g.drain = context.WithCancel(t.Context())
		g.drain()
		w := slowDeadlines{httptest.NewRecorder(), make(chan struct{})}
		var returned atomic.Bool
		go func() {
			g.refuseUpload(w, httptest.NewRequest("POST", "/v1/files", nil), http.StatusForbidden, &problem.Error{Code: problem.Forbidden})
			returned.Store(true)
		}()
		if synctest.Wait(); returned.Load() {
			t.Error("the handler returned while a deadline was being set on its response")
		}
		close(w.let)
		if synctest.Wait(); !returned.Load() {
			t.Error("the handler did not return")
		}
	})
}
