package upgrade_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

func TestAWebhookJobOfAnEarlierFormatIsDelivered(t *testing.T) {
	t.Parallel()
	store := storetest.InMemory(t, 1)
	old := timeline.New(store, timeline.Options{})
	job := timeline.NewJob(old, "webhook.post.created", timeline.Webhook, func(context.Context, jsontext.Value) (timeline.Slice, error) {
		return timeline.Slice{}, errors.New("the receiver is down")
	})
	var envelope string
	storetest.Start(t, old)(func(tx *timeline.Tx) {
		id, created := tx.NewID(0).String(), tx.Now().UTC().Format("2006-01-02T15:04:05.000Z")
		job.Start(tx, 0, jsontext.Value(`{"id":"`+id+`","created":"`+created+`","ref":7}`))
		envelope = `{"id":"` + id + `","type":"post.created","created_at":"` + created + `","data":7}`
	})
	old.Close()

	bodies := make(chan []byte, 8)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	}))
	defer receiver.Close()
	db := timeline.New(store, timeline.Options{})
	sender, err := webhook.New(db, receiver.URL, "whsec_c2VjcmV0")
	testenv.Must(t, err)
	webhook.Define(sender, "post.created", 0, func(_ context.Context, post int) (any, error) { return post, nil })
	upgrade.WebhookJobs(db, sender)
	storetest.Start(t, db)
	testenv.Eventually(t, "the webhook", func() bool { return len(bodies) > 0 })
	if got := string(<-bodies); got != envelope {
		t.Fatalf("got %s, want %s", got, envelope)
	}
}
