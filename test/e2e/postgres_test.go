package e2e

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
)

func sendToBob(t *testing.T, s *Server, seq int) {
	t.Helper()
	var sent Value
	testenv.Eventually(t, "an ack", func() bool {
		sent = s.User("ann").Try("POST", "/v1/messages", M{"to": "bob", "client_id": fmt.Sprint(seq), "text": "hello"})
		return sent.Code() != "unavailable"
	})
	Expect(t, sent, M{"seq": seq})
}

func TestALoneNodeNeedsNoRedisAndRefusesASecond(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(testing.TB) Option{"postgres": OnPostgres, "cassandra": Clustered} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := Start(t, store(t), func(c *Config) { c.Cluster.Redis, c.Cluster.Listen = "", "" })
			bob := s.User("bob").Connect("now")
			if err := s.Config.Refusal(t); err == nil || !strings.Contains(err.Error(), "each need --cluster-listen") {
				t.Errorf("a second node got %v", err)
			}
			sendToBob(t, s, 1)
			Expect(t, bob.Event(), M{"data": M{"seq": 1}})
		})
	}
}

func TestALoneNodeThatHasGoneSilentIsReplaced(t *testing.T) {
	t.Parallel()
	direct := testenv.Postgres(t)
	address, err := url.Parse(direct)
	testenv.Must(t, err)
	proxy := testproxy.Start(t, address.Host)
	address.Host = proxy.Address()
	first := Start(t, OnPostgres(t), func(c *Config) { c.Cluster.Postgres = address.String() })
	first.User("bob")
	sendToBob(t, first, 1)
	proxy.Cut(testproxy.Reset)

	second := first.AddNode(func(c *Config) { c.Cluster.Postgres = direct })
	sendToBob(t, second, 1)
	sendToBob(t, second, 2)
}

func TestTwoNodesOnPostgres(t *testing.T) {
	t.Parallel()
	s := Start(t, ClusteredOnPostgres(t))
	bob := s.Peer.User("bob").Connect("now")
	seq := 0
	deliver := func(from *Server) {
		t.Helper()
		seq++
		sendToBob(t, from, seq)
		Expect(t, bob.Event(), M{"data": M{"seq": seq}})
	}
	deliver(s)
	deliver(s.Peer)
	testenv.Eventually(t, "the number of shards to change", func() bool {
		return s.Admin().Try("PUT", "/v1/admin/shards", M{"count": 7}).At("count").Int() == 7
	})
	deliver(s)
	gateway := s.AddNode(func(c *Config) { c.Cluster.Role = "gateway" })
	deliver(gateway)
	testenv.Must(t, s.Close())
	deliver(gateway)

	if _, err := imserver.Check(t.Context(), s.Config.Config, imserver.CheckOptions{}); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a check under running nodes gave %v", err)
	}
	gateway.Stop()
	s.Stop()
	report, err := imserver.Check(t.Context(), s.Config.Config, imserver.CheckOptions{})
	if err != nil || report.Rows == 0 || len(report.Left) > 0 {
		t.Errorf("got %+v, %v", report, err)
	}
}

// BenchmarkPostgresSize sends 2,000 messages a second that are kept for 30 s, and logs the schema's size after each
// iteration, which is a minute. With -benchtime 12x, growth compares the last third of the run with the one before.
func BenchmarkPostgresSize(b *testing.B) {
	const users, perSecond, retention = 200, 2000, 30 * time.Second
	s := Start(b, OnPostgres(b), func(c *Config) { c.MessageRetention, c.SyncRetention, c.Cluster.Shards = retention, retention, 0 })
	conn, err := pgx.Connect(b.Context(), s.Config.Cluster.Postgres)
	testenv.Must(b, err)
	defer func() { testenv.Must(b, conn.Close(context.Background())) }()
	text := strings.Repeat("x", 128)
	for i := range users {
		s.User(fmt.Sprint("u", i))
	}
	var sizes []float64
	for b.Loop() {
		var sending sync.WaitGroup
		for i := range users {
			sending.Go(func() {
				pace := time.Tick(users * time.Second / perSecond)
				for n := range 60 * perSecond / users {
					<-pace
					draft := M{"to": fmt.Sprint("u", i^1), "client_id": fmt.Sprint(len(sizes), "-", n), "text": text}
					if err := s.Call(b.Context(), fmt.Sprint("u", i), "message.send", draft, nil); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		sending.Wait()
		var size float64
		testenv.Must(b, conn.QueryRow(b.Context(), `SELECT sum(pg_total_relation_size(relid))::float8 / 1048576
			FROM pg_stat_user_tables WHERE schemaname = $1`, s.Config.Cluster.Keyspace).Scan(&size))
		sizes = append(sizes, size)
	}
	b.Logf("MiB after each minute: %.0f", sizes)
	b.ReportMetric(slices.Max(sizes), "MiB")
	b.ReportMetric(sizes[len(sizes)-1]/sizes[(len(sizes)-1)*2/3], "growth")
}
