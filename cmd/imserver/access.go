package main

import (
	"flag"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/control"
)

func accessFlags(flags *flag.FlagSet, config *imserver.Config) {
	flags.StringVar(&config.AdminKey, "admin-key", "", "`key` for /v1/admin, of 16 bytes or more; made once and kept in --data when not given")
	flags.StringVar(&config.OldAdminKey, "old-admin-key", "", "`key` that is accepted too, while --admin-key takes its place")
	flags.StringVar(&config.JWTSecret, "jwt-secret", "", "`secret` of HS256 tokens, of 16 bytes or more; made once and kept in --data when not given")
	flags.StringVar(&config.OldJWTSecret, "old-jwt-secret", "", "`secret` that is accepted too, while --jwt-secret takes its place")
	flags.StringVar(&config.JWTUserClaim, "jwt-user-claim", "sub", "`claim` that holds the user ID")
	flags.StringVar(&config.Provider.JWKSURL, "jwks-url", "", "`URL` of an OAuth2 or OIDC provider's keys, to accept its tokens too; or one for each issuer, separated by commas")
	flags.StringVar(&config.Provider.Issuer, "jwt-issuer", "", "`iss` that the provider's tokens must have, required with --jwks-url; or several, separated by commas; or * for any")
	flags.StringVar(&config.Provider.Audience, "jwt-audience", "", "`aud` that the provider's tokens must include, required with --jwks-url; or several, separated by commas; or * for any")
	flags.BoolVar(&config.Provider.SharedUsers, "jwt-shared-users", false, "let each of several providers sign in as any user, and not only as its own")

	c := &config.Control
	listFlag(flags, &c.BackendOnly, "backend-only", "`operations` that only the admin key with X-Act-As may call, separated by commas")
	flags.StringVar(&c.HookURL, "hook-url", "", "`URL` that is asked before each write in --hook-ops")
	listFlag(flags, &c.HookOps, "hook-ops", "`operations` that --hook-url is asked about, separated by commas")
	flags.DurationVar(&c.HookTimeout, "hook-timeout", control.DefaultHookTimeout, "`duration` within which the hook must answer")
	flags.StringVar(&c.HookOnFailure, "hook-on-failure", "refuse", "`fate` of a write when the hook does not answer: refuse or allow")
	flags.DurationVar(&c.ActionRetention, "action-retention", control.DefaultActionRetention, "`duration` for which what was done with the admin key is kept")
}
