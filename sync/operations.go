package sync

import (
	"github.com/imserver/imserver/gateway/api"
)

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("sync",
		api.Op("sync", "GET /v1/sync", s.poll).Returns(eventPage{}).
			Doc("Read the caller's events, oldest first. With no cursor it starts at the oldest event kept, and with `cursor=now` at the head."),
	)
}

// eventPage describes what page.appendJSON writes.
type eventPage struct {
	Items      []any  `json:"items" is:"as=Event"`
	NextCursor string `json:"next_cursor"`
	HasMore    bool   `json:"has_more"`
}

func (eventPage) Schema() api.Schema { return api.Schema{Name: "EventPage"} }
