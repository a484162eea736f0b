package erasure

import (
	"bufio"
	"context"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	exportType = "application/x-ndjson"
	// exportPatience is how long an export waits for what must come before it.
	exportPatience = 20 * time.Second
)

type line struct {
	Type string `json:"type"`
	Data any    `json:"data"`
}

// serveExport cuts the connection if it fails on the way, so half an export never passes for the whole.
func (s *Service) serveExport(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	ctx, user := r.Context(), r.PathValue("user")
	if err := api.Validate(&userRequest{user}); err != nil {
		return err
	}
	if err := s.options.Accounts.RequireNow(ctx, user); err != nil {
		return err
	}
	if err := s.prepareExport(ctx, user); err != nil {
		return err
	}
	w.Header().Set("Content-Type", exportType)
	w.Header().Set("Cache-Control", "no-store")
	out := bufio.NewWriter(w)
	write := func(lineType string, data any) error {
		text, err := json.Marshal(line{lineType, data})
		if err == nil {
			_, err = out.Write(append(text, '\n'))
		}
		return err
	}
	for _, part := range s.parts {
		if part.Export == nil {
			continue
		}
		if err := part.Export(ctx, user, write); err != nil {
			return err
		}
	}
	if err := s.options.Accounts.RequireNow(ctx, user); err != nil { // an erasure may have taken some of it meanwhile
		return err
	}
	return out.Flush()
}

// prepareExport returns once the user's rows lead to all that they have written.
func (s *Service) prepareExport(ctx context.Context, user string) error {
	deadline, waits := time.Now().Add(exportPatience), 0
	for did := (turnResult{}); did.next < s.preparing; {
		did.step(ctx, s.parts[did.next], user)
		if did.err != nil {
			return did.err
		}
		if !did.wait {
			continue
		}
		if waits++; time.Now().After(deadline) || !clock.Sleep(ctx, clock.Backoff(time.Millisecond, pause, waits)) {
			return problem.Unavailable.Errorf("the export is waiting for the step %q; ask again shortly", s.parts[did.next].Name)
		}
	}
	return nil
}
