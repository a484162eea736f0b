package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// A scheduled message is a request for message.send, kept in its author's slot. Its job has two turns:
//
//  1. The first marks it as sending, unless its author is banned or revoked. That commit is ordered with a ban and
//     with a removal, so either one that was acknowledged before it stops the message.
//  2. The second makes the request, and then deletes it or records the refusal. The request always has a client_id,
//     so a turn that is repeated after a crash sends nothing twice.

const maxScheduled = 100

type scheduleRequest struct {
	sendRequest
	SendAt api.Time `json:"send_at" is:"required" doc:"Up to a year ahead. A time that has passed means at once."`
}

func (scheduleRequest) Schema() api.Schema {
	return api.Schema{OneOf: sendRequest{}.Schema().OneOf, AnyOf: []string{"text", "custom", "attachments", "poll"}}
}

type scheduledItem struct {
	ID timeline.ID `json:"id"`
	scheduleRequest
	Error     *sendFailure `json:"error,omitzero" doc:"Why it was not sent."`
	Duplicate bool         `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

type sendFailure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (scheduledItem) Schema() api.Schema { return api.Schema{Name: "Scheduled"} }

type scheduledRecord struct {
	Item scheduledItem `json:"item"`
	// ByBackend says that the admin key made it, acting as the user.
	ByBackend bool `json:"by_backend,omitzero"`
	// RevokedThrough is the account's when it was made. A later revocation changes that.
	RevokedThrough int64 `json:"revoked_through,omitzero"`
	Sending        bool  `json:"sending,omitzero"`
}

type scheduledRef struct {
	User string      `json:"user"`
	ID   timeline.ID `json:"id"`
}

func scheduledRecords(user string) timeline.Partition { return account.Owner(user).Part("scheduled") }

// scheduledOrder has an empty row for each record, in order of time, so that counting reads no content.
func scheduledOrder(user string) timeline.Partition {
	return account.Owner(user).Part("scheduled-order")
}

func (r scheduledRef) key() timeline.Key { return scheduledRecords(r.User).Key(r.ID.Row()) }

func (r scheduledRef) orderKey(at api.Time) timeline.Key {
	return scheduledOrder(r.User).Key(timeline.ID(at).Row() + r.ID.Row())
}

func (r scheduledRef) get(s timeline.Source) (scheduledRecord, bool) {
	return timeline.GetJSON[scheduledRecord](s, r.key())
}

func (r scheduledRef) carrier() files.Carrier { return files.Carrier{ID: r.ID, By: r.User} }

func (r *scheduledRef) plan() timeline.Plan { return account.Plan(&r.User) }

func scheduledOnce(user, clientID string) timeline.Once {
	return account.Owner(user).Once("scheduled", clientID)
}

func footprintOfRecord(key timeline.Key) account.Footprint {
	return account.Footprint{Sort: account.LoneRecords, Name: string(key.Partition)}
}

// Scheduler is the feature of scheduled messages.
type Scheduler struct {
	chat   *Service
	call   func(ctx context.Context, op string, caller api.Caller, request any) error
	create *timeline.Command[scheduleCommand, scheduledItem]
	remove *timeline.Command[scheduledRef, api.Empty]
	job    *timeline.Job[scheduledRef]
}

// NewScheduler is called before the DB starts. call runs an operation behind all of the gate but the hook.
func NewScheduler(chat *Service, call func(ctx context.Context, op string, caller api.Caller, request any) error) *Scheduler {
	db, s := chat.options.DB, &Scheduler{chat: chat, call: call}
	s.create = timeline.Define(db, "scheduled.create", (*scheduleCommand).plan, s.runCreate)
	s.remove = timeline.Define(db, "scheduled.remove", timeline.Freeing((*scheduledRef).plan), s.runRemove)
	s.job = timeline.NewJob(db, "scheduled.send", timeline.Feed, s.turn)
	return s
}

// Operations returns the scheduler's rows of the gateway's table.
func (s *Scheduler) Operations() []api.Operation {
	return api.Group("chat",
		declareSend(api.Op("scheduled.create", "POST /v1/scheduled", s.schedule)).ImpliedBy("message.send").
			Doc("Have a message sent later, once, with the rights that the caller has then."),
		api.Op("scheduled.list", "GET /v1/scheduled", s.list).NamesNobody().
			Doc("List the caller's scheduled messages in order of time, with those that were refused."),
		api.Op("scheduled.remove", "DELETE /v1/scheduled/{id}", s.unschedule).NamesNobody().
			Doc("Remove a scheduled message. It is a conflict while the message is being sent, and not found afterwards."),
	)
}

type scheduleCommand struct {
	scheduledRef
	Record scheduledRecord `json:"record"`
	Digest timeline.Digest `json:"digest"`
	// Refusal is the answer unless this is a resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

func (s *Scheduler) schedule(ctx context.Context, caller api.Caller, r *scheduleRequest) (none scheduledItem, _ error) {
	c, _, err := r.destination(caller.User)
	switch {
	case err != nil:
		return none, err
	case r.Streaming:
		return none, problem.Invalid.Errorf("a scheduled message cannot be streamed")
	case r.SendAt.Time().After(time.Now().AddDate(1, 0, 0)):
		return none, problem.Invalid.Errorf("send_at may be at most a year ahead")
	case r.Poll != nil && r.Poll.ClosesAt != 0 && r.Poll.ClosesAt <= r.SendAt:
		return none, problem.Invalid.Errorf("poll.closes_at must be after send_at")
	}
	sent, err := json.Marshal(api.AsSent(caller, r), json.OmitZeroStructFields(true))
	if err != nil {
		return none, err
	}
	in := &scheduleCommand{scheduledRef{User: caller.User}, scheduledRecord{ByBackend: caller.Admin}, timeline.DigestOf(sent), caller.Refusal()}
	in.Record.Item.scheduleRequest = *r
	in.Record.Item.Conv = c.Name
	_, err = readAs(ctx, s.chat, caller, c.Name, func(v *timeline.View, who membership.Actor) (membership.Member, error) { return who.Member(v) })
	if err != nil {
		in.Refusal = problem.From(err)
	}
	return s.create.Do(ctx, in)
}

func (s *Scheduler) runCreate(tx *timeline.Tx, in *scheduleCommand) (scheduledItem, error) {
	ref, record := in.scheduledRef, in.Record
	item, once := &record.Item, scheduledOnce(in.User, record.Item.IdempotencyKey())
	id, duplicate, err := once.Do(tx, in.Digest, func() (uint64, error) {
		author, exists := account.Get(tx, in.User)
		switch {
		case !exists:
			return 0, account.Erased(in.User)
		case in.Refusal != nil:
			return 0, in.Refusal
		case len(tx.Scan(scheduledOrder(in.User).Prefix("", maxScheduled))) == maxScheduled:
			return 0, problem.Invalid.Errorf("a user may have at most %d scheduled messages", maxScheduled)
		}
		ref.ID = tx.NewID(account.Slot(in.User))
		item.ID, record.RevokedThrough = ref.ID, author.RevokedThrough
		timeline.PutJSON(tx, ref.key(), record)
		tx.Put(ref.orderKey(item.SendAt), nil)
		s.chat.options.Files.Carry(tx, ref.carrier(), nil, files.Links(item.Attachments))
		for _, key := range once.Keys() { // which outlasts the sending, so that a late resend is still a duplicate
			s.chat.options.Accounts.PutFootprint(tx, in.User, footprintOfRecord(key))
		}
		s.job.StartAt(tx, account.Slot(in.User), ref, item.SendAt.Time())
		return uint64(ref.ID), nil
	})
	if stored, waits := (scheduledRef{in.User, timeline.ID(id)}).get(tx); waits {
		item = &stored.Item
	}
	item.ID, item.Duplicate = timeline.ID(id), duplicate
	return *item, err
}

type scheduledRequest struct {
	ID timeline.ID `json:"id" is:"required"`
}

func (s *Scheduler) unschedule(ctx context.Context, caller api.Caller, r *scheduledRequest) (api.Empty, error) {
	return s.remove.Do(ctx, &scheduledRef{caller.User, r.ID})
}

func (s *Scheduler) runRemove(tx *timeline.Tx, ref *scheduledRef) (api.Empty, error) {
	record, exists := ref.get(tx)
	switch {
	case !exists:
		return api.Empty{}, problem.NotFound.Errorf("there is no such scheduled message; it may have been sent")
	case record.Sending:
		return api.Empty{}, problem.Conflict.Errorf("the message is being sent")
	}
	for _, key := range scheduledOnce(ref.User, record.Item.IdempotencyKey()).Keys() {
		tx.Delete(key)
		footprintOfRecord(key).Delete(tx, ref.User)
	}
	s.drop(tx, *ref, record.Item)
	return api.Empty{}, nil
}

func (s *Scheduler) drop(tx *timeline.Tx, ref scheduledRef, item scheduledItem) {
	tx.Delete(ref.key())
	tx.Delete(ref.orderKey(item.SendAt))
	s.chat.options.Files.Carry(tx, ref.carrier(), files.Links(item.Attachments), nil)
}

func (s *Scheduler) turn(ctx context.Context, ref scheduledRef) (timeline.Slice, error) {
	read, err := timeline.Read(ctx, s.chat.options.DB, func(v *timeline.View) (scheduledRecord, error) {
		record, _ := ref.get(v)
		return record, nil
	})
	if err == nil && read.Sending {
		request := read.Item.sendRequest
		request.To, request.ClientID.ClientID = "", new(cmp.Or(request.IdempotencyKey(), "scheduled-"+ref.ID.String()))
		err = s.call(ctx, "message.send", api.Caller{User: ref.User, Admin: read.ByBackend, Scheduled: true}, &request)
	}
	if problem.Unavailable.Is(err) { // so the outcome is unknown
		return timeline.Slice{}, err
	}
	return timeline.Slice{Commit: func(tx *timeline.Tx) error {
		record, exists := ref.get(tx)
		author, _ := account.Get(tx, ref.User)
		switch {
		case !exists:
		case read.Sending && err == nil:
			s.drop(tx, ref, record.Item)
		case read.Sending:
			ref.refuse(tx, record, err)
		case author.IsBanned(tx.Now()):
			ref.refuse(tx, record, problem.Forbidden.Errorf("its author was banned"))
		case author.RevokedThrough != record.RevokedThrough:
			ref.refuse(tx, record, problem.Unauthorized.Errorf("its author's tokens were revoked"))
		default:
			record.Sending = true
			timeline.PutJSON(tx, ref.key(), record)
			s.job.Start(tx, account.Slot(ref.User), ref)
		}
		return nil
	}}, nil
}

func (r scheduledRef) refuse(tx *timeline.Tx, record scheduledRecord, err error) {
	refusal := problem.From(err)
	record.Sending, record.Item.Error = false, &sendFailure{string(refusal.Code), refusal.Message}
	timeline.PutJSON(tx, r.key(), record)
}

func (s *Scheduler) list(ctx context.Context, caller api.Caller, r *api.Page) (api.List[scheduledItem], error) {
	return timeline.Read(ctx, s.chat.options.DB, func(v *timeline.View) (api.List[scheduledItem], error) {
		return api.Rows(v, api.CursorsOf[string]("scheduled", caller.User), *r, scheduledOrder(caller.User), func(row timeline.Row) (scheduledItem, int) {
			ref := scheduledRef{caller.User, timeline.RowID(row.Row[len(row.Row)/2:])}
			record, _ := ref.get(v)
			return record.Item, len(v.Get(ref.key()))
		})
	})
}

func allScheduled(s timeline.Source, user string) (items []scheduledItem) {
	for _, row := range s.Scan(scheduledRecords(user).Prefix("", maxScheduled)) {
		items = append(items, timeline.DecodeJSON[scheduledRecord](s, row.Value).Item)
	}
	return items
}

// Personal has a user's scheduled messages end as soon as their erasure is acknowledged.
func (s *Scheduler) Personal() []personal.Part {
	stop := func(tx *timeline.Tx, user string) {
		for _, item := range allScheduled(tx, user) {
			s.drop(tx, scheduledRef{user, item.ID}, item)
		}
	}
	export := func(ctx context.Context, user string, write personal.Writer) error {
		return personal.Read(ctx, s.chat.options.DB, func(from timeline.Source) error {
			for _, item := range allScheduled(from, user) {
				if err := write("scheduled", item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return []personal.Part{{Name: "scheduled", Stop: stop, Export: export}}
}

// scheduledAt returns the scheduled message in a row that a walk of the store has met, which may be none at all.
func scheduledAt(s timeline.Source, key timeline.Key, value []byte) (_ scheduledRef, _ scheduledItem, found bool) {
	user, isUser := account.UserOf(key.Partition.Owner())
	if !isUser || key.Partition != scheduledRecords(user) {
		return scheduledRef{}, scheduledItem{}, false
	}
	item := timeline.DecodeJSON[scheduledRecord](s, value).Item
	return scheduledRef{user, item.ID}, item, true
}

// FindCarrier is a files.Finder.
func (*Scheduler) FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	ref, item, _ := scheduledAt(s, key, value)
	return ref.carrier(), files.Links(item.Attachments)
}

// Rules returns what imserver check knows of scheduled messages.
func (*Scheduler) Rules() check.Rules {
	return check.Rules{Reconcile: func(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
		ref, item, found := scheduledAt(s, key, value)
		if !found || s.Get(ref.orderKey(item.SendAt)) != nil {
			return nil
		}
		return check.Found(account.Owner(ref.User), func(tx *timeline.Tx) { tx.Put(ref.orderKey(item.SendAt), nil) },
			"the list of the scheduled messages of %q lacks one", ref.User)
	}}
}
