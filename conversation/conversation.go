// Package conversation is chat: direct conversations and groups, each a timeline of messages that flows
// into its members' sync timelines and conversation lists.
package conversation

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/recent"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/internal/webhook"
	imsync "github.com/imserver/imserver/sync"
)

// Options are what a Service is made from.
type Options struct {
	Engine     *timeline.Engine
	Dispatcher *dispatch.Dispatcher
	Hub        *bus.Hub
	Accounts   *account.Registry
	Sync       *imsync.Service
	Webhooks   *webhook.Sender
	// Online says of each user whether they have a connection.
	Online func(ctx context.Context, users []string) []bool
	// Committed is called for each new message, and must not block.
	Committed func()
}

// Service holds chat's operations.
type Service struct {
	options Options
	active  *recent.Map[struct{}] // direct conversations in use that are known to have a message
	events  syncTypes

	toPair, toGroup                *dispatch.Route
	createdWebhook, updatedWebhook *webhook.Type[messageRef]

	send         *timeline.Command[sendCommand, jsontext.Value]
	edit         *timeline.Command[editCommand, jsontext.Value]
	recall       *timeline.Command[messageCommand, jsontext.Value]
	react        *timeline.Command[reactCommand, jsontext.Value]
	mark         *timeline.Command[markCommand, api.Empty]
	update       *timeline.Command[updateCommand, api.Empty]
	createGroup  *timeline.Command[createCommand, createdGroup]
	putMember    *timeline.Command[memberCommand, memberItem]
	removeMember *timeline.Command[memberCommand, api.Empty]
}

// New defines chat's commands, routes and events.
func New(o Options) *Service {
	s := &Service{options: o, active: recent.New[struct{}](recent.Life), events: defineSyncTypes(o.Sync)}
	s.toPair = o.Dispatcher.Route(s.strategy("chat.direct", true))
	s.toGroup = o.Dispatcher.Route(s.strategy("chat.group", false))
	s.createdWebhook = webhook.Define(o.Webhooks, "message.created", s.fillCreatedWebhook)
	s.updatedWebhook = webhook.Define(o.Webhooks, "message.updated", s.fillUpdatedWebhook)

	s.send = timeline.Define(o.Engine, "message.send", s.planSend, s.runSend)
	s.edit = timeline.Define(o.Engine, "message.edit", (*editCommand).plan, s.runEdit)
	s.recall = timeline.Define(o.Engine, "message.recall", (*messageCommand).plan, s.runRecall)
	s.react = timeline.Define(o.Engine, "message.react", (*reactCommand).plan, s.runReact)
	s.mark = timeline.Define(o.Engine, "conversation.mark", (*markCommand).plan, s.runMark)
	s.update = timeline.Define(o.Engine, "conversation.update", (*updateCommand).plan, s.runUpdate)
	s.createGroup = timeline.Define(o.Engine, "group.create", (*createCommand).plan, s.runCreate)
	s.putMember = timeline.Define(o.Engine, "member.put", (*memberCommand).plan, s.runPutMember)
	s.removeMember = timeline.Define(o.Engine, "member.remove", (*memberCommand).plan, s.runRemoveMember)
	return s
}

// Operations returns chat's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	const one, message = " /v1/conversations/{conv}", " /v1/conversations/{conv}/messages/{seq}"
	return []api.Operation{
		api.Ordered("message.send", "POST /v1/messages", s.beginSend),
		api.Op("message.list", "GET"+one+"/messages", s.listMessages),
		api.Ordered("message.edit", "PATCH"+message, s.beginEdit),
		api.Ordered("message.recall", "DELETE"+message, s.beginRecall),
		api.Ordered("reaction.add", "PUT"+message+"/reactions/{emoji}", s.beginReact(true)),
		api.Ordered("reaction.remove", "DELETE"+message+"/reactions/{emoji}", s.beginReact(false)),

		api.Op("conversation.list", "GET /v1/conversations", s.listConversations),
		api.Op("conversation.get", "GET"+one, s.getConversation),
		api.Ordered("conversation.update", "PATCH"+one, s.beginUpdate),
		api.Ordered("conversation.read", "POST"+one+"/read", s.beginMark(wasRead)),
		api.Ordered("conversation.delivered", "POST"+one+"/delivered", s.beginMark(wasDelivered)),
		api.Op("conversation.typing", "POST"+one+"/typing", s.typing),

		api.Op("group.create", "POST /v1/groups", s.create),
		api.Op("member.list", "GET"+one+"/members", s.listMembers),
		api.Ordered("member.put", "PUT"+one+"/members/{user}", s.beginPutMember),
		api.Ordered("member.remove", "DELETE"+one+"/members/{user}", s.beginRemoveMember),
	}
}
