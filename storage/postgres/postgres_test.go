package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
	"github.com/imserver/imserver/timeline"
)

var row = timeline.Slot(0).Owner("a").Key("row")

func options(t testing.TB) Options {
	return Options{URL: testenv.Postgres(t), Schema: testenv.Keyspace(t), Shards: 4}
}

// changeURL returns the options with their URL edited.
func changeURL(t testing.TB, o Options, edit func(*url.URL)) Options {
	address, err := url.Parse(o.URL)
	testenv.Must(t, err)
	edit(address)
	o.URL = address.String()
	return o
}

func withParameters(t testing.TB, o Options, parameters string) Options {
	return changeURL(t, o, func(u *url.URL) { u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+parameters, "&") })
}

func open(t testing.TB, o Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), o)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func refused(t *testing.T, o Options, why string) {
	t.Helper()
	s, err := Open(t.Context(), o)
	if err == nil {
		testenv.Must(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), why) || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v, want an error that says %q, and no password", err, why)
	}
}

func (s *Store) exec(t testing.TB, statements string) {
	t.Helper()
	_, err := s.reads.Exec(t.Context(), s.sql(statements))
	testenv.Must(t, err)
}

func claim(t testing.TB, s *Store, shard int) timeline.Journal {
	t.Helper()
	j, err := s.Claim(t.Context(), shard)
	testenv.Must(t, err)
	return j
}

func put(ctx context.Context, j timeline.Journal, value string) error {
	return j.Commit(ctx, []timeline.Write{{Key: row, Value: []byte(value)}})
}

func get(t testing.TB, s *Store) string {
	t.Helper()
	values, err := s.Get(t.Context(), row)
	testenv.Must(t, err)
	return string(values[0])
}

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestStore(t *testing.T) {
	t.Parallel()
	storetest.Run(t, open(t, options(t)))
}

func TestLongKeysKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s, random := open(t, options(t)), rand.NewChaCha8([32]byte{})
	noise := make([]byte, 9000) // which PostgreSQL cannot compress to fit its index
	_, _ = random.Read(noise)
	j, long := claim(t, s, 0), string(noise)
	for _, p := range []timeline.Partition{row.Partition, row.Partition.Owner().Part(long)} {
		rows := []string{"", long[:1995], long[:1996], long[:1997], long, "\xff\xff\xff"}
		for i := range pageSize + 10 {
			rows = append(rows, long[:2500]+fmt.Sprint(i))
		}
		slices.Sort(rows)
		var writes []timeline.Write
		for _, name := range rows {
			writes = append(writes, timeline.Write{Key: p.Key(name), Value: []byte(name[max(len(name)-4, 0):])})
		}
		testenv.Must(t, j.Commit(t.Context(), writes))
		testenv.Must(t, j.Commit(t.Context(), []timeline.Write{{Key: p.Key(rows[10]), Until: rows[13]}, {Key: p.Key(rows[15])}}))
		values, err := s.Get(t.Context(), writes[14].Key, writes[15].Key)
		if err != nil || !bytes.Equal(values[0], writes[14].Value) || values[1] != nil {
			t.Fatalf("got %q, %v", values, err)
		}
		rows = slices.Concat(rows[:10], rows[13:15], rows[16:])

		expectScan := func(r timeline.Range, want ...string) {
			t.Helper()
			r.Partition = p
			found, err := s.Scan(t.Context(), r)
			if err != nil || !slices.EqualFunc(found, want, func(r timeline.Row, name string) bool { return r.Row == name }) {
				t.Fatalf("found %d rows, which are not the %d wanted: %v", len(found), len(want), err)
			}
		}
		expectScan(timeline.Range{Limit: 20}, rows[:20]...)
		expectScan(timeline.Range{From: rows[8], Until: rows[12], Limit: 9}, rows[8:12]...)
		expectScan(timeline.Range{Until: rows[30], Reverse: true, Limit: 2}, rows[29], rows[28])
		var walked []string
		testenv.Must(t, s.Walk(t.Context(), p, func(k timeline.Key, _ []byte) error { walked = append(walked, k.Row); return nil }))
		if !slices.Equal(walked, rows) {
			t.Fatalf("walked %d rows, which are not the %d wanted", len(walked), len(rows))
		}
	}
}

func TestASharedJournalEndsWithAnyShardThatItHolds(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	shared := claim(t, s, 3).(timeline.Shareable).NewShared()
	for shard := range 3 {
		testenv.Must(t, shared.Admit(t.Context(), shard, claim(t, s, shard).(timeline.Shareable)))
		testenv.Must(t, put(t.Context(), shared, "first"))
	}
	testenv.Must(t, shared.Release(t.Context(), 0))
	claim(t, s, 0)
	testenv.Must(t, shared.Commit(t.Context(), nil))
	testenv.Must(t, put(t.Context(), shared, "kept"))
	claim(t, s, 2)
	expectError(t, shared.Commit(t.Context(), nil), timeline.ErrFenced)
	expectError(t, put(t.Context(), shared, "late"), timeline.ErrFenced)
	if got := get(t, s); got != "kept" {
		t.Errorf("the row holds %q", got)
	}
}

func TestNoCommitLandsAfterAClaimHasReturned(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	s.exec(t, `CREATE FUNCTION @.slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END';
		CREATE TRIGGER slow BEFORE INSERT ON @.rows FOR EACH ROW EXECUTE FUNCTION @.slow()`)
	for round := range 10 {
		shared := claim(t, s, 3).(timeline.Shareable).NewShared()
		for shard := range 2 {
			testenv.Must(t, shared.Admit(t.Context(), shard, claim(t, s, shard).(timeline.Shareable)))
		}
		before := get(t, s)
		var writing sync.WaitGroup
		writing.Go(func() {
			for i := 0; put(t.Context(), shared, fmt.Sprint(round, i)) == nil; i++ {
			}
		})
		testenv.Eventually(t, "a commit", func() bool { return get(t, s) != before })
		claim(t, s, round%2)
		seen := get(t, s)
		if writing.Wait(); get(t, s) != seen {
			t.Fatalf("the row held %q after the claim, and then %q", seen, get(t, s))
		}
	}
}

func TestACommitIsSynchronousWhateverTheDefault(t *testing.T) {
	t.Parallel()
	s := open(t, withParameters(t, options(t), "synchronous_commit=off&default_transaction_isolation=serializable"))
	s.exec(t, `CREATE FUNCTION @.insist() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			ASSERT current_setting('synchronous_commit') = 'on' AND current_setting('transaction_isolation') = 'read committed';
			RETURN NEW;
		END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON @.journal INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @.insist()`)
	testenv.Must(t, put(t.Context(), claim(t, s, 0), "durable"))
	if _, err := s.reads.Exec(t.Context(), s.sql(`UPDATE @.journal SET stamp = 0`)); err == nil {
		t.Error("the trigger let a transaction with the defaults pass")
	}
}

func TestABrokenConnectionIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	var proxy *testproxy.Proxy
	s := open(t, changeURL(t, options(t), func(u *url.URL) {
		proxy = testproxy.Start(t, u.Host)
		u.Host, u.RawQuery = proxy.Address(), "sslmode=disable"
	}))
	j, sent := claim(t, s, 0), false
	proxy.SetFilter(func(toTarget bool, piece []byte) testproxy.Verdict {
		if sent = sent || bytes.Contains(piece, []byte("landed")); sent && !toTarget {
			return testproxy.Reset
		}
		return testproxy.Pass
	})
	if err := put(t.Context(), j, "landed"); err == nil || errors.Is(err, timeline.ErrRefused) || errors.Is(err, timeline.ErrFenced) {
		t.Fatalf("got %v", err)
	}
	proxy.Mend()
	expectError(t, put(t.Context(), j, "again"), timeline.ErrFenced)
	if claim(t, s, 0); get(t, s) != "landed" {
		t.Errorf("the row holds %q", get(t, s))
	}
}

func TestAFullDiskRefusesACommitWhole(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	j := claim(t, s, 0)
	testenv.Must(t, put(t.Context(), j, "kept"))
	s.exec(t, `CREATE FUNCTION @.fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER fill BEFORE INSERT ON @.rows EXECUTE FUNCTION @.fill()`)
	expectError(t, j.Commit(t.Context(), []timeline.Write{{Key: row}, {Key: row.Partition.Key("new"), Value: []byte{}}}), timeline.ErrFull)
	if got := get(t, s); got != "kept" {
		t.Errorf("the row holds %q", got)
	}
	s.exec(t, `DROP TRIGGER fill ON @.rows`)
	testenv.Must(t, put(t.Context(), j, "later"))
}

func TestRowsPutBackFromADumpAreANewIncarnation(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	const newest = timeline.ID(1 << 60)
	writing, idle := claim(t, s, 1), claim(t, s, 2)
	testenv.Must(t, writing.Commit(t.Context(), []timeline.Write{{Key: timeline.NewestIDKey(1), Value: []byte(newest.Row())}}))
	before, err := s.Incarnation(t.Context())
	testenv.Must(t, err)
	s.exec(t, `CREATE TABLE @.dump AS TABLE @.rows`)
	testenv.Must(t, put(t.Context(), writing, "lost"))
	s.exec(t, `TRUNCATE @.rows; INSERT INTO @.rows TABLE @.dump`)

	for _, j := range []timeline.Journal{writing, idle} {
		expectError(t, j.Commit(t.Context(), nil), timeline.ErrFenced)
		expectError(t, put(t.Context(), j, "late"), timeline.ErrFenced)
	}
	if after, err := s.Incarnation(t.Context()); err != nil || after == before {
		t.Errorf("the incarnation went from %d to %d: %v", before, after, err)
	}
	claim(t, s, 1)
	claim(t, s, 2)
	if id, err := timeline.NewestID(t.Context(), s, s.Sharding()); err != nil || id.Time().Sub(newest.Time()) != time.Second {
		t.Errorf("the newest ID moved by %v, want a second, once: %v", id.Time().Sub(newest.Time()), err)
	}
}

func TestNodesStartTogetherAndAgreeOnTheSettings(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.MustExist = true
	refused(t, o, "holds no imserver's data")
	o.MustExist = false
	var starting sync.WaitGroup
	for range 4 {
		starting.Go(func() {
			s, err := Open(t.Context(), o)
			if err != nil || s.Close() != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	s := open(t, o)
	refused(t, Options{URL: o.URL, Schema: o.Schema, Shards: 8}, "made with 4 shards")
	refused(t, Options{URL: o.URL, Schema: `a"b`}, "must be up to 63")
	refused(t, Options{URL: "postgres://a:secret@127.0.0.1:port", Schema: "a"}, "cannot parse")
	refused(t, withParameters(t, o, "pool_max_conns=1"), "at least 2")
	s.exec(t, `UPDATE @.settings SET format = 99`)
	refused(t, o, `is in format "99"`)
}

func TestRecordsExpireUnlessTheyAreForGood(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	for id, life := range map[string]time.Duration{"brief": time.Millisecond, "good": 0, "long": time.Hour, "withdrawn": time.Hour} {
		testenv.Must(t, s.Announce(t.Context(), id, []byte(id), life))
	}
	testenv.Must(t, s.Withdraw(t.Context(), "withdrawn"))
	testenv.Eventually(t, "two records to be left", func() bool {
		records, err := s.Announced(t.Context())
		return err == nil && fmt.Sprintf("%s", records) == "[good long]"
	})
}

func TestReadersWhoFillTheirPoolHoldUpNoCommit(t *testing.T) {
	t.Parallel()
	s := open(t, withParameters(t, options(t), "pool_max_conns=3"))
	for range 2 {
		conn, err := s.Pool().Acquire(t.Context())
		testenv.Must(t, err)
		defer conn.Release()
	}
	testenv.Must(t, put(t.Context(), claim(t, s, 0), "made"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := s.Get(ctx, row)
	expectError(t, err, context.DeadlineExceeded)
}
