package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.uber.org/zap"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/push"
)

// This file has the flags of serve that set up one feature each.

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
	flags.BoolVar(&c.RequireTeam, "require-team", false, "leave users who have no team with nobody to reach")
	flags.Func("privacy", "`settings` of users who have chosen none, such as messages=request,follows=request", c.Privacy.Set)
	flags.BoolVar(&c.SelfErasure, "self-erasure", false, "let users erase themselves, with DELETE /v1/me")
	flags.IntVar(&c.StrangerLimit, "stranger-limit", 0, "`number` of strangers whom one user may write to or put in a group in a day; 0 is no limit")
	flags.StringVar(&c.HookURL, "hook-url", "", "`URL` that is asked before each write in --hook-ops")
	listFlag(flags, &c.HookOps, "hook-ops", "`operations` that --hook-url is asked about, separated by commas")
	flags.DurationVar(&c.HookTimeout, "hook-timeout", control.DefaultHookTimeout, "`duration` within which the hook must answer")
	flags.StringVar(&c.HookOnFailure, "hook-on-failure", "refuse", "`fate` of a write when the hook does not answer: refuse or allow")
	flags.DurationVar(&c.ActionRetention, "action-retention", control.DefaultActionRetention, "`duration` for which what was done with the admin key is kept")
}

func agingFlags(flags *flag.FlagSet, config *imserver.Config) {
	flags.DurationVar(&config.MessageRetention, "message-retention", 0, "delete messages older than this `duration`, such as 8760h; 0 keeps them for good")
	archiveFlag(flags, config)
	flags.DurationVar(&config.ArchiveAfter, "archive-after", 2160*time.Hour, "the age at which history moves to --archive, as a `duration`")
	listFlag(flags, &config.TakeOver, "take-over", "`IDs` of the locks on --files and --archive, as the log gives them, if this restored or migrated store replaces their holder")
}

func archiveFlag(flags *flag.FlagSet, config *imserver.Config) {
	flags.StringVar(&config.Archive, "archive", "", "`place` for old history: a directory, or s3://BUCKET/PREFIX?endpoint=URL")
}

func fanoutFlags(flags *flag.FlagSet, config *imserver.Config) {
	const usage = "`number` of followers past which an author's posts are pulled, not pushed; 0 is pure pull, and auto goes by measured cost (default auto)"
	flags.Func("feed-hot-followers", usage, func(value string) error {
		if value == "auto" {
			config.FeedHotFollowers = 0
			return nil
		}
		n, err := strconv.ParseUint(value, 0, 64)
		config.FeedHotFollowers = cmp.Or(int64(min(n, math.MaxInt64)), -1)
		return err
	})
}

func fileFlags(flags *flag.FlagSet, config *imserver.Config) {
	flags.StringVar(&config.Files, "files", "", "`place` for uploads: a directory, or s3://BUCKET/PREFIX?endpoint=URL (default: files under --data)")
	flags.Func("file-quota", "`bytes` that each user's files may come to, such as 500MB or 2GiB; 0 is no limit (default: 5GiB, or a twentieth of their disk if less)", func(size string) error {
		bytes, err := humanize.ParseBytes(size)
		if err != nil || bytes > math.MaxInt64 {
			return errors.New("write a number of bytes, or a size such as 500MB or 2GiB")
		}
		config.FileQuota = cmp.Or(int64(bytes), imserver.NoLimit)
		return nil
	})
	flags.BoolVar(&config.FileRedirect, "file-redirect", false, "send downloads to signed URLs of the bucket in --files")
	flags.StringVar(&config.CDNURL, "cdn-url", "", "`URL` of a cache in front of the server, which links to files then start with")
	flags.DurationVar(&config.CDNMaxAge, "cdn-max-age", time.Hour, "`duration` for which the CDN may serve a file, even a deleted one, without asking again")
	flags.BoolVar(&config.LinkPreviews, "link-previews", false, "fetch the links in messages and posts, and add previews of them")
	flags.BoolVar(&config.LinkPreviewsPrivate, "link-previews-private", false, "let --link-previews reach private and loopback addresses")
}

func searchFlags(flags *flag.FlagSet, config *imserver.Config) {
	flags.StringVar(&config.Search, "search", "", "`engine` that turns search on: embedded, which --demo implies; postgres; or the URL of OpenSearch")
}

func webhookFlags(flags *flag.FlagSet, config *imserver.Config) {
	flags.StringVar(&config.WebhookURL, "webhook-url", "", "`URL` that events are posted to")
	flags.StringVar(&config.WebhookSecret, "webhook-secret", "", "`secret` that signs webhooks: whsec_ and then base64")
	flags.StringVar(&config.OldWebhookSecret, "old-webhook-secret", "", "`secret` that signs them too, while --webhook-secret takes its place")
	flags.Func("webhooks", "JSON `file` that lists further endpoints, each with its name, url, secret and events", func(path string) error {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &config.Webhooks, json.RejectUnknownMembers(true)); err != nil {
			return fmt.Errorf(`the file must hold a JSON list, such as [{"name": "crm", "url": "https://…", "secret": "…"}], or [] for none: %w`, err)
		}
		return nil
	})
}

func pushFlags(flags *flag.FlagSet, config *imserver.Config) {
	c := &config.Push
	usage := fmt.Sprintf("the `duration` in which a connected user can mark a message delivered and get no push (default %s)", push.DefaultDelay)
	flags.Func("push-delay", usage, func(value string) error {
		delay, err := time.ParseDuration(value)
		if err != nil || delay < 0 {
			return errors.New("it must be a duration such as 3s")
		}
		c.Delay = cmp.Or(delay, -1)
		return nil
	})
	flags.StringVar(&c.APNs.KeyFile, "push-apns-key", "", "the .p8 `file` of an APNs signing key")
	flags.StringVar(&c.APNs.KeyID, "push-apns-key-id", "", "that key's `ID`")
	flags.StringVar(&c.APNs.TeamID, "push-apns-team-id", "", "the `ID` of the Apple developer team")
	flags.StringVar(&c.APNs.Topic, "push-apns-topic", "", "the app's bundle `ID`")
	flags.BoolVar(&c.APNs.Sandbox, "push-apns-sandbox", false, "use Apple's sandbox, as development builds need")
	flags.StringVar(&c.APNs.URL, "push-apns-url", "", "a `URL` to use in place of Apple's")
	flags.StringVar(&c.FCM.CredentialsFile, "push-fcm-credentials", "", "the JSON `file` of a Firebase service account's key")
	flags.StringVar(&c.FCM.URL, "push-fcm-url", "", "a `URL` to use in place of Google's")
	flags.StringVar(&c.Contact, "push-contact", "", "a mailto: or https: `URL` at which browsers' push services can reach you")
	flags.BoolVar(&c.PrivateEndpoints, "push-private-endpoints", false, "let Web Push reach private and loopback addresses, and plain HTTP")
}

func callFlags(flags *flag.FlagSet, config *imserver.Config) {
	listFlag(flags, &config.ICE.Servers, "ice-servers", "`URLs` of STUN and TURN servers for calls, such as stun:HOST:3478, separated by commas")
	flags.StringVar(&config.ICE.TURNSecret, "turn-secret", "", "`secret` from which TURN credentials are made: coturn's static-auth-secret")
}

func (s *serveSettings) traceFlags(flags *flag.FlagSet) {
	flags.StringVar(&s.traceURL, "trace-url", "", "`URL` to send OpenTelemetry traces to over OTLP/HTTP, such as http://127.0.0.1:4318/v1/traces")
	flags.Float64Var(&s.config.TraceShare, "trace-share", 0.01, "`share` of messages that are traced, up to 1")
}

func exportTraces(ctx context.Context, address string, config *imserver.Config) (err error) {
	if address == "" {
		return nil
	}
	if !api.IsWebURL(address) {
		return errors.New("--trace-url must be an http or https URL, such as http://127.0.0.1:4318/v1/traces")
	}
	if config.TraceShare == 0 {
		return errors.New("--trace-share must be more than 0, and at most 1")
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { config.Log.Warn("traces were lost", zap.Error(err)) }))
	config.Traces, err = otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address))
	return err
}
