package imserver

import (
	"context"

	"github.com/imserver/imserver/internal/erasure"
	"github.com/imserver/imserver/user/personal"
)

// addPersonal has erasure and export take in what a feature keeps of users, after the features before it.
func (s *Server) addPersonal(f interface{ Personal() []personal.Part }) {
	s.personal = append(s.personal, f.Personal()...)
}

// wireErasure follows every feature that keeps anything of users.
func (s *Server) wireErasure(context.Context) error {
	s.erasure = erasure.New(erasure.Options{DB: s.db, Accounts: s.accounts, Parts: s.personal, Log: s.config.Log})
	s.add(s.erasure.Operations())
	return nil
}
