package call

import (
	"context"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// action is something that can happen to a call. What it comes to depends on the state that its command finds.
type action string

const (
	ring, findBusy action = "ring", "busy"
	answer, hangUp action = "answer", "hang up"
	// timeOut is for a call past its deadline, and cutOff for one whose users may no longer reach each other.
	timeOut, cutOff action = "time out", "cut off"
	// abandon is cutOff for a call with an erased user, whose chat takes no more messages.
	abandon action = "abandon"
)

type changeCommand struct {
	ID     timeline.ID `json:"id"`
	Action action      `json:"action"`
	User   string      `json:"user,omitzero"`
	Device string      `json:"device,omitzero"`
}

func (in *changeCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.ID.Slot(), Frees: in.Action != answer}
}

var (
	errEnded       = problem.Conflict.Errorf("the call has ended")
	errOtherDevice = problem.Conflict.Errorf("another of your devices has this call")
)

func (s *Service) runChange(tx *timeline.Tx, in *changeCommand) (record, error) {
	r := recordOf(tx, in.ID)
	switch {
	case in.Action == answer:
		err := s.answer(tx, &r, in.Device)
		return r, err
	case !r.isLive():
	case in.Action == ring && r.Dialling:
		s.publish(tx, &r)
	case in.Action == findBusy && r.Dialling:
		s.end(tx, &r, busy)
	case in.Action == hangUp && r.State == active:
		s.end(tx, &r, completed)
	case in.Action == hangUp && in.User == r.From:
		s.end(tx, &r, cancelled)
	case in.Action == hangUp:
		s.end(tx, &r, declined)
	case in.Action == timeOut && tx.Now().Before(s.deadline(r)): // it has been answered since
	case in.Action == timeOut && r.State == ringing:
		s.end(tx, &r, missed)
	case in.Action == timeOut, in.Action == cutOff:
		s.end(tx, &r, lost)
	case in.Action == abandon:
		s.endUnannounced(tx, &r, lost)
	}
	return r, nil
}

func (s *Service) answer(tx *timeline.Tx, r *record, device string) error {
	switch {
	case !r.isLive():
		return errEnded
	case r.State == ringing:
		r.State, r.AnsweredAt, r.Callee.Device = active, api.TimeOf(tx.Now()), device
		s.publish(tx, r)
	case r.Callee.Device != device:
		return errOtherDevice
	}
	return nil
}

func (s *Service) end(tx *timeline.Tx, r *record, reason string) {
	s.endUnannounced(tx, r, reason)
	note := conversation.CallNote{ID: r.ID, Video: r.Video, Reason: reason}
	if r.AnsweredAt != 0 {
		note.DurationMS = uint64(max(r.EndedAt-r.AnsweredAt, 1))
	}
	s.options.Chat.AnnounceCall(tx, r.From, r.To, note)
}

func (s *Service) endUnannounced(tx *timeline.Tx, r *record, reason string) {
	r.State, r.Reason, r.EndedAt = ended, reason, api.TimeOf(tx.Now())
	tx.Delete(currentKey(r.Conv))
	s.publish(tx, r)
}

type callRequest struct {
	ID timeline.ID `json:"id" is:"required"`
}

type acceptRequest struct {
	callRequest
	deviceRequest
}

// own returns a call as it is now, if it is one of the user's. One that is dialling has been shown to nobody yet.
func (s *Service) own(ctx context.Context, user string, id timeline.ID) (record, error) {
	r, err := s.current(ctx, id)
	if err == nil && (!r.has(user) || r.Dialling) {
		return record{}, problem.NotFound.Errorf("you have no call %s", id)
	}
	return r, err
}

func (s *Service) get(ctx context.Context, c api.Caller, request *callRequest) (Call, error) {
	r, err := s.own(ctx, c.User, request.ID)
	return r.Call, err
}

func (s *Service) accept(ctx context.Context, c api.Caller, request *acceptRequest) (joined, error) {
	r, err := s.own(ctx, c.User, request.ID)
	if err != nil {
		return joined{}, err
	}
	if r.To != c.User {
		return joined{}, problem.Forbidden.Errorf("only the user who was called may accept a call")
	}
	r, err = s.change.Do(ctx, &changeCommand{ID: r.ID, Action: answer, Device: request.Device})
	return joined{Call: r.Call, ICEServers: s.options.serversFor(c.User, r.Call)}, err
}

func (s *Service) hangUp(ctx context.Context, c api.Caller, request *callRequest) (Call, error) {
	r, err := s.own(ctx, c.User, request.ID)
	if err == nil && r.isLive() {
		r, err = s.change.Do(ctx, &changeCommand{ID: r.ID, Action: hangUp, User: c.User})
	}
	return r.Call, err
}
