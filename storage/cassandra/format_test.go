package cassandra

import (
	"bytes"
	"errors"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// The journal's rows are read here as each release reads them, since a frozen node of one may wake at any time.
func TestSealingShutsOutEarlierWriters(t *testing.T) {
	t.Parallel()
	ctx, o := t.Context(), options(t)
	o.Shards = 2
	s, other := open(t, o), open(t, o)
	frozen := claim(t, s)
	leaveUnapplied(t, s, "before")
	claimed, err := s.Claim(ctx, 1)
	testenv.Must(t, err)
	frozenShared := claimed.(timeline.Shareable).NewShared()
	testenv.Must(t, frozenShared.Admit(ctx, 1, claimed.(timeline.Shareable)))
	testenv.Must(t, frozenShared.Commit(ctx, []timeline.Write{{Key: timeline.ShardOwner(1).Key("row"), Value: []byte("shared")}}))

	var both errgroup.Group
	both.Go(func() error { return s.Journals().Seal(ctx) })
	both.Go(func() error { return other.Journals().Seal(ctx) })
	testenv.Must(t, both.Wait())
	expect(t, s, "before")
	for _, woken := range []timeline.Journal{frozen, frozenShared} {
		if err := woken.Commit(ctx, put("woken")); !errors.Is(err, timeline.ErrFenced) {
			t.Fatalf("an earlier writer's commit gave %v", err)
		}
	}

	current := claim(t, other)
	for shard := range o.Shards {
		// Format 1 replays the first row as it claims. Format 2 goes on to the second, and gives up if that is the same.
		first, err := journalTable{s}.Read(ctx, journal.RowID{Number: shard})
		testenv.Must(t, err)
		if err := (journalTable{s}).Write(ctx, timeline.ReadWrites(first.Entry), first.Stamp); err == nil {
			t.Fatalf("format 1 could claim shard %d", shard)
		}
		second, err := journalTable{s}.Read(ctx, journal.RowID{Number: -1 - shard})
		if err != nil || !bytes.Equal(second.Entry, first.Entry) {
			t.Fatalf("format 2 could claim shard %d: %v", shard, err)
		}
	}
	testenv.Must(t, s.Journals().Seal(ctx))
	testenv.Must(t, current.Commit(ctx, put("after")))
	expect(t, s, "after")
}
