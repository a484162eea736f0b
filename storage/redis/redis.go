// Package redis holds what a cluster can afford to lose: pushes on their way between nodes, and caches.
package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/client_golang/prometheus"
	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

// timeout bounds each dial, read and write. Nothing waits long for what is disposable.
const timeout = 2 * time.Second

// Options say where Redis is.
type Options struct {
	// URL is redis://[user:password@]host:port[/db], or rediss:// for TLS, of a server or of a cluster's node.
	// With ?master_name=NAME it names a Sentinel. addr=HOST:PORT adds more nodes or Sentinels.
	URL string
	// TLS, if set, replaces the system's settings for a rediss:// URL.
	TLS *tls.Config
	// Keyspace starts every key and channel.
	Keyspace string
	Log      *zap.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Client is one node's connections to Redis.
type Client struct {
	rdb    goredis.UniversalClient
	prefix string // of every key and channel
	log    *zap.Logger
	// parts is the client itself, unless Redis is a cluster. Each of those parts is sharded.
	parts   []*Client
	sharded bool
}

// Open returns a client even while Redis is away. It fails on a bad URL, password or certificate.
func Open(ctx context.Context, o Options) (*Client, error) {
	asking, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	rdb, err := connect(asking, o.URL, o.TLS)
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	err = rdb.Ping(asking).Err()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || goredis.IsAuthError(err) {
		return nil, errors.Join(fmt.Errorf("redis: %w", err), rdb.Close())
	} else if err != nil {
		o.Log.Warn("starting without Redis", zap.Error(err))
	}
	rdb.AddHook(newRefusals(o))
	c := &Client{rdb: rdb, prefix: o.Keyspace + ":", log: o.Log}
	c.parts = []*Client{c}
	if _, isCluster := rdb.(*goredis.ClusterClient); isCluster {
		c.splitIntoParts()
	}
	return c, nil
}

// Answers reports whether all of Redis takes writes and messages, and tells what inboxes need. One that is full still answers a ping.
func (c *Client) Answers(ctx context.Context) bool {
	pipeline := c.rdb.Pipeline()
	for _, part := range c.parts {
		pipeline.Set(ctx, part.prefix+"probe", "", time.Second)
		part.publish(ctx, pipeline, part.prefix+"probe", nil)
	}
	_, err := pipeline.Exec(ctx)
	if err == nil {
		_, err = c.parts[0].history(ctx)
	}
	return err == nil
}

func (c *Client) publish(ctx context.Context, pipeline goredis.Pipeliner, channel string, payload []byte) {
	if c.sharded {
		pipeline.SPublish(ctx, channel, payload)
	} else {
		pipeline.Publish(ctx, channel, payload)
	}
}

// Forget deletes every key of the keyspace, and so every cache.
func (c *Client) Forget(ctx context.Context) (err error) {
	switch rdb := c.rdb.(type) {
	case *goredis.ClusterClient:
		err = rdb.ForEachMaster(ctx, c.forgetOn)
	case *goredis.Client:
		err = c.forgetOn(ctx, rdb)
	}
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}

func (c *Client) forgetOn(ctx context.Context, server *goredis.Client) error {
	for cursor := uint64(0); ; {
		keys, next, err := server.Scan(ctx, cursor, c.prefix+"*", 1000).Result()
		if err != nil {
			return err
		}
		pipeline := server.Pipeline()
		for _, key := range keys {
			pipeline.Unlink(ctx, key) // one at a time, as a cluster needs
		}
		if _, err := pipeline.Exec(ctx); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

// Close ends the connections.
func (c *Client) Close() error { return c.rdb.Close() }

// A Redis Cluster is used in parts. All the keys and channels of a part share a hash tag, so one script or one
// subscription can serve it, and the loss of a primary touches only its own parts.

// partTags fall one in each thirty-second of the hash slots, so an even split of the slots is one of the load.
const partTags = "mi by qx qi tf db wc gg sj lo po oj ed jt fa iq se ca ot pq jj ez io yk bg rc ab qf ti tx gy hi"

func (c *Client) splitIntoParts() {
	c.parts = nil
	for tag := range strings.FieldsSeq(partTags) {
		c.parts = append(c.parts, &Client{rdb: c.rdb, prefix: c.prefix + "{" + tag + "}", log: c.log, sharded: true})
	}
}

// partOf returns the index of the part that holds a topic, or a user's inboxes.
func (c *Client) partOf(name string) int { return int(xxhash.Sum64String(name) % uint64(len(c.parts))) }
