// Package conversation is chat. Each conversation is a timeline of messages: a direct one's, a group's and
// a thread's are pushed into their members' sync timelines and lists, and a channel's are pulled (delivery.go).
// A large group's are owed to the members who are away (owed.go).
// What a message has besides its content is listed in parts.go.
//
// This package has the operations and their commands. Beneath it, from the bottom up, are conv (names and records),
// expiry, membership, chatlist (each user's list) and channel (changes, and their live delivery).
package conversation

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/channel"
	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/tracing"
	"github.com/imserver/imserver/preview"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/webhook"
)

// Options are what a Service is made from.
type Options struct {
	DB       *timeline.DB
	Reach    reach.Rules
	Accounts *account.Registry
	Sync     *imsync.Service
	Webhooks *webhook.Sender
	Files    *files.Service
	// Previews is nil while they are off.
	Previews *preview.Service
	// Online says of each user whether they have a connection.
	Online func(ctx context.Context, users []string) []bool
	// Committed is called for each new message, and must not block.
	Committed func()
	// Retention is how long a channel's changes and a group's log are kept.
	Retention time.Duration
	// MessageRetention is how long messages are kept: for good unless set.
	MessageRetention time.Duration
	// Tracer may be nil.
	Tracer *tracing.Tracer
	// StreamSilence is how long a streamed message may go without a part: two minutes unless set.
	StreamSilence time.Duration
	RollCalls     RollCalls
}

// Service holds chat's operations.
type Service struct {
	options     Options
	active      *account.Memo // direct conversations in use that are known to have a message and both users, who write freely
	teamless    *account.Memo // members who have sent to a conversation that has no team
	events      syncTypes
	webhooks    webhooks
	observers   []func(*timeline.Tx, Change)
	onTotal     func(tx *timeline.Tx, user string, rose bool)
	onOwedTotal func(tx *timeline.Tx, users []string)

	partOperations []api.Operation

	lists     *chatlist.Lists
	strangers *reach.Strangers
	channels  *channel.Service
	followers *channel.Followers
	streams   *streams
	directory *timeline.Fanout
	sweeper   *expiry.Sweeper
	polls     pollJobs
	previews  *preview.Job[conv.MessageRef]

	toPair, toMany  *timeline.Fanout
	toTeam, toNames *timeline.Fanout
	owing           owing
	evictor         *timeline.Job[eviction]
	updates         *timeline.Throttle[conv.MessageRef]
	eraser          *timeline.Job[erasing]
	waker           *timeline.Job[snooze]

	send   *timeline.Command[sendCommand, jsontext.Value]
	edit   *timeline.Command[editCommand, jsontext.Value]
	recall *timeline.Command[messageCommand, jsontext.Value]
	hide   *timeline.Command[messageCommand, api.Empty]

	create   *timeline.Command[createCommand, createdGroup]
	putKeyed *timeline.Command[keyedCommand, api.Empty]
	mark     *timeline.Command[markCommand, uint64]
	follow   *timeline.Command[followCommand, api.Empty]
	update   *timeline.Command[updateCommand, api.Empty]
	delete   *timeline.Command[membership.Actor, api.Empty]

	putMember               *timeline.Command[memberCommand, membership.Item]
	removeMember, removeBan *timeline.Command[memberCommand, api.Empty]
	bulk                    *timeline.Command[bulkCommand, bulkResult]
	evict                   *timeline.Command[bulkCommand, api.Empty]
	addBan                  *timeline.Command[banCommand, banItem]
	addInvite               *timeline.Command[inviteCommand, membership.Invite]
	removeInvite, useInvite *timeline.Command[codeCommand, api.Empty]

	importGroups   *timeline.Command[groupImport, []*problem.Error]
	importMessages *timeline.Command[messageImport, []*problem.Error]
}

// New declares chat's kinds, commands and events. The caller must Close its Followers.
func New(o Options) *Service {
	db := o.DB
	messages := conv.MessageKind
	messages.Retention = o.MessageRetention
	timeline.Declare(db, messages)
	timeline.Declare(db, membership.ListKind)
	s := &Service{
		options: o, active: o.Accounts.NewMemo(), teamless: o.Accounts.NewMemo(),
		channels: channel.New(db, o.Retention, toldMessage), directory: newDirectory(db),
	}
	s.events = s.defineSyncTypes()
	s.webhooks, s.followers, s.streams = s.defineWebhooks(), channel.NewFollowers(s.channels), newStreams(s)
	s.lists = chatlist.New(db, o.Accounts, s.newUnfollowing())
	s.waker = timeline.NewJob(db, "conversation.wake", timeline.Feed, s.wake)
	s.strangers = reach.NewStrangers(db, o.Reach)
	s.sweeper = expiry.NewSweeper(db, expiry.Hooks{Erase: s.eraseExpired, Dropped: s.afterExpiry})
	s.toPair = timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.direct", Lane: timeline.Live, Owner: account.Owner, Land: s.land, Prompt: true})
	s.toMany = timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.group", Lane: timeline.Live, Owner: account.Owner, Land: s.land, Preview: freshPreview})
	s.updates = timeline.NewThrottle(db, "message.updates", updateEvery, conv.UpdatesKey, s.tellLatest)
	s.eraser = timeline.NewJob(db, "conversation.erase", timeline.Bulk, s.eraseSome)
	s.evictor = timeline.NewJob(db, "member.evict", timeline.Feed, s.evictSome)
	o.Accounts.OnLeftTeam(s.leftTeam)
	s.defineDirectory()
	s.defineOwing()
	s.defineSettling()

	s.send = timeline.Define(db, "message.send", (*sendCommand).plan, s.runSend)
	s.edit = timeline.Define(db, "message.edit", (*editCommand).Plan, s.runEdit)
	s.recall = timeline.Define(db, "message.recall", timeline.Freeing((*messageCommand).Plan), s.runRecall)
	s.hide = timeline.Define(db, "message.hide", timeline.Urgently((*messageCommand).Plan), s.runHide)

	s.create = timeline.Define(db, "group.create", (*createCommand).plan, s.runCreate)
	s.putKeyed = timeline.Define(db, "group.put", (*keyedCommand).plan, s.runPutKeyed)
	s.mark = timeline.Define(db, "conversation.mark", timeline.Urgently((*markCommand).CrowdPlan), s.runMark)
	s.follow = timeline.Define(db, "thread.follow", (*followCommand).plan, s.runFollow)
	s.update = timeline.Define(db, "conversation.update", (*updateCommand).plan, s.runUpdate)
	s.delete = timeline.Define(db, "conversation.delete", timeline.Freeing((*membership.Actor).Plan), s.runDelete)

	s.putMember = timeline.Define(db, "member.put", (*memberCommand).plan, s.runPutMember)
	s.removeMember = timeline.Define(db, "member.remove", timeline.Freeing((*memberCommand).plan), s.runRemoveMember)
	s.bulk = timeline.Define(db, "member.bulk", (*bulkCommand).plan, s.runBulk)
	s.evict = timeline.Define(db, "member.evict", timeline.Freeing((*bulkCommand).Plan), s.runEvict)
	s.addBan = timeline.Define(db, "ban.add", timeline.Freeing((*banCommand).Plan), s.runBan)
	s.removeBan = timeline.Define(db, "ban.remove", (*memberCommand).plan, runUnban)
	s.addInvite = timeline.Define(db, "invite.create", (*inviteCommand).Plan, s.runCreateInvite)
	s.removeInvite = timeline.Define(db, "invite.remove", (*codeCommand).Plan, runRemoveInvite)
	s.useInvite = timeline.Define(db, "invite.accept", (*codeCommand).Plan, s.runAcceptInvite)

	s.importGroups = timeline.Define(db, "group.import", (*groupImport).plan, s.runImportGroups)
	s.importMessages = timeline.Define(db, "message.import", (*messageImport).plan, s.runImportMessages)
	for _, part := range allParts {
		s.partOperations = append(s.partOperations, part.operations(s)...)
	}
	return s
}

// Followers returns what pushes channels to connections.
func (s *Service) Followers() *channel.Followers { return s.followers }
