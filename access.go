package imserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/web"
)

// ControlConfig narrows what clients may do. docs/control.md explains it, by the flags of the same names.
type ControlConfig struct {
	// BackendOnly are the operations that only the admin key and Server.Call may run.
	BackendOnly []string

	// Hook, or else HookURL, is asked before each of the writes in HookOps. It is called from many goroutines,
	// and holds up no write but that one and its connection's later ones to the same conversation.
	Hook    func(context.Context, HookRequest) (HookAnswer, error)
	HookURL string
	HookOps []string
	// HookTimeout is 1.5 s unless set. After it or an error, a write is unavailable, unless HookOnFailure is "allow".
	HookTimeout   time.Duration
	HookOnFailure string

	// ActionRetention is how long what was done with the admin key is kept: 90 days unless set.
	ActionRetention time.Duration
}

type (
	// HookRequest is a write that a user wants to make: its Op, the User, and its Data as JSON.
	HookRequest = control.HookRequest
	// HookAnswer may Refuse the write, or replace its Text or Custom. The zero HookAnswer lets it go on.
	HookAnswer = control.HookAnswer
)

const (
	// minSecretBytes is the least length of an admin key or a JWT secret.
	minSecretBytes = 16
	// goodJWTSecretBytes is the least that is taken without a warning. HS256 wants a key as long as its hash.
	goodJWTSecretBytes = 32
	secretAdvice       = "make one with: openssl rand -hex 32"
)

func (s *Server) wireGateway() error {
	c := &s.config
	actions, err := s.wireActions()
	if err != nil {
		return err
	}
	policy, err := control.NewPolicy(s.operations, c.Control.BackendOnly)
	if err != nil {
		return err
	}
	hook, err := control.NewHook(s.operations, control.HookOptions{
		URL: c.Control.HookURL, Secret: c.WebhookSecret, OldSecret: c.OldWebhookSecret, Func: c.Control.Hook, Ops: c.Control.HookOps,
		Timeout: c.Control.HookTimeout, OnFailure: c.Control.HookOnFailure, Log: c.Log, Metrics: s.registry,
	})
	if err != nil {
		return err
	}
	var page http.Handler
	if c.Demo {
		s.add([]api.Operation{s.sessions.DemoLogin()})
		page = web.Page()
	}
	if s.hooks.SawOperations != nil {
		s.hooks.SawOperations(s.operations)
	}
	s.gateway = gateway.New(gateway.Options{
		Operations: s.operations, Sessions: s.sessions, Sync: s.sync, Channels: s.channels, Accounts: s.accounts, Hub: s.hub, Log: c.Log, Metrics: s.registry,
		Policy: policy, Hook: hook, Actions: actions, AdminKey: c.AdminKey, OldAdminKey: c.OldAdminKey,
		MessageRetention: c.MessageRetention,
		RateLimit:        c.RateLimit, AllowedOrigins: c.AllowedOrigins, Timing: s.hooks.Timing, Fallback: page, Tracer: s.tracer,
	})
	return nil
}

func (s *Server) wireActions() (*control.Actions, error) {
	retention := cmp.Or(s.config.Control.ActionRetention, control.DefaultActionRetention)
	if retention < 0 {
		return nil, errors.New("--action-retention must be more than 0")
	}
	if s.offline {
		retention = 0
	}
	actions := control.NewActions(s.db, s.config.Log, retention)
	s.add(actions.Operations())
	return actions, nil
}

// checkAccess takes a secret that is not given, since one is made later.
func (c *Config) checkAccess() error {
	check := func(flag, secret string) error {
		if secret == "" || len(secret) >= minSecretBytes {
			return nil
		}
		return fmt.Errorf("--%[1]s must be at least %d bytes, or it can be guessed; %s, and give the short one as --old-%[1]s while it is still in use", flag, minSecretBytes, secretAdvice)
	}
	return errors.Join(check("admin-key", c.AdminKey), check("jwt-secret", c.JWTSecret), c.Provider.Check())
}

func (c *Config) warnOfShortSecrets() {
	warn := func(flag, secret string, least int) {
		if secret != "" && len(secret) < least {
			c.Log.Warn(fmt.Sprintf("%s is shorter than %d bytes, so it may be guessed; %s", flag, least, secretAdvice))
		}
	}
	warn("--old-admin-key", c.OldAdminKey, minSecretBytes)
	warn("--jwt-secret", c.JWTSecret, goodJWTSecretBytes)
	warn("--old-jwt-secret", c.OldJWTSecret, goodJWTSecretBytes)
}

func (s *Server) wireSessions(context.Context) error {
	c := &s.config
	if err := c.checkAccess(); err != nil { // again, for the secrets that were read from --data
		return err
	}
	c.warnOfShortSecrets()
	o := session.Options{
		DB: s.db, Hub: s.hub, Log: c.Log, Accounts: s.accounts, Table: func() []api.Operation { return s.operations },
		Secret: []byte(c.JWTSecret), OldSecret: []byte(c.OldJWTSecret), AllHaveSecret: s.allHaveJWTSecret,
		UserClaim: c.JWTUserClaim, Provider: c.Provider, Authenticate: c.Authenticate,
	}
	if c.Cluster.Listen != "" {
		s.roster = s.redis.Roster(s.node.ID(), s.node.Peers)
		o.Roster = s.roster
	}
	s.sessions = session.New(o)
	s.add(s.sessions.Operations())
	s.addPersonal(s.sessions)
	return nil
}

// startPresence comes after the writers and stops before them, so the last users to leave get a last_seen.
func (s *Server) startPresence() {
	if s.roster != nil {
		stopRoster := s.roster.Start(s.sessions.Refresh)
		s.onClose(func() error { stopRoster(); return nil })
	}
	stop := s.sessions.Start()
	s.onClose(func() error { stop(); return nil })
}
