// Package call rings, arbitrates and relays the signalling of calls between two users. Their media goes by WebRTC.
//
//   - A call is one record in the slot of its users' direct chat. So its changes have one order, two users who call
//     each other meet in one writer, and its system message commits with its end.
//   - A user is in one call at a time. Their line, in their own slot, names the last call that took it, and can be
//     taken again only once that call has ended. A call rings only when it has both lines (start.go).
//   - Each call has one job from its first commit to its deletion. The job finishes a start that a crash has cut
//     short, and ends a call that nobody else would (watch.go).
package call

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// Timing holds a call's intervals. A zero field stands for the API's own value.
type Timing struct {
	// Ring is how long a call rings.
	Ring time.Duration
	// Absence is how long a user in a call may have no connection.
	Absence time.Duration
	// Longest ends a call that both apps have forgotten while their users stay connected.
	Longest time.Duration
	// Look is the time between two looks at a call by its job.
	Look time.Duration
}

// Options are what a Service is made from.
type Options struct {
	ICE
	DB       *timeline.DB
	Reach    reach.Rules
	Accounts *account.Registry
	Sync     *imsync.Service
	Chat     *conversation.Service
	// Absent says of each user whether they are known to have no connection.
	Absent func(ctx context.Context, users []string) []bool
	// Retention is how long a call is kept once it has ended.
	Retention time.Duration
	Timing    Timing
}

// Service holds the operations on calls.
type Service struct {
	options   Options
	updated   *imsync.Type
	news      *timeline.Fanout
	observers []func(tx *timeline.Tx, callee string, id timeline.ID)

	dial    *timeline.Command[dialCommand, dialled]
	claim   *timeline.Command[claimCommand, timeline.ID]
	change  *timeline.Command[changeCommand, record]
	watcher *timeline.Job[timeline.ID]
}

// New defines the service's commands, fan-out and job, before the DB starts.
func New(o Options) *Service {
	db, t := o.DB, o.Timing
	o.Timing = Timing{cmp.Or(t.Ring, 45*time.Second), cmp.Or(t.Absence, time.Minute), cmp.Or(t.Longest, 12*time.Hour), cmp.Or(t.Look, 2*time.Second)}
	s := &Service{options: o, updated: o.Sync.Define(imsync.Type{Name: "call.updated", Data: Call{}, Fill: fill})}
	s.news = timeline.NewFanout(db, timeline.FanoutSpec{Name: "call.news", Lane: timeline.Live, Owner: account.Owner, Land: s.land})
	s.dial = timeline.Define(db, "call.dial", (*dialCommand).plan, s.runDial)
	s.claim = timeline.Define(db, "call.claim", func(in *claimCommand) timeline.Plan { return account.Plan(&in.User) }, runClaim)
	s.change = timeline.Define(db, "call.change", (*changeCommand).plan, s.runChange)
	s.watcher = timeline.NewJob(db, "call.watch", timeline.Feed, s.watch) // not Live, where a job that waits counts as a backlog
	return s
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("calls",
		api.Op("call.start", "POST /v1/calls", s.start).Names(api.WritesTo, "to").ImpliedBy("message.send").HonoursVetting().
			Doc("Ring a user's devices. If that user is ringing the caller, it returns their call, for the caller to accept."),
		api.Op("call.accept", "POST /v1/calls/{id}/accept", s.accept).NamesNobody().
			Doc("Answer a call. The first device wins and may repeat this, and any other gets a conflict."),
		api.Ordered("call.signal", "POST /v1/calls/{id}/signal", s.beginSignal).NamesNobody().Returns(api.Empty{}).Pushes(signalPush).
			Doc("Pass an offer, an answer or a candidate to the other user's connections. It is stored nowhere."),
		api.Op("call.end", "DELETE /v1/calls/{id}", s.hangUp).NamesNobody().Doc("Cancel, decline or hang up a call. A repeat changes nothing."),
		api.Op("call.get", "GET /v1/calls/{id}", s.get).NamesNobody().Doc("Get one of the caller's calls."),
	)
}

// ObserveRinging has each call that starts to ring shown to observer, in the callee's shard. It is called before the DB starts.
func (s *Service) ObserveRinging(observer func(tx *timeline.Tx, callee string, id timeline.ID)) {
	s.observers = append(s.observers, observer)
}

// Ringing returns a call and when it stops ringing, if it is ringing for a user now.
func (s *Service) Ringing(from timeline.Source, callee string, id timeline.ID) (_ Call, until time.Time, isRinging bool) {
	r := recordOf(from, id)
	return r.Call, s.deadline(r), r.State == ringing && r.To == callee && s.dueEnding(from, r) == ""
}
