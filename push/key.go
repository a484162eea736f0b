package push

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/push/internal/provider"
	"github.com/imserver/imserver/timeline"
)

func planKey(*provider.VAPIDKey) timeline.Plan {
	return timeline.Plan{Slot: vapidKeyKey().Partition.Slot()}
}

// keepKey stores the first key that is offered, and returns that one ever after.
func keepKey(tx *timeline.Tx, offered *provider.VAPIDKey) (provider.VAPIDKey, error) {
	if kept, found := timeline.GetJSON[provider.VAPIDKey](tx, vapidKeyKey()); found {
		return kept, nil
	}
	timeline.PutJSON(tx, vapidKeyKey(), offered)
	return *offered, nil
}

func (s *Service) vapidKey(ctx context.Context) (provider.VAPIDKey, error) {
	if known := s.key.Load(); known != nil {
		return *known, nil
	}
	offered, err := provider.NewVAPIDKey()
	if err != nil {
		return offered, err
	}
	kept, err := s.keepKey.Do(ctx, &offered)
	if err == nil {
		s.key.Store(&kept)
	}
	return kept, err
}

type keyResponse struct {
	PublicKey string `json:"public_key" doc:"The VAPID key in URL-safe base64, for applicationServerKey."`
}

func (s *Service) publicKey(ctx context.Context, _ api.Caller, _ *api.Empty) (keyResponse, error) {
	key, err := s.vapidKey(ctx)
	return keyResponse{key.Public}, err
}
