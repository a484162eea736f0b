// Package moderation keeps users' reports of what they have seen, for the admin to look into.
package moderation

import (
	"context"

	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/webhook"
)

// Options are what a Service is made from.
type Options struct {
	Accounts *account.Registry
	DB       *timeline.DB
	Feeds    *feed.Service
	Profiles *user.Profiles
	Webhooks *webhook.Sender
	Files    *files.Service
}

// Service serves reports.
type Service struct {
	options Options
	file    *timeline.Command[filing, shownReport]
	close   *timeline.Command[timeline.ID, shownReport]
	created *webhook.Type[timeline.ID]
}

// New defines the commands and the webhook, before the DB starts.
func New(o Options) *Service {
	s := &Service{options: o}
	timeline.Declare(o.DB, reportKind)
	s.file = timeline.Define(o.DB, "report.file", func(*filing) timeline.Plan { return timeline.Plan{Slot: owner.Slot()} }, s.runFiling)
	s.close = timeline.Define(o.DB, "report.close", func(*timeline.ID) timeline.Plan { return timeline.Plan{Slot: owner.Slot()} }, s.runClose)
	s.created = webhook.Define(o.Webhooks, "report.created", shownReport{}, func(ctx context.Context, id timeline.ID) (any, error) {
		return s.get(ctx, &reportRequest{id})
	})
	return s
}

// Operations returns the rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("reports",
		api.Op("report.create", "POST /v1/reports", s.create).Names(api.ReadsIn, "conv").Names(api.Knows, "user").
			Doc("Report a message, a post, a comment or a user. A copy of it is kept for the admin until the report is closed."),
		api.Admin("GET /v1/admin/reports", s.list).ID("admin.report.list").Doc("List reports, newest first."),
		api.Admin("GET /v1/admin/reports/{id}", s.get).ID("admin.report.get").Doc("Get a report."),
		api.Admin("PATCH /v1/admin/reports/{id}", s.update).ID("admin.report.update").
			Doc("Close a report. That erases its copy of the content."),
	)
}
