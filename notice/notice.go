// Package notice lets an admin tag users and broadcast to them, and keeps each user's list of notices.
//
// A broadcast's content is stored once. A user's timeline holds only its ID, so a withdrawal or an
// expiry hides it from everyone at once, long before the marker events have all been written.
package notice

import (
	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/internal/webhook"
	imsync "github.com/imserver/imserver/sync"
)

// Options are what a Service is made from.
type Options struct {
	Engine     *timeline.Engine
	Dispatcher *dispatch.Dispatcher
	Accounts   *account.Registry
	Sync       *imsync.Service
	Webhooks   *webhook.Sender
}

// Service serves tags, broadcasts and notice lists.
type Service struct {
	tags       *tags
	broadcasts *broadcasts
	lists      *lists
}

// New defines the service's commands, routes and jobs, before the engine leads any shard.
func New(o Options) *Service {
	s := &Service{tags: newTags(o), lists: newLists(o)}
	s.broadcasts = newBroadcasts(o, s.tags, s.lists)
	return s
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return []api.Operation{
		api.Op("notice.list", "GET /v1/notices", s.lists.list),
		api.Op("notice.read", "POST /v1/notices/read", s.lists.read),

		api.Raw("POST /v1/admin/tags/{tag}/users", api.ForAdmin, s.tags.edit),
		api.Admin("GET /v1/admin/tags/{tag}/users", s.tags.members),
		api.Admin("GET /v1/admin/tags", s.tags.list),
		api.Admin("DELETE /v1/admin/tags/{tag}", s.tags.delete),

		api.Admin("POST /v1/admin/notices", s.broadcasts.create),
		api.Admin("GET /v1/admin/notices", s.broadcasts.list),
		api.Admin("GET /v1/admin/notices/{id}", s.broadcasts.get),
		api.Admin("DELETE /v1/admin/notices/{id}", s.broadcasts.withdraw),
	}
}
