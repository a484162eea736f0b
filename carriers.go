package imserver

import (
	"context"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/moderation"
	"github.com/imserver/imserver/user"
)

// wireCarriers tells files where their carriers are stored, and starts the pass over an older store.
func (s *Server) wireCarriers(ctx context.Context) error {
	s.files.SetFinders(conversation.FindCarrier, feed.FindCarrier, user.FindCarrier, moderation.FindCarrier)
	if s.offline {
		return nil
	}
	var err error
	s.rebuild, err = upgrade.StartRebuild(ctx, s.db, s.chat.Rebuild(), s.feeds.Rebuild(), s.profiles.Rebuild(), s.files.Rebuild(), s.erasure.Rebuild())
	return err
}
