package imserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/imserver/imserver/call"
	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/stores"
	"github.com/imserver/imserver/push"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/storage/postgres"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/webhook"
)

// Config is a server's settings. Most are the flags of imserver serve, which docs/configuration.md explains,
// and errors name them so. The zero Config is a server in memory, with secrets that nobody else knows.
type Config struct {
	// Data is the directory of the embedded store. Unless it is set, nothing outlives the server.
	Data string
	// MinFreeDiskMiB is the free space under Data below which writes are refused. Zero leaves it to the store.
	MinFreeDiskMiB uint64
	// CacheMiB is the memory that the caches may use between them: 800 unless set.
	CacheMiB int
	// Cluster puts the server on PostgreSQL or Cassandra in place of Data.
	Cluster ClusterConfig

	// AdminKey and JWTSecret are made once and kept in Data unless they are set.
	AdminKey, JWTSecret string
	// OldAdminKey, OldJWTSecret and OldWebhookSecret are honoured beside the new ones while those are brought in.
	OldAdminKey, OldJWTSecret, OldWebhookSecret string
	// Control narrows what clients may do.
	Control ControlConfig
	// JWTUserClaim names the claim that holds the user ID. It is "sub" unless set.
	JWTUserClaim string
	// Provider is an OAuth2 or OIDC provider whose tokens are accepted too.
	Provider session.Provider
	// Authenticate is the program's own check of a token, on both transports. It is given those that are not
	// the server's or the Provider's. Any error refuses the token, and is not shown to the client; one that
	// wraps timeline.ErrUnavailable tells the client to try again.
	Authenticate func(ctx context.Context, token string) (session.Identity, error)

	// Files is where uploads are kept: a directory or an s3:// URL. It is under Data unless set.
	Files string
	// FileQuota is how many bytes each user's files may come to, and with NoLimit, any number. Unless it is set,
	// it is 5 GiB, or a twentieth of the disk that holds Files if that is less.
	FileQuota int64
	// FileRedirect sends downloads to signed URLs of the bucket in Files.
	FileRedirect bool
	// CDNURL is a cache in front of the server, which then starts the links to files. It may serve one for
	// CDNMaxAge without asking again: an hour unless set.
	CDNURL    string
	CDNMaxAge time.Duration
	// PublicURL is where clients reach the server, with any path prefix. It starts the links to files,
	// which without it are relative to the server's root.
	PublicURL string
	// AllowedOrigins are the web pages, besides the server's own, that may call it. * matches any text.
	AllowedOrigins []string

	// RateLimit is writes a second for each user: 50 unless set, and with NoLimit, any number.
	RateLimit float64
	// SyncRetention is how long sync events are kept: 30 days unless set.
	SyncRetention time.Duration
	// MessageRetention is how long messages are kept: for good unless set.
	MessageRetention time.Duration
	// Archive is where history older than ArchiveAfter moves: a directory or an s3:// URL. That age is 90 days unless set.
	Archive      string
	ArchiveAfter time.Duration
	// TakeOver has the IDs of locks on Files and Archive, of the store that this restored or migrated one replaces.
	TakeOver []string
	// AuditRetention is how long every commit is kept, so that Check can put rows back. Zero keeps none.
	AuditRetention time.Duration
	// FeedHotFollowers is the most followers that an author can have and still be pushed: 10,000 unless set.
	// With a negative number, nobody is.
	FeedHotFollowers int64

	// WebhookURL is where events are posted, signed with WebhookSecret.
	WebhookURL, WebhookSecret string
	// Webhooks are further endpoints, each with its own types of event. One with a Func is heard in process.
	Webhooks []webhook.Endpoint

	// Search is "embedded", "postgres", or the URL of OpenSearch. Unless it is set, search is off.
	Search string
	// LinkPreviews has the server fetch the links in messages and posts: at public addresses only, unless LinkPreviewsPrivate is set too.
	LinkPreviews, LinkPreviewsPrivate bool
	// Push has the credentials for push notifications.
	Push PushConfig
	// ICE names the STUN and TURN servers for calls.
	ICE call.ICE

	// Setup declares the program's own operations, and its kinds of timeline on Server.DB, before the server starts.
	// Every node of a cluster must declare the same.
	Setup func(*Server)

	// Demo serves the demo's page, on which anyone can sign in as anyone.
	Demo bool
	// Version and Address are how the status shows this node.
	Version, Address string
	// Traces takes the OpenTelemetry spans of a share of messages: a hundredth unless TraceShare is set.
	// The server shuts it down as it closes.
	Traces     trace.SpanExporter
	TraceShare float64
	// Log is silent unless set.
	Log *zap.Logger
}

// NoLimit as Config.RateLimit or Config.FileQuota lifts it.
const NoLimit = -1

// ClusterConfig puts a server on PostgreSQL or Cassandra. With neither, it is embedded.
type ClusterConfig struct {
	// Postgres is the URL of a database, as libpq takes it.
	Postgres string
	// Cassandra holds contact points, as HOST:PORT.
	Cassandra []string
	// Keyspace, which on PostgreSQL is a schema, is "imserver" unless set. Replication and Shards apply to a new one.
	Keyspace            string
	Replication, Shards int
	// AllowUnsyncedStore accepts a store that acknowledges a write before it is on disk.
	AllowUnsyncedStore bool
	Datacenter         string
	// Regions are the datacentres that hold replicas, in the order that writers prefer. Datacenter is one of them.
	Regions        []string
	User, Password string
	// CassandraCA is a PEM file of the authority to trust, and implies CassandraTLS.
	CassandraTLS bool
	CassandraCA  string
	// These are PEM files of a client certificate and its key, for a service that asks for one.
	CassandraCert, CassandraKey string
	RedisCert, RedisKey         string

	// Redis is a redis:// or rediss:// URL, which only Listen needs. RedisCA is a PEM file of the authority to trust.
	Redis, RedisCA string

	// Listen is the port for the other nodes, and the only one that a Server opens itself. Without it the
	// node is a cluster of one. Advertise is what the others dial, if that differs.
	Listen, Advertise string
	// Role is "gateway", which leads no shard, or "worker", which serves no client. Unless it is set, a node does both.
	Role string
}

func (c *ClusterConfig) embedded() bool { return c.Postgres == "" && len(c.Cassandra) == 0 }

// ControlConfig narrows what clients may do. docs/control.md explains it, by the flags of the same names.
type ControlConfig struct {
	// BackendOnly are the operations that only the admin key and Server.Call may run.
	BackendOnly []string
	// SelfErasure lets users erase themselves.
	SelfErasure bool
	// RequireTeam leaves users who have no team with nobody to reach.
	RequireTeam bool
	// Privacy is that of users who have chosen none.
	Privacy account.Privacy
	// StrangerLimit is how many strangers one user may write to or put in a group in a day. Zero is no limit.
	StrangerLimit int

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

// PushConfig has the settings of push notifications, and the providers' credentials.
type PushConfig = push.Config

const (
	// The values of ClusterConfig.Role.
	gatewayRole, workerRole = "gateway", "worker"

	minCacheMiB = 32
	// minSecretBytes is the least length of an admin key or a JWT secret.
	minSecretBytes = 16
	// goodJWTSecretBytes is the least that is taken without a warning. HS256 wants a key as long as its hash.
	goodJWTSecretBytes = 32
	secretAdvice       = "make one with: openssl rand -hex 32"
)

func (c Config) withDefaults() Config {
	c.Data = cmp.Or(c.Data, datadir.InMemory)
	c.Cluster.Keyspace = cmp.Or(c.Cluster.Keyspace, "imserver")
	c.CacheMiB = cmp.Or(c.CacheMiB, stores.DefaultCacheMiB)
	c.RateLimit = cmp.Or(c.RateLimit, 50)
	c.SyncRetention = cmp.Or(max(c.SyncRetention, 0), 720*time.Hour)
	c.MessageRetention, c.ArchiveAfter = max(c.MessageRetention, 0), cmp.Or(max(c.ArchiveAfter, 0), 2160*time.Hour)
	c.CDNMaxAge, c.TraceShare = cmp.Or(c.CDNMaxAge, time.Hour), cmp.Or(c.TraceShare, 0.01)
	c.Control.ActionRetention = cmp.Or(c.Control.ActionRetention, control.DefaultActionRetention)
	if c.Search == "" && c.Demo && c.Cluster.embedded() {
		c.Search = "embedded"
	}
	if c.Push.Contact == "" && strings.HasPrefix(c.PublicURL, "https://") {
		c.Push.Contact = c.PublicURL
	}
	c.Log = cmp.Or(c.Log, zap.NewNop())
	return c
}

// check refuses settings that cannot work, before anything is opened.
func (c *Config) check() error {
	nodes, embedded := &c.Cluster, c.Cluster.embedded()
	switch {
	case c.CacheMiB < minCacheMiB:
		return fmt.Errorf("--cache-memory must be at least %d", minCacheMiB)
	case nodes.Role != "" && nodes.Role != gatewayRole && nodes.Role != workerRole:
		return errors.New("--role must be gateway or worker; without it a node does both")
	case nodes.Role != "" && nodes.Listen == "":
		return errors.New("--role needs --cluster-listen")
	case embedded && (nodes.Redis != "" || nodes.Listen != ""):
		return errors.New("--redis and --cluster-listen need --cassandra or --postgres")
	case nodes.Listen != "" && nodes.Redis == "":
		return errors.New("--cluster-listen needs --redis")
	case !embedded && (c.AdminKey == "" || c.JWTSecret == ""):
		return errors.New("a server on --postgres or --cassandra needs --admin-key and --jwt-secret, the same on every node")
	case !embedded && nodes.Advertise != "" && nodes.Listen == "":
		return errors.New("--cluster-advertise needs --cluster-listen")
	case c.PublicURL != "" && !isBaseURL(c.PublicURL):
		return errors.New("--public-url must be an http or https URL, such as https://im.example.com")
	case c.CDNURL != "" && !isBaseURL(c.CDNURL):
		return errors.New("--cdn-url must be an http or https URL, such as https://cdn.example.com")
	case c.CDNMaxAge < time.Second:
		return errors.New("--cdn-max-age must be a second or more")
	case c.FileRedirect && !strings.HasPrefix(c.Files, "s3://"):
		return errors.New("--file-redirect needs --files on s3://")
	case c.FileRedirect && c.CDNURL != "":
		return errors.New("give --cdn-url or --file-redirect, not both: a CDN can keep nothing of a redirect")
	case c.FileQuota < NoLimit:
		return errors.New("--file-quota must be 0 or more")
	case c.Control.StrangerLimit < 0 || c.Control.StrangerLimit > reach.MaxStrangerLimit:
		return fmt.Errorf("--stranger-limit must be from 0 to %d", reach.MaxStrangerLimit)
	case c.Control.ActionRetention < 0:
		return errors.New("--action-retention must be more than 0")
	}
	return c.ICE.Check()
}

// isBaseURL reports whether a path can be added to an address.
func isBaseURL(address string) bool {
	return api.IsWebURL(address) && !strings.ContainsAny(address, "?#")
}

// checkAccess accepts an empty secret, since loadSecrets makes one.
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

// loadSecrets is called under the embedded store's lock, so that two servers cannot both make one.
func (c *Config) loadSecrets() (err error) {
	for name, secret := range map[string]*string{datadir.AdminKey: &c.AdminKey, datadir.JWTSecret: &c.JWTSecret} {
		if *secret != "" {
			continue
		}
		if *secret, err = datadir.Secret(c.Data, name); err != nil {
			return fmt.Errorf("keep the %s: %w", name, err)
		}
	}
	c.warnOfShortSecrets()
	return c.checkAccess() // again, for those that were read
}

// clusterSecrets has one for each pairing of an admin key with one of these JWT secrets, the oldest first.
func (c *Config) clusterSecrets(jwtSecrets ...string) (secrets [][]byte) {
	for _, adminKey := range []string{c.OldAdminKey, c.AdminKey} {
		for _, jwtSecret := range jwtSecrets {
			if adminKey != "" && jwtSecret != "" {
				secrets = append(secrets, fmt.Appendf(nil, "%q %q %q", adminKey, jwtSecret, c.Cluster.Keyspace))
			}
		}
	}
	return secrets
}

func (c *Config) storeOptions() stores.Options {
	nodes := &c.Cluster
	return stores.Options{
		Data: c.Data, MinFreeDiskMiB: c.MinFreeDiskMiB, CacheMiB: c.CacheMiB, RedisURL: nodes.Redis, Log: c.Log,
		Postgres: postgres.Options{URL: nodes.Postgres, Schema: nodes.Keyspace, Shards: nodes.Shards, AllowUnsynced: nodes.AllowUnsyncedStore, Log: c.Log},
		Cassandra: cassandra.Options{
			Hosts: nodes.Cassandra, Keyspace: nodes.Keyspace, Datacenter: nodes.Datacenter, Regions: nodes.Regions, Replication: nodes.Replication,
			Shards: nodes.Shards, User: nodes.User, Password: nodes.Password, AllowUnsynced: nodes.AllowUnsyncedStore, Log: c.Log,
		},
		CassandraTLS: stores.TLSFiles{On: nodes.CassandraTLS, CA: nodes.CassandraCA, Cert: nodes.CassandraCert, Key: nodes.CassandraKey},
		RedisTLS:     stores.TLSFiles{CA: nodes.RedisCA, Cert: nodes.RedisCert, Key: nodes.RedisKey},
	}
}
