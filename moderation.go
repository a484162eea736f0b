package imserver

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/moderation"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user"
	"github.com/imserver/imserver/webhook"
)

func (s *Server) wireWebhooks(context.Context) (err error) {
	s.webhooks, err = webhook.New(s.db, s.config.WebhookURL, s.config.WebhookSecret, s.config.OldWebhookSecret)
	upgrade.WebhookJobs(s.db, s.webhooks)
	return err
}

func (s *Server) wireUsers(context.Context) error {
	s.relations = user.NewRelations(s.db, s.accounts, s.sync, s.webhooks, s.files)
	s.add(s.relations.Operations())
	s.addPersonal(s.relations)
	return nil
}

// wireModeration is the last to define a type of webhook, so it adds the endpoints that choose among them.
func (s *Server) wireModeration(context.Context) error {
	profiles := user.NewProfiles(s.db, s.accounts, s.sessions, s.files, func(ctx context.Context, author string) (jsontext.Value, error) {
		side, err := s.feeds.Side(ctx, author)
		if err != nil {
			return nil, err
		}
		return json.Marshal(side)
	})
	s.profiles = profiles
	s.addChecked(profiles)
	s.personal = append(profiles.Personal(), s.personal...) // an export begins with the profile
	s.engine.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			if term.Shard == 0 && !s.offline { // which picks one node
				profiles.KeepIndex(ctx, s.config.Log)
			}
		}
	})
	reports := moderation.New(moderation.Options{DB: s.db, Accounts: s.accounts, Feeds: s.feeds, Files: s.files, Profiles: profiles, Webhooks: s.webhooks})
	s.addChecked(reports)
	s.addPersonal(reports)
	s.add(s.webhooks.Operations())
	s.registry.MustRegister(s.webhooks.Metrics())
	return s.webhooks.AddEndpoints(s.config.Webhooks)
}
