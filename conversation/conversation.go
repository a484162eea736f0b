// Package conversation is chat. Each conversation is a timeline of messages: a direct one's, a group's and
// a thread's flow into their members' sync timelines and lists, and a channel's are pulled.
package conversation

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/tracing"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/webhook"
)

// Options are what a Service is made from.
type Options struct {
	DB       *timeline.DB
	Hub      *bus.Hub
	Accounts *account.Registry
	Sync     *imsync.Service
	Webhooks *webhook.Sender
	Files    *files.Service
	// Online says of each user whether they have a connection.
	Online func(ctx context.Context, users []string) []bool
	// Committed is called for each new message, and must not block.
	Committed func()
	// Retention is how long a channel's changes are kept.
	Retention time.Duration
	// MessageRetention is how long messages are kept: for good unless set.
	MessageRetention time.Duration
	// Tracer may be nil.
	Tracer *tracing.Tracer
	// StreamSilence is how long a streamed message may go without a part: two minutes unless set.
	StreamSilence time.Duration
}

// Service holds chat's operations.
type Service struct {
	options   Options
	active    *account.Memo // direct conversations in use that are known to have a message and both users
	events    syncTypes
	webhooks  webhooks
	observers []func(*timeline.Tx, Change)

	partOperations []api.Operation

	lists     *lists
	channels  *channels
	followers *Followers
	streams   *streams
	directory *directory
	sweeper   *sweeper

	toPair, toMany *timeline.Fanout
	updates        *timeline.Throttle[messageRef]
	eraser         *timeline.Job[erasing]

	send   *timeline.Command[sendCommand, jsontext.Value]
	edit   *timeline.Command[editCommand, jsontext.Value]
	recall *timeline.Command[messageCommand, jsontext.Value]
	hide   *timeline.Command[messageCommand, api.Empty]

	create   *timeline.Command[createCommand, createdGroup]
	putKeyed *timeline.Command[keyedCommand, api.Empty]
	mark     *timeline.Command[markCommand, api.Empty]
	update   *timeline.Command[updateCommand, api.Empty]
	delete   *timeline.Command[actor, api.Empty]

	putMember               *timeline.Command[memberCommand, memberItem]
	removeMember, removeBan *timeline.Command[memberCommand, api.Empty]
	bulk                    *timeline.Command[bulkCommand, bulkResult]
	addBan                  *timeline.Command[banCommand, banItem]
	addInvite               *timeline.Command[inviteCommand, invite]
	removeInvite, useInvite *timeline.Command[codeCommand, api.Empty]

	importGroups   *timeline.Command[groupImport, []*problem.Error]
	importMessages *timeline.Command[messageImport, []*problem.Error]
}

// New declares chat's kinds, commands and events. The caller must Close its Followers.
func New(o Options) *Service {
	db := o.DB
	messages := messageKind
	messages.Retention = o.MessageRetention
	timeline.Declare(db, messages)
	s := &Service{
		options: o, active: o.Accounts.NewMemo(), events: defineSyncTypes(o.Sync),
		lists: newLists(db, o.Accounts), channels: newChannels(o), directory: newDirectory(db),
	}
	s.webhooks, s.followers, s.streams = s.defineWebhooks(), newFollowers(s.channels), newStreams(s)
	s.sweeper = newSweeper(s)
	s.toPair = timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.direct", Lane: timeline.Live, Owner: account.Owner, Land: s.land, Prompt: true})
	s.toMany = timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.group", Lane: timeline.Live, Owner: account.Owner, Land: s.land, Preview: freshPreview})
	s.updates = timeline.NewThrottle(db, "message.updates", updateEvery, updatesKey, s.tellLatest)
	s.eraser = timeline.NewJob(db, "conversation.erase", timeline.Bulk, s.eraseSome)

	s.send = timeline.Define(db, "message.send", (*sendCommand).plan, s.runSend)
	s.edit = timeline.Define(db, "message.edit", (*editCommand).plan, s.runEdit)
	s.recall = timeline.Define(db, "message.recall", timeline.Freeing((*messageCommand).plan), s.runRecall)
	s.hide = timeline.Define(db, "message.hide", (*messageCommand).plan, s.runHide)

	s.create = timeline.Define(db, "group.create", (*createCommand).plan, s.runCreate)
	s.putKeyed = timeline.Define(db, "group.put", (*keyedCommand).plan, s.runPutKeyed)
	s.mark = timeline.Define(db, "conversation.mark", (*markCommand).crowdPlan, s.runMark)
	s.update = timeline.Define(db, "conversation.update", (*updateCommand).plan, s.runUpdate)
	s.delete = timeline.Define(db, "conversation.delete", timeline.Freeing((*actor).plan), s.runDelete)

	s.putMember = timeline.Define(db, "member.put", (*memberCommand).plan, s.runPutMember)
	s.removeMember = timeline.Define(db, "member.remove", timeline.Freeing((*memberCommand).plan), s.runRemoveMember)
	s.bulk = timeline.Define(db, "member.bulk", (*bulkCommand).plan, s.runBulk)
	s.addBan = timeline.Define(db, "ban.add", timeline.Freeing((*banCommand).plan), s.runBan)
	s.removeBan = timeline.Define(db, "ban.remove", (*memberCommand).plan, runUnban)
	s.addInvite = timeline.Define(db, "invite.create", (*inviteCommand).plan, s.runCreateInvite)
	s.removeInvite = timeline.Define(db, "invite.remove", (*codeCommand).plan, runRemoveInvite)
	s.useInvite = timeline.Define(db, "invite.accept", (*codeCommand).plan, s.runAcceptInvite)

	s.importGroups = timeline.Define(db, "group.import", (*groupImport).plan, s.runImportGroups)
	s.importMessages = timeline.Define(db, "message.import", (*messageImport).plan, s.runImportMessages)
	for _, part := range allParts {
		s.partOperations = append(s.partOperations, part.operations(s)...)
	}
	return s
}

// Followers returns what pushes channels to connections.
func (s *Service) Followers() *Followers { return s.followers }
