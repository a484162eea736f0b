package conversation

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

type webhooks struct {
	created, updated *webhook.Type[messageRef]
	added, removed   *webhook.Type[membership]
}

func (s *Service) defineWebhooks() webhooks {
	asStored := func(_ context.Context, m membership) (any, error) { return m, nil }
	sender := s.options.Webhooks
	return webhooks{
		created: webhook.Define(sender, messageCreated, createdWebhook{}, s.fillCreatedWebhook),
		updated: webhook.Define(sender, messageUpdated, shownMessage{}, s.fillUpdatedWebhook),
		added:   webhook.Define(sender, "member.added", membership{}, asStored),
		removed: webhook.Define(sender, "member.removed", membership{}, asStored),
	}
}

type membership struct {
	Conv  conv     `json:"conv"`
	Users []string `json:"users" is:"user"`
	By    string   `json:"by,omitzero" is:"user" doc:"Absent if it was the backend."`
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
func (ref messageRef) forBackend(s timeline.Source) jsontext.Value {
	return (&messageCommand{actor: actor{ref.Conv, backend}, Seq: ref.Seq}).unseen(s).render(s, ref.Conv, backend)
}

func (s *Service) fillCreatedWebhook(ctx context.Context, ref messageRef) (any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (any, error) {
		data := createdWebhook{Message: ref.forBackend(v)}
		if data.Message == nil {
			return nil, nil
		}
		users := Audience(v, ref.Conv.name, ref.Seq)
		online := s.options.Online(ctx, users)
		for i, standing := range timeline.Map(v, users, func(user string) Standing { return StandingOf(v, user, ref.Conv.name, ref.Seq) }) {
			if standing.MaySee {
				data.Recipients = append(data.Recipients, recipient{users[i], online[i], standing.Muted, standing.Mentioned})
			}
		}
		return data, nil
	})
}

func (s *Service) fillUpdatedWebhook(ctx context.Context, ref messageRef) (any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (any, error) {
		if m := ref.forBackend(v); m != nil {
			return m, nil
		}
		return nil, nil
	})
}
