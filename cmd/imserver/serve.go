package main

import (
	"context"
	"errors"
	"flag"
	"path/filepath"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/imserver/imserver/internal/demo"
	"github.com/imserver/imserver/internal/server"
)

func serveFlags(config *server.Config, level *zapcore.Level) *flag.FlagSet {
	flags := flag.NewFlagSet("imserver serve", flag.ContinueOnError)
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:8080", "`address` for HTTP and WebSocket")
	flags.StringVar(&config.Data, "data", "./data", "`directory` of the embedded store, or :memory:")
	flags.Uint64Var(&config.MinFreeDiskMiB, "min-free-disk", 0, "free `MiB` under --data below which writes are refused (default 256, or a quarter of a small disk)")
	flags.StringVar(&config.TLSCert, "tls-cert", "", "PEM `file` of the certificate chain, to serve HTTPS")
	flags.StringVar(&config.TLSKey, "tls-key", "", "PEM `file` of the certificate's key")
	clusterFlags(flags, &config.Cluster)

	flags.StringVar(&config.AdminKey, "admin-key", "", "`key` for /v1/admin; made once and kept in --data when not given")
	flags.StringVar(&config.JWTSecret, "jwt-secret", "", "`secret` of HS256 tokens; made once and kept in --data when not given")
	flags.StringVar(&config.JWTUserClaim, "jwt-user-claim", "sub", "`claim` that holds the user ID")
	flags.StringVar(&config.Provider.JWKSURL, "jwks-url", "", "`URL` of an OAuth2 or OIDC provider's keys, to accept its RS256 and ES256 tokens too")
	flags.StringVar(&config.Provider.Issuer, "jwt-issuer", "", "`iss` that the provider's tokens must have")
	flags.StringVar(&config.Provider.Audience, "jwt-audience", "", "`aud` that the provider's tokens must include")

	flags.StringVar(&config.Files, "files", "", "`place` for uploads: a directory, or s3://BUCKET/PREFIX?endpoint=URL (default: files under --data)")
	flags.StringVar(&config.PublicURL, "public-url", "", "`URL` at which clients reach the server; without it, links to files are relative")

	flags.Float64Var(&config.RateLimit, "rate-limit", 50, "`writes` a second for each user, in bursts of 200; 0 is no limit")
	listFlag(flags, &config.AllowedOrigins, "allowed-origins", "web `origins` that may call the server, separated by commas; * matches any text")
	flags.Uint64Var(&config.FeedHotFollowers, "feed-hot-followers", 10_000, "`number` of followers past which an author's posts are pulled, not pushed; 0 is pure pull")
	flags.DurationVar(&config.SyncRetention, "sync-retention", 720*time.Hour, "how long sync events are kept, as a `duration` such as 72h; messages are kept for good")
	flags.DurationVar(&config.AuditRetention, "audit-retention", 0, "keep every commit, recalled text included, for this `duration`, so that check can put rows back")

	flags.StringVar(&config.WebhookURL, "webhook-url", "", "`URL` that events are posted to")
	flags.StringVar(&config.WebhookSecret, "webhook-secret", "", "`secret` that signs webhooks: whsec_ and then base64")

	flags.BoolVar(&config.Demo, "demo", false, "serve the demo at /, where anyone can sign in as anyone")
	flags.BoolVar(&config.DemoPublic, "demo-public", false, "allow --demo on an address that is not loopback")

	flags.TextVar(level, "log-level", zapcore.InfoLevel, "lowest `level` logged: debug, info, warn or error")
	return flags
}

func serve(ctx context.Context, args []string, c console) error {
	config, level := server.Config{Version: version()}, zapcore.InfoLevel
	switch err := parseOnlyFlags(serveFlags(&config, &level), args, c); {
	case err != nil:
		return err
	case config.SyncRetention <= 0:
		return errors.New("--sync-retention must be more than 0")
	case config.AuditRetention < 0:
		return errors.New("--audit-retention must be 0 or more")
	case config.RateLimit < 0:
		return errors.New("--rate-limit must be 0 or more")
	}
	config.Log = newLog(c, level)
	running, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	c.printf("imserver is listening at %s\n", running.URL)
	if config.AdminKey == "" && config.Data == server.InMemory {
		c.printf("The admin key is %s\n", running.Config.AdminKey)
	} else if config.AdminKey == "" {
		c.printf("The admin key is in %s\n", filepath.Join(config.Data, "admin-key"))
	}
	if config.Demo {
		c.printf("%s", demo.Links(running.URL, running.Config.AdminKey))
	}
	<-ctx.Done()
	config.Log.Info("stopping")
	return running.Close()
}

// newLog writes JSON lines, and samples them so that an outage cannot flood the disk.
func newLog(c console, level zapcore.Level) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(c.err)), level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 10, 1000))
}
