package imserver

import (
	"context"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/internal/survey"
	"github.com/imserver/imserver/moderation"
	"github.com/imserver/imserver/user"
)

// wireCarriers tells files where their carriers are stored, and starts the upgrade's search for them.
func (s *Server) wireCarriers(ctx context.Context) error {
	s.files.SetFinders(conversation.FindCarrier, feed.FindCarrier, user.FindCarrier, moderation.FindCarrier)
	if s.offline {
		return nil
	}
	upgrade := files.NewUpgrade(s.files)
	return survey.Once(ctx, s.engine, s.store, survey.Upgrade{Name: "files", Done: files.UpgradedKey(), Find: upgrade.Find, Finish: upgrade.Finish})
}
