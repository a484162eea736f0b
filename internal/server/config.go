package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/inbox"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/session"
)

// InMemory as Config.Data keeps nothing once the server stops.
const InMemory = ":memory:"

// Config is a server's settings: the flags of imserver serve, and a few that only tests set.
type Config struct {
	Listen          string
	Data            string
	TLSCert, TLSKey string
	Cluster         ClusterConfig

	AdminKey     string
	JWTSecret    string
	JWTUserClaim string
	Provider     session.Provider

	// Files is a directory or an s3:// URL. PublicURL starts the links to files.
	Files, PublicURL string

	RateLimit      float64
	AllowedOrigins []string
	SyncRetention  time.Duration
	AuditRetention time.Duration

	// FeedHotFollowers is the most followers that an author can have and still be pushed. With 0, nobody is.
	FeedHotFollowers uint64

	// MinFreeDiskMiB is the embedded store's floor. Zero leaves it to the store.
	MinFreeDiskMiB uint64

	WebhookURL, WebhookSecret string

	Demo, DemoPublic bool

	Version string
	Log     *zap.Logger

	Test TestConfig
}

// TestConfig lets tests bring about what they cannot wait for or break for real.
type TestConfig struct {
	// FS holds the embedded store in place of the disk.
	FS vfs.FS
	// Shards splits the embedded store, to exercise the paths between shards.
	Shards      int
	WrapStore   func(timeline.Store) timeline.Store
	WrapInboxes func(inbox.Store) inbox.Store
	ClockBehind time.Duration
	Timing      api.Timing
}

// loadSecrets fills in the secrets that were not given. Each is made once and kept beside the data.
func (c *Config) loadSecrets() (err error) {
	for name, secret := range map[string]*string{adminKeyFile: &c.AdminKey, jwtSecretFile: &c.JWTSecret} {
		switch {
		case *secret != "":
		case c.Data == InMemory:
			*secret = newSecret()
		default:
			if *secret, err = keptSecret(filepath.Join(c.Data, name)); err != nil {
				return fmt.Errorf("keep the %s: %w", name, err)
			}
		}
	}
	return nil
}

func newSecret() string { return strings.ToLower(rand.Text() + rand.Text()) }

func keptSecret(path string) (string, error) {
	stored, err := os.ReadFile(path)
	if kept := strings.TrimSpace(string(stored)); kept != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return kept, err
	}
	secret := newSecret()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(secret + "\n")
	return secret, errors.Join(err, file.Sync(), file.Close())
}
