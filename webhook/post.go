package webhook

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

const attemptTimeout = 15 * time.Second

type payload struct {
	ID        timeline.ID `json:"id"`
	Type      string      `json:"type"`
	CreatedAt api.Time    `json:"created_at"`
	Data      any         `json:"data"`
}

// refusal is an answer other than 2xx.
type refusal struct {
	status int
	// retryAt is zero without a Retry-After.
	retryAt time.Time
}

func (r *refusal) Error() string { return "the receiver answered " + strconv.Itoa(r.status) }

// deliver makes one attempt.
func (e *endpoint) deliver(ctx context.Context, t *eventType, what event) error {
	data, err := t.fill(ctx, what.Ref)
	if err != nil || data == nil {
		return err
	}
	if e.OmitRecipients {
		data, err = withoutRecipients(data)
		if err != nil {
			return err
		}
	}
	body, err := json.Marshal(payload{what.ID, t.name, what.Created, data})
	if err != nil {
		return err
	}
	return e.receive(ctx, what.ID.String(), body)
}

func withoutRecipients(data any) (jsontext.Value, error) {
	whole, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	var parts struct {
		Recipients jsontext.Value `json:"recipients,omitzero"`
		Rest       jsontext.Value `json:",embed"`
	}
	if err := json.Unmarshal(whole, &parts); err != nil {
		return nil, err
	}
	parts.Recipients = nil
	return json.Marshal(parts)
}

func post(client *http.Client, request *http.Request) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // only so that the connection can be reused
	_ = response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	refused := &refusal{status: response.StatusCode}
	if wait, asked := api.RetryAfter(response); asked {
		refused.retryAt = time.Now().Add(wait)
	}
	return refused
}
