// Package notice lets an admin tag users and broadcast to them, and keeps each user's list of notices.
//
// A broadcast's content is stored once. A user's timeline holds only its ID, so a withdrawal or an
// expiry hides it from everyone at once, long before the marker events have all been written.
// Most of a large audience is only owed that ID, until they look (owed.go).
package notice

import (
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/webhook"
)

// Options are what a Service is made from.
type Options struct {
	DB       *timeline.DB
	Accounts *account.Registry
	Sync     *imsync.Service
	Webhooks *webhook.Sender
}

// Service serves tags, broadcasts and notice lists.
type Service struct {
	tags       *tags
	broadcasts *broadcasts
	lists      *lists
}

// New defines the service's commands, fan-outs and jobs, before the DB starts.
func New(o Options) *Service {
	timeline.Declare(o.DB, broadcastKind)
	timeline.Declare(o.DB, receiptKind)
	timeline.Declare(o.DB, noticeKind)
	timeline.Declare(o.DB, owedKind)
	s := &Service{tags: newTags(o), lists: newLists(o)}
	s.broadcasts = newBroadcasts(o, s.tags, s.lists)
	return s
}
