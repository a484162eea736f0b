package server

import (
	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/session"
)

func (s *Server) wireSessions(accounts *account.Registry) (*session.Service, error) {
	c := &s.Config
	if err := c.Provider.Check(); err != nil {
		return nil, err
	}
	if c.Provider.JWKSURL != "" && c.Provider.Audience == "" {
		c.Log.Warn("without --jwt-audience, a token that the provider issued for any other application is accepted too")
	}
	o := session.Options{
		Engine: s.engine, Hub: s.hub, Log: c.Log, Accounts: accounts,
		Secret: []byte(c.JWTSecret), UserClaim: c.JWTUserClaim, Provider: c.Provider,
	}
	if c.Cluster.Listen != "" {
		s.roster = s.redis.Roster(s.node.ID(), s.node.Peers)
		o.Roster = s.roster
	}
	s.sessions = session.New(o)
	s.add(s.sessions.Operations())
	return s.sessions, nil
}

// startPresence comes between the writers and the listener, so the last users to leave get a last_seen.
func (s *Server) startPresence() {
	if s.roster != nil {
		stopRoster := s.roster.Start(s.sessions.Refresh)
		s.onClose(func() error { stopRoster(); return nil })
	}
	stop := s.sessions.Start()
	s.onClose(func() error { stop(); return nil })
}
