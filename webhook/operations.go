package webhook

import (
	"context"
	"net/url"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// Operations returns the rows of the gateway's table.
func (s *Sender) Operations() []api.Operation {
	return api.Group("webhooks",
		api.Admin("GET /v1/admin/webhooks", s.list).ID("admin.webhook.list").
			Doc("List the webhook endpoints, and how each is doing."),
		api.Admin("POST /v1/admin/webhooks/{name}/enable", s.enable).ID("admin.webhook.enable").
			Doc("Enable a webhook endpoint that answered 410, or end its Retry-After. The events that have waited are sent."),
	)
}

type endpointStatus struct {
	Name        string   `json:"name"`
	URL         string   `json:"url" doc:"Without its password."`
	Events      []string `json:"events"`
	State       string   `json:"state" is:"enum=enabled|paused|disabled"`
	PausedUntil api.Time `json:"paused_until,omitzero"`
	Backlog     uint64   `json:"backlog" doc:"Events that are still to be sent."`
	Retrying    uint64   `json:"retrying" doc:"Those of them that have failed, and wait for another attempt."`
	Dropped     uint64   `json:"dropped" doc:"Events that were ever given up on, after their day."`
	LastError   string   `json:"last_error,omitzero" doc:"Absent once it answers well again."`
}

func (endpointStatus) Schema() api.Schema { return api.Schema{Name: "WebhookEndpoint"} }

func (e *endpoint) status(s timeline.Source) endpointStatus {
	state := stateOf(s, e.Name)
	link, _ := url.Parse(e.URL) // it was checked at the start
	status := endpointStatus{
		Name: e.Name, URL: link.Redacted(), Events: e.Events, State: "enabled", Dropped: state.Dropped, LastError: state.LastError,
		Backlog: max(queueOf(e.Name).Head(s).Seq, state.Consumed) - state.Consumed + state.Retrying, Retrying: state.Retrying,
	}
	if state.Disabled {
		status.State = "disabled"
	} else if state.holdsBack(time.Now()) {
		status.State, status.PausedUntil = "paused", state.PausedUntil
	}
	return status
}

func (s *Sender) statuses(ctx context.Context) ([]endpointStatus, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) ([]endpointStatus, error) {
		return timeline.Map(v, s.endpoints, func(e *endpoint) endpointStatus { return e.status(v) }), nil
	})
}

// Failing returns the names of the endpoints that have refused events which are still to be sent.
func (s *Sender) Failing(ctx context.Context) (names []string, _ error) {
	all, err := s.statuses(ctx)
	for _, e := range all {
		if e.isFailing() {
			names = append(names, e.Name)
		}
	}
	return names, err
}

// isFailing holds during an attempt too, when the event does not count as retrying.
func (e endpointStatus) isFailing() bool { return e.Retrying > 0 || e.Backlog > 0 && e.LastError != "" }

func (s *Sender) list(ctx context.Context, p *api.Page) (api.List[endpointStatus], error) {
	cursors := api.CursorsOf[uint64]("webhooks")
	passed, err := cursors.Parse(p.Cursor)
	if err != nil {
		return api.List[endpointStatus]{}, err
	}
	all, err := s.statuses(ctx)
	from := int(min(passed, uint64(len(all))))
	until := min(from+p.Size(), len(all))
	return api.List[endpointStatus]{Items: all[from:until], NextCursor: cursors.At(uint64(until)), HasMore: until < len(all)}, err
}

type endpointRequest struct {
	Name string `json:"name" is:"required"`
}

func (s *Sender) enable(ctx context.Context, r *endpointRequest) (endpointStatus, error) {
	e := s.endpoint(r.Name)
	if e == nil {
		return endpointStatus{}, problem.NotFound.Errorf("no webhook endpoint is named %s", api.Quote(r.Name))
	}
	if _, err := s.resume.Do(ctx, &r.Name); err != nil {
		return endpointStatus{}, err
	}
	return timeline.Read(ctx, s.db, func(v *timeline.View) (endpointStatus, error) { return e.status(v), nil })
}
