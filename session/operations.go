package session

import (
	"github.com/imserver/imserver/gateway/api"
)

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("users",
		api.Admin("POST /v1/admin/tokens", s.createToken).ID("admin.token").Doc("Issue a token, creating the user if they are new."),
		api.Ordered("presence.watch", "", s.watch).Returns(watchResponse{}).Pushes(presencePush).
			Doc("Replace the set of users whose presence this connection hears of."),
	)
}

func (tokenResponse) Schema() api.Schema { return api.Schema{Name: "Token"} }
func (userPresence) Schema() api.Schema  { return api.Schema{Name: "Presence"} }
