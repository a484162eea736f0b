package call

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const maxSignalBytes = 64 << 10

type signalRequest struct {
	acceptRequest
	Data jsontext.Value `json:"data" is:"required,as=Custom" doc:"Any JSON object. Here it may have up to 64 KiB."`
}

type signal struct {
	ID     timeline.ID    `json:"id"`
	From   string         `json:"from" is:"user"`
	Device string         `json:"device,omitzero" doc:"The device that it is for. Absent while the call rings on all of them."`
	Data   jsontext.Value `json:"data" is:"as=Custom"`
}

func (signal) Schema() api.Schema { return api.Schema{Name: "CallSignal"} }

const signalPush api.Push[signal] = "call"

func (s *Service) beginSignal(ctx context.Context, c api.Caller, request *signalRequest) (api.Pending, error) {
	if request.Data.Kind() != '{' {
		return nil, problem.Invalid.Errorf("data must be a JSON object")
	}
	if err := api.CheckSize("data", len(request.Data), maxSignalBytes); err != nil {
		return nil, err
	}
	r, err := s.own(ctx, c.User, request.ID)
	own, peer, theirs := r.sides(c.User)
	switch {
	case err != nil:
		return nil, err
	case !r.isLive():
		return nil, errEnded
	case own.Device == "":
		return nil, problem.Conflict.Errorf("accept the call first")
	case own.Device != request.Device:
		return nil, errOtherDevice
	}
	frame, err := signalPush.Frame(signal{r.ID, c.User, theirs.Device, request.Data})
	return func(_ context.Context, done func(any, error)) {
		s.options.DB.Hub().Publish(bus.Message{Topic: account.Topic(peer), Kind: bus.Frame, Data: frame})
		done(api.Empty{}, nil)
	}, err
}
