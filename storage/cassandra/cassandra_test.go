package cassandra

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
	"github.com/imserver/imserver/timeline"
)

func options(t *testing.T) Options {
	return Options{Hosts: []string{testenv.Cassandra(t)}, Keyspace: testenv.Keyspace(t), Log: zap.NewNop()}
}

func open(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), o)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func openProxied(t *testing.T, o Options) (*Store, *testproxy.Proxy) {
	proxy := testproxy.Start(t, o.Hosts[0])
	o.Hosts = []string{proxy.Address()}
	return open(t, o), proxy
}

func claim(t *testing.T, s *Store) timeline.Journal {
	t.Helper()
	j, err := s.Claim(t.Context(), 0)
	testenv.Must(t, err)
	return j
}

// leaveUnapplied is a commit whose writer, with a clock that is ahead, freezes between its journal and its rows.
func leaveUnapplied(t *testing.T, s *Store, value string) (stamp int64) {
	t.Helper()
	last, err := journalTable{s}.Read(t.Context(), journal.RowID{})
	testenv.Must(t, err)
	next := journal.Row{Writer: last.Writer, Stamp: time.Now().Add(time.Hour).UnixMicro(), Entry: timeline.AppendWrite(nil, put(value)[0])}
	if held, err := (journalTable{s}).Replace(t.Context(), journal.RowID{}, last, next); !held || err != nil {
		t.Fatalf("the journal was not written: %v", err)
	}
	return next.Stamp
}

const owner = timeline.Owner("00owner")

var key = owner.Key("row")

func put(value string) []timeline.Write { return []timeline.Write{{Key: key, Value: []byte(value)}} }

func expect(t *testing.T, s *Store, want string) {
	t.Helper()
	values, err := s.Get(t.Context(), key)
	testenv.Must(t, err)
	if string(values[0]) != want {
		t.Fatalf("the row holds %q, want %q", values[0], want)
	}
}

func TestNodesStartTogetherOnAnEmptyKeyspace(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.Keyspace = strings.Replace(o.Keyspace, ".", "_", 1)
	stores, failures := make([]*Store, 3), make([]error, 3)
	var all sync.WaitGroup
	for i := range stores {
		all.Go(func() { stores[i], failures[i] = Open(t.Context(), o) })
	}
	all.Wait()
	testenv.Must(t, errors.Join(failures...))
	t.Cleanup(func() {
		_ = stores[0].session.Query("DROP KEYSPACE " + o.Keyspace).Exec() // it goes on after a timeout
		for _, s := range stores {
			testenv.Must(t, s.Close())
		}
	})
	storetest.Run(t, stores[0])
	testenv.Must(t, claim(t, stores[1]).Commit(t.Context(), put("shared")))
	expect(t, stores[2], "shared")
}

func TestSpacesAreApart(t *testing.T) {
	t.Parallel()
	a, b := open(t, options(t)), open(t, options(t))
	first, second := claim(t, a), claim(t, b)
	testenv.Must(t, first.Commit(t.Context(), put("a")))
	testenv.Must(t, second.Commit(t.Context(), put("b")))
	expect(t, a, "a")
	expect(t, b, "b")
}

func TestRefusesOtherSettings(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.Shards = 4
	s := open(t, o)
	refused := func(o Options, why string) {
		t.Helper()
		if _, err := Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("got %v, want a refusal that says %q", err, why)
		}
	}
	o.Shards = 8
	refused(o, "made with 4 shards")
	if o.Shards = 0; open(t, o).Sharding().Shards != 4 {
		t.Fatal("the stored number of shards was not taken")
	}
	_, err := s.swap(t.Context(), s.session.Query(`UPDATE settings SET version = 99 WHERE space = ? IF EXISTS`, s.space))
	testenv.Must(t, err)
	refused(o, `is in format "99"`)
	o.Keyspace = `a"; DROP`
	refused(o, "must be NAME")
}

func TestAWriteThatLandsButTimesOutIsConfirmed(t *testing.T) {
	t.Parallel()
	s, proxy := openProxied(t, options(t))
	j := claim(t, s)
	testenv.Must(t, j.Commit(t.Context(), put("first")))
	lost := make(chan struct{})
	var once sync.Once
	proxy.SetFilter(func(toTarget bool, piece []byte) (verdict testproxy.Verdict) {
		if toTarget && bytes.Contains(piece, []byte("unanswered")) {
			once.Do(func() { verdict = testproxy.LoseAnswer; close(lost) })
		}
		return verdict
	})
	committed := make(chan error)
	go func() { committed <- j.Commit(t.Context(), put("unanswered")) }()
	<-lost
	for entry := []byte(nil); !bytes.Contains(entry, []byte("unanswered")); time.Sleep(10 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond) // this read may take the deaf connection
		_ = s.selectRow(ctx, s.session.Query(`SELECT entry FROM journal WHERE space = ? AND shard = 0`, s.space), &entry)
		cancel()
	}
	proxy.Mend()
	testenv.Must(t, <-committed)
	expect(t, s, "unanswered")
	testenv.Must(t, j.Commit(t.Context(), put("next")))
	expect(t, s, "next")
}

func TestTheNextClaimFinishesACommitOfUnknownOutcome(t *testing.T) {
	t.Parallel()
	o := options(t)
	direct := open(t, o)
	s, proxy := openProxied(t, o)
	j := claim(t, s)
	testenv.Must(t, j.Commit(t.Context(), put("first")))
	writer, err := journalTable{s}.Writer(t.Context(), journal.RowID{})
	testenv.Must(t, err)
	proxy.SetFilter(func(toTarget bool, piece []byte) testproxy.Verdict {
		if toTarget && bytes.Contains(piece, []byte("unknown")) && !bytes.Contains(piece, []byte(writer)) {
			return testproxy.Reset // the journal takes the commit, and the rows never do
		}
		return testproxy.Pass
	})
	if err := j.Commit(t.Context(), put("unknown")); err == nil || errors.Is(err, timeline.ErrRefused) {
		t.Fatalf("got %v, want an unknown outcome", err)
	}
	expect(t, direct, "first")
	claim(t, direct)
	expect(t, direct, "unknown")
}

func TestAPausedWriterChangesNothing(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	paused := claim(t, s)
	stamp := leaveUnapplied(t, s, "paused")

	for i := range 20 {
		testenv.Must(t, claim(t, s).Commit(t.Context(), put(fmt.Sprint(i))))
	}
	testenv.Must(t, journalTable{s}.Write(t.Context(), put("paused"), stamp))
	if err := paused.Commit(t.Context(), put("late")); !errors.Is(err, timeline.ErrFenced) {
		t.Fatalf("got %v, want it fenced", err)
	}
	expect(t, s, "19")
}

func TestRefusesWhatCouldNeverBeApplied(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	j := claim(t, s)
	for _, w := range []timeline.Write{{Key: owner.Key(strings.Repeat("k", 1<<16)), Value: []byte{}}, {Key: key, Value: make([]byte, 9<<20)}} {
		if err := j.Commit(t.Context(), []timeline.Write{w}); !errors.Is(err, timeline.ErrRefused) {
			t.Fatalf("got %v, want a refusal", err)
		}
	}
	testenv.Must(t, j.Commit(t.Context(), put("after")))
	expect(t, s, "after")
}

func TestReadsFailAtOnceWhileCassandraIsAway(t *testing.T) {
	t.Parallel()
	s, proxy := openProxied(t, options(t))
	announce := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return s.Announce(ctx, "node", nil, time.Second)
	}
	proxy.Cut(testproxy.Swallow)
	if announce() == nil {
		t.Fatal("an announcement got through")
	}
	if _, err := s.Get(t.Context(), key); !errors.Is(err, errAway) {
		t.Fatalf("got %v, want no attempt", err)
	}
	proxy.Mend()
	for tries := 0; announce() != nil && tries < 300; tries++ {
		time.Sleep(100 * time.Millisecond)
	}
	expect(t, s, "")
}

func TestAWalkOutlastsALostConnection(t *testing.T) {
	t.Parallel()
	s, proxy := openProxied(t, options(t))
	var writes []timeline.Write
	for i := range pageSize + 1 {
		writes = append(writes, timeline.Write{Key: owner.Key(fmt.Sprintf("%04d", i)), Value: []byte{}})
	}
	testenv.Must(t, claim(t, s).Commit(t.Context(), writes))
	visited := 0
	testenv.Must(t, s.Walk(t.Context(), "", func(key timeline.Key, _ []byte) error {
		if visited == 0 {
			resets := 4 // more than one request's own tries
			proxy.SetFilter(func(bool, []byte) testproxy.Verdict {
				if resets--; resets >= 0 {
					return testproxy.Reset
				}
				return testproxy.Pass
			})
		}
		if visited++; key != writes[visited-1].Key {
			return fmt.Errorf("row %d is %v", visited, key)
		}
		return nil
	}))
	if visited != len(writes) {
		t.Errorf("visited %d rows", visited)
	}
}

func TestADatacentreWithoutReplicasIsRefused(t *testing.T) {
	t.Parallel()
	o := options(t)
	s := open(t, o)
	keyspace, _, _ := strings.Cut(o.Keyspace, ".")
	if replicas, err := s.countReplicas(t.Context(), s.session, keyspace, Options{Datacenter: "datacenter1"}); replicas != 1 || err != nil {
		t.Errorf("its own has %d, %v", replicas, err)
	}
	if _, err := s.countReplicas(t.Context(), s.session, keyspace, Options{Datacenter: "elsewhere"}); err == nil || !strings.Contains(err.Error(), "no replicas in the datacentre elsewhere") {
		t.Errorf("got %v", err)
	}
}

func TestEveryQuorumMustSpanTwoRegions(t *testing.T) {
	o := Options{Datacenter: "a", Regions: []string{"a", "b", "c"}, Replication: 3}
	if got, want := replicationOf(o.replicas(nil)), "{'class': 'NetworkTopologyStrategy', 'a': 3, 'b': 3, 'c': 3}"; got != want {
		t.Errorf("a new keyspace gets %s", got)
	}
	for replicas, fits := range map[[3]string]bool{{"1", "1", "1"}: true, {"2", "2", "1"}: true, {"2", "1", "1"}: false, {"3", "3", "0"}: false} {
		_, err := o.checkReplication(map[string]string{"class": "NetworkTopologyStrategy", "a": replicas[0], "b": replicas[1], "c": replicas[2]})
		if fits != (err == nil) {
			t.Errorf("%v: %v", replicas, err)
		}
	}
}

func TestARenewedPartitionIsScannedWithoutItsTombstones(t *testing.T) {
	t.Parallel()
	s, list := open(t, options(t)), owner.Part("list")
	engine := storetest.HeldDB(s)
	storetest.Lead(t, engine)
	do := func(run func(*timeline.Tx)) {
		testenv.Must(t, engine.Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error { run(tx); return nil }))
	}
	scanned := func(want string) {
		t.Helper()
		var trace bytes.Buffer
		testenv.Eventually(t, "a scan that says "+want, func() bool { // Cassandra stores a trace in its own time
			trace.Reset()
			query := s.session.Query(`SELECT k FROM rows WHERE p = ?`, s.partitionKey(list)).Trace(gocql.NewTraceWriter(s.session, &trace))
			return query.Exec() == nil && strings.Contains(trace.String(), want)
		})
	}
	do(func(tx *timeline.Tx) {
		for i := range 300 {
			tx.Delete(list.Key(fmt.Sprint(i)))
		}
		tx.Put(list.Key("kept"), nil)
		tx.Put(list.Key("gone"), nil)
	})
	scanned("Read 2 live rows and 300 tombstone cells")
	do(func(tx *timeline.Tx) {
		tx.Put(list.Key("before"), nil)
		tx.Renew(list)
		tx.Put(list.Key("after"), nil)
		tx.Delete(list.Key("gone"))
	})
	scanned("Read 3 live rows and 1 tombstone cells")
}

// Cassandra fails a read past 100,000 tombstones, which a minute's timers can come to.
func TestTimersThatHaveFallenDueLeaveFewTombstones(t *testing.T) {
	t.Parallel()
	const timers = 1000
	s := open(t, options(t))
	engine := timeline.New(s, timeline.Options{})
	var ran atomic.Int64
	job := timeline.NewJob(engine, "test", timeline.Bulk, func(context.Context, int) (timeline.Slice, error) {
		ran.Add(1)
		return timeline.Slice{}, nil
	})
	storetest.Lead(t, engine)
	var due time.Time
	testenv.Must(t, engine.Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error {
		due = tx.Now().Add(10 * time.Millisecond)
		for i := range timers {
			job.StartAt(tx, 0, i, due)
		}
		return nil
	}))
	testenv.Eventually(t, "every job", func() bool { return ran.Load() >= timers })

	bucket := timeline.ShardOwner(0).Part(fmt.Sprint("timers/bulk/", due.UnixMilli()>>16))
	var read []string
	testenv.Eventually(t, "a trace of the scan", func() bool {
		var trace bytes.Buffer
		testenv.Must(t, s.session.Query(`SELECT k FROM rows WHERE p = ?`, s.partitionKey(bucket)).Trace(gocql.NewTraceWriter(s.session, &trace)).Exec())
		read = regexp.MustCompile(`Read 0 live rows and (\d+) tombstone`).FindStringSubmatch(trace.String())
		return read != nil
	})
	if tombstones, _ := strconv.Atoi(read[1]); tombstones == 0 || tombstones > 300 {
		t.Errorf("the scan stepped over %d tombstones; only the last batch should have left any", tombstones)
	}
}
