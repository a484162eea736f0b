package conversation

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

type webhooks struct {
	created, updated *webhook.Type[conv.MessageRef]
	added, removed   *webhook.Type[memberChange]
}

func (s *Service) defineWebhooks() webhooks {
	asStored := func(_ context.Context, m memberChange) (any, error) { return m, nil }
	sender := s.options.Webhooks
	return webhooks{
		created: webhook.Define(sender, conv.MessageCreated, createdWebhook{}, s.fillCreatedWebhook),
		updated: webhook.Define(sender, conv.MessageUpdated, shownMessage{}, s.fillUpdatedWebhook),
		added:   webhook.Define(sender, "member.added", memberChange{}, asStored),
		removed: webhook.Define(sender, "member.removed", memberChange{}, asStored),
	}
}

type memberChange struct {
	Conv  conv.Conv `json:"conv"`
	Users []string  `json:"users" is:"user"`
	By    string    `json:"by,omitzero" is:"user" doc:"Absent if it was the backend."`
}

type createdWebhook struct {
	Message    jsontext.Value `json:"message" is:"as=Message"`
	Recipients []recipient    `json:"recipients" is:"optional" doc:"Left out for an endpoint with omit_recipients."`
}

type recipient struct {
	User      string `json:"user"`
	Online    bool   `json:"online"`
	Muted     bool   `json:"muted"`
	Mentioned bool   `json:"mentioned"`
}

// forBackend returns a message as no user in particular sees it, or nil if it has been erased.
func forBackend(s timeline.Source, ref conv.MessageRef) jsontext.Value {
	return render(s, unseen(s, ref.Conv, ref.Seq), ref.Conv, conv.Backend)
}

func (s *Service) fillCreatedWebhook(ctx context.Context, ref conv.MessageRef) (any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (any, error) {
		data := createdWebhook{Message: forBackend(v, ref)}
		if data.Message == nil {
			return nil, nil
		}
		users := Audience(v, ref.Conv.Name, ref.Seq)
		online := s.options.Online(ctx, users)
		for i, standing := range timeline.Map(v, users, func(user string) Standing { return StandingOf(v, user, ref.Conv.Name, ref.Seq) }) {
			if standing.MaySee {
				data.Recipients = append(data.Recipients, recipient{users[i], online[i], standing.Muted, standing.Mentioned})
			}
		}
		return data, nil
	})
}

func (s *Service) fillUpdatedWebhook(ctx context.Context, ref conv.MessageRef) (any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (any, error) {
		if m := forBackend(v, ref); m != nil {
			return m, nil
		}
		return nil, nil
	})
}
