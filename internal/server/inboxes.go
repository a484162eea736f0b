package server

import "github.com/imserver/imserver/internal/inbox"

// embeddedInboxBytes holds about 50,000 full inboxes.
const embeddedInboxBytes = 256 << 20

func (s *Server) openInboxes() (inboxes inbox.Store) {
	if s.redis != nil {
		inboxes = s.redis.Inboxes()
	} else {
		inboxes = inbox.NewMemory(embeddedInboxBytes)
	}
	if wrap := s.Config.Test.WrapInboxes; wrap != nil {
		return wrap(inboxes)
	}
	return inboxes
}
