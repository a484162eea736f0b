package imserver

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/session"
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
	// Cluster puts the server on Cassandra and Redis in place of Data.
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
	// FileQuota is how many bytes each user's files may come to. Zero is no limit.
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
	// AuditRetention is how long every commit is kept, so that Check can put rows back. Zero keeps none.
	AuditRetention time.Duration
	// FeedHotFollowers is the most followers that an author can have and still be pushed: 10,000 unless set.
	// With a negative number, nobody is.
	FeedHotFollowers int64

	// WebhookURL is where events are posted, signed with WebhookSecret.
	WebhookURL, WebhookSecret string
	// Webhooks are further endpoints, each with its own secret and types of event.
	Webhooks []webhook.Endpoint

	// Search is "embedded", or the URL of OpenSearch. Unless it is set, search is off.
	Search string
	// Push has the credentials for push notifications.
	Push PushConfig

	// Setup declares the program's own kinds of timeline on Server.DB, before the server starts.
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

// NoLimit as Config.RateLimit lifts it.
const NoLimit = -1

// ClusterConfig puts a server on Cassandra and Redis.
type ClusterConfig struct {
	// Cassandra holds contact points, as HOST:PORT. Without any, the server is embedded.
	Cassandra []string
	// Keyspace is "imserver" unless set. Replication and Shards apply to a new one.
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

	// Redis is a redis:// or rediss:// URL, and RedisCA a PEM file of the authority to trust.
	Redis, RedisCA string

	// Listen is the port for the other nodes, and the only one that a Server opens itself. Without it the
	// node is a cluster of one. Advertise is what the others dial, if that differs.
	Listen, Advertise string
	// Role is "gateway", which leads no shard, or "worker", which serves no client. Unless it is set, a node does both.
	Role string
}

func (c Config) withDefaults() Config {
	c.Data = cmp.Or(c.Data, datadir.InMemory)
	c.Cluster.Keyspace = cmp.Or(c.Cluster.Keyspace, "imserver")
	c.CacheMiB = cmp.Or(c.CacheMiB, defaultCacheMiB)
	c.RateLimit = cmp.Or(c.RateLimit, 50)
	c.SyncRetention = cmp.Or(max(c.SyncRetention, 0), 720*time.Hour)
	c.MessageRetention, c.ArchiveAfter = max(c.MessageRetention, 0), cmp.Or(max(c.ArchiveAfter, 0), 2160*time.Hour)
	c.Log = cmp.Or(c.Log, zap.NewNop())
	return c
}
