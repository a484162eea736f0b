package aging

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// deployment is a server, and a look at the store beneath its archive.
type deployment struct {
	*Server
	t     testing.TB
	store atomic.Pointer[timeline.Store]
}

func start(t testing.TB, options ...Option) *deployment {
	d := &deployment{t: t}
	d.Server = Start(t, append(options, func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { d.store.Store(&store); return store }
	})...)
	return d
}

// onCassandra is two nodes, on the tables of the tests that read whole tables.
func onCassandra(t testing.TB) Option {
	clustered, uploads := Clustered(t), t.TempDir()
	return func(c *Config) {
		clustered(c)
		c.Files, c.Cluster.Keyspace = uploads, strings.Replace(c.Cluster.Keyspace, ".", "_tools.", 1)
	}
}

func onDisk(dir string) Option { return func(c *Config) { c.Data, c.Test.FS = dir, nil } }

func eachStore(t *testing.T, test func(*testing.T, *deployment), options ...Option) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, start(t, append(options, func(c *Config) { c.Search = "embedded" })...))
	})
	t.Run("postgres", func(t *testing.T) {
		testenv.LongVariant(t)
		t.Parallel()
		uploads := t.TempDir()
		test(t, start(t, append(options, OnPostgres(t), func(c *Config) { c.Files = uploads })...))
	})
	t.Run("cluster", func(t *testing.T) {
		testenv.LongVariant(t)
		t.Parallel()
		test(t, start(t, append(options, onCassandra(t))...))
	})
}

// earlier makes what is written now that much older.
func earlier(by time.Duration) Option { return func(c *Config) { c.Test.ClockBehind = by } }

func keptFor(age time.Duration) Option { return func(c *Config) { c.MessageRetention = age } }

// rows returns the keys of the stored rows whose key or value holds a text.
func (d *deployment) rows(text string) (found []string) {
	testenv.Must(d.t, (*d.store.Load()).Walk(d.t.Context(), "", func(key timeline.Key, value []byte) error {
		name := string(key.Partition) + " " + key.Row
		if !key.Partition.Owner().IsShard() && strings.Contains(name+" "+string(value), text) {
			found = append(found, fmt.Sprintf("%q", name))
		}
		return nil
	}))
	return found
}

func (d *deployment) awaitNoRow(texts ...string) {
	d.t.Helper()
	for _, text := range texts {
		testenv.Eventually(d.t, "the store to lose "+text, func() bool { return len(d.rows(text)) == 0 })
	}
}

func (d *deployment) check(options imserver.CheckOptions) imserver.CheckReport {
	d.t.Helper()
	d.Stop()
	report, err := imserver.Check(d.Config.Context(d.t.Context()), d.Config.Config, options)
	testenv.Must(d.t, err)
	return report
}

func (d *deployment) expectSound() {
	d.t.Helper()
	for _, fault := range d.check(imserver.CheckOptions{}).Left {
		d.t.Error("check found:", fault.What)
	}
}

// fill sends many messages, in no certain order.
func (d *deployment) fill(from string, to room, count int, text func(i int) string) {
	all, ctx := errgroup.WithContext(context.Background())
	all.SetLimit(128)
	for i := range count {
		message := M{"conv": to, "client_id": fmt.Sprintf("%016x", uint64(i+1)*0x9e3779b97f4a7c15), "text": text(i)}
		all.Go(func() error { return d.Call(ctx, from, "message.send", message, nil) })
	}
	testenv.Must(d.t, all.Wait())
}

// room is a conversation's name, with the paths beneath it.
type room string

const direct room = "conv:ann:bob"

func (r room) path(tail ...any) string { return "/v1/conversations/" + string(r) + fmt.Sprint(tail...) }

func create(owner *Client, kind string, members ...string) room {
	return room(owner.Post("/v1/"+kind+"s", M{"name": kind, "members": members}).At("conv").Str())
}

func (r room) say(from *Client, text string, mentions ...string) int {
	return from.Post("/v1/messages", M{"conv": r, "client_id": "id-" + text, "text": text, "mentions": mentions}).At("seq").Int()
}

func (r room) retain(by *Client, seconds any) Value {
	return by.Do("PATCH", r.path(), M{"settings": M{"retention_seconds": seconds}})
}

func (r room) texts(reader *Client, query string) []string {
	return texts(reader.All(r.path("/messages?", query)))
}

func texts(messages []Value) (found []string) {
	for _, m := range messages {
		if m.At("text").Exists() {
			found = append(found, m.At("text").Str())
		}
	}
	return found
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func expectWithout(t testing.TB, text string, answer any) {
	t.Helper()
	if strings.Contains(fmt.Sprint(answer), text) {
		t.Fatalf("%q is still in %.2000v", text, fmt.Sprint(answer))
	}
}
