package call

import (
	"context"
	"fmt"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// A start spans three slots: it stores the call as dialling, claims each user's line, and then has the call ring or
// end as busy. Every step after the first may be repeated by anyone, as it is by a resend and by the call's job.

type startRequest struct {
	To    string `json:"to" is:"required,user"`
	Video bool   `json:"video"`
	api.ClientID
	deviceRequest
}

type deviceRequest struct {
	Device string `json:"device" is:"required,id" doc:"The app's own name for this installation."`
}

// joined is the answer to the device that is to carry a call.
type joined struct {
	Call
	ICEServers []iceServer `json:"ice_servers" doc:"As RTCPeerConnection takes them. There are none once the call has ended."`
	Duplicate  bool        `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

func (joined) Schema() api.Schema { return api.Schema{Name: "JoinedCall"} }

func errInCall(id timeline.ID) error {
	return problem.Conflict.Errorf("you are already in the call %s: end it first", id)
}

func (s *Service) start(ctx context.Context, c api.Caller, r *startRequest) (joined, error) {
	if r.To == c.User {
		return joined{}, problem.Invalid.Errorf("to must be another user")
	}
	in := &dialCommand{From: c.User, To: r.To, Video: r.Video, Device: r.Device, ClientID: r.IdempotencyKey(), Refusal: c.Refusal()}
	last, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (timeline.ID, error) {
		if in.Refusal == nil {
			in.Refusal = conversation.RefuseCall(v, c.User, r.To)
		}
		return idAt(v, lineKey(c.User)), nil
	})
	if err != nil {
		return joined{}, err
	}
	held, err := s.current(ctx, last)
	if err != nil {
		return joined{}, err
	}
	if in.Refusal == nil && held.isLive() && !held.has(r.To) { // the command judges a call between these two
		in.Refusal = problem.From(errInCall(held.ID))
	}
	made, err := s.dial.Do(ctx, in)
	if err != nil {
		return joined{}, err
	}
	now, err := s.connect(ctx, made.ID)
	return joined{now.Call, s.options.serversFor(c.User, now.Call), made.Duplicate}, err
}

type dialCommand struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Video    bool   `json:"video"`
	Device   string `json:"device"`
	ClientID string `json:"client_id"`
	// Refusal is the answer unless this is a resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

type dialled struct {
	ID        timeline.ID `json:"id"`
	Duplicate bool        `json:"duplicate"`
}

func (in *dialCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: relation.Owner(in.From, in.To).Slot()}
}

func (s *Service) runDial(tx *timeline.Tx, in *dialCommand) (dialled, error) {
	conv, digest := relation.Conv(in.From, in.To), timeline.DigestOf(fmt.Append(nil, in.Video, in.Device))
	id, duplicate, err := pairOwner(conv).Once(in.From, in.ClientID).Do(tx, digest, func() (uint64, error) {
		r := recordOf(tx, idAt(tx, currentKey(conv)))
		switch {
		case in.Refusal != nil:
			return 0, in.Refusal
		case !r.isLive():
			r = s.create(tx, conv, in)
		case r.State == ringing && r.To == in.From && r.Callee.ClientID == "": // the two have called each other
			r.Callee.ClientID = in.ClientID
		default:
			return 0, errInCall(r.ID)
		}
		r.put(tx)
		return uint64(r.ID), nil
	})
	return dialled{timeline.ID(id), duplicate}, err
}

func (s *Service) create(tx *timeline.Tx, conv string, in *dialCommand) record {
	id := tx.NewID(timeline.SlotOf(conv))
	tx.Put(currentKey(conv), codec.Encode(id))
	s.options.Accounts.Note(tx, in.From, footprintOf(id))
	s.options.Accounts.Note(tx, in.To, footprintOf(id))
	s.watcher.StartAt(tx, id.Slot(), id, tx.Now().Add(s.options.Timing.Look))
	return record{
		Call:     Call{ID: id, Conv: conv, From: in.From, To: in.To, Video: in.Video, State: ringing, CreatedAt: api.TimeOf(tx.Now())},
		Dialling: true, Caller: side{Device: in.Device, ClientID: in.ClientID},
	}
}

// connect is current, but takes a call that is dialling on to ringing or to its end.
func (s *Service) connect(ctx context.Context, id timeline.ID) (record, error) {
	r, err := s.current(ctx, id)
	if err != nil || !r.Dialling {
		return r, err
	}
	for _, user := range r.users() {
		taken, err := s.takeLine(ctx, user, id)
		if err != nil {
			return r, err
		}
		if !taken {
			return s.change.Do(ctx, &changeCommand{ID: id, Action: findBusy})
		}
	}
	return s.change.Do(ctx, &changeCommand{ID: id, Action: ring})
}

// takeLine gives a user's line to a call, unless another that has not ended holds it.
func (s *Service) takeLine(ctx context.Context, user string, id timeline.ID) (taken bool, _ error) {
	for over := timeline.ID(0); ; {
		holder, err := s.claim.Do(ctx, &claimCommand{User: user, ID: id, Over: over})
		if err != nil || holder == id {
			return err == nil, err
		}
		other, err := s.current(ctx, holder)
		if err != nil || other.isLive() {
			return false, err
		}
		over = holder
	}
}

// claimCommand takes a line that no call has had, or whose holder is Over, which was seen to have ended.
type claimCommand struct {
	User string      `json:"user"`
	ID   timeline.ID `json:"id"`
	Over timeline.ID `json:"over,omitzero"`
}

func runClaim(tx *timeline.Tx, in *claimCommand) (holder timeline.ID, _ error) {
	if holder = idAt(tx, lineKey(in.User)); holder != 0 && holder != in.Over {
		return holder, nil
	}
	if !account.IsErased(tx, in.User) {
		tx.Put(lineKey(in.User), codec.Encode(in.ID))
	}
	return in.ID, nil
}
