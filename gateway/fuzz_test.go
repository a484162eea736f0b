package gateway

import (
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// everyKindOfField stands for the requests of all operations.
type everyKindOfField struct {
	api.ClientID
	api.Page
	api.Wait
	Post        timeline.ID              `json:"post"`
	At          api.Time                 `json:"at,omitzero"`
	Text        api.Optional[string]     `json:"text,omitzero"`
	Custom      api.Optional[api.Custom] `json:"custom,omitzero"`
	Attachments []api.Attachment         `json:"attachments"`
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte(`{"id":1,"op":"message.send","data":{"client_id":"c","text":"在吗？\ud83d\ude00","custom":{"n":[1e400]},"attachments":[{"url":"/"}]}}`))
	f.Add([]byte(`{"data":{"post":"12","limit":5,"wait":0.5,"at":"2030-01-02T03:04:05+08:00","text":null},"op":"x","id":"a"}`))
	f.Add([]byte("{\"op\":\"\xff\",\"id\":7}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var request everyKindOfField
		frame, err := parseFrame(text)
		if frame.ID != nil && (!frame.ID.IsValid() || len(frame.ID) > maxRequestID) {
			t.Errorf("the id %q cannot be sent back", frame.ID)
		}
		if err == nil {
			err = api.Decode(frame.Data, &request)
		}
		if err != nil && !problem.Invalid.Is(err) {
			t.Errorf("the refusal is not one for a client: %v", err)
		}
		answer := any(&request) // what is accepted gets stored and sent on
		if err != nil {
			answer = problem.From(err)
		}
		if _, err := json.Marshal(answer); err != nil {
			t.Errorf("%+v cannot be encoded: %v", answer, err)
		}
	})
}
