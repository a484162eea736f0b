package webhook

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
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

func (e *endpoint) post(ctx context.Context, client *http.Client, id string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now, signatures := time.Now(), make([]string, len(e.signers))
	for i, signer := range e.signers {
		signatures[i], err = signer.Sign(id, now, body)
		if err != nil {
			return err
		}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", strconv.FormatInt(now.Unix(), 10))
	request.Header.Set("Webhook-Signature", strings.Join(signatures, " "))

	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // only so that the connection can be reused
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return &refusal{response.StatusCode, retryAt(response.Header.Get("Retry-After"), time.Now())}
	}
	return nil
}

// retryAt reads a Retry-After, which is seconds or a date. No event would outlive a longer wait than maxAge.
func retryAt(header string, now time.Time) time.Time {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return now.Add(time.Duration(min(seconds, uint64(maxAge.Seconds()))) * time.Second)
	}
	if date, err := http.ParseTime(header); err == nil {
		return now.Add(min(date.Sub(now), maxAge))
	}
	return time.Time{}
}
