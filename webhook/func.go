package webhook

import (
	"context"
	"encoding/json"
	"time"
)

// Event is what an endpoint's Func is given: the body that a URL would be sent.
type Event struct {
	// ID stays the same when the event is given again.
	ID        string          `json:"id"`
	Type      string          `json:"type"`
	CreatedAt time.Time       `json:"created_at"`
	Data      json.RawMessage `json:"data"`
}

// call makes one attempt to hand an event to Func.
func (e Endpoint) call(ctx context.Context, _ string, body []byte) error {
	var event Event
	if err := json.Unmarshal(body, &event); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return e.Func(ctx, event)
}
