package cassandra

import (
	"errors"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/internal/core"
	"github.com/imserver/imserver/internal/journal"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestRaisingTheFormatShutsOutEarlierWriters(t *testing.T) {
	t.Parallel()
	ctx, o := t.Context(), options(t)
	o.Shards = 2
	made := open(t, o)
	_, err := made.swap(ctx, made.session.Query(`UPDATE settings SET version = 1 WHERE space = ? IF EXISTS`, made.space))
	testenv.Must(t, err)
	s, other, unaware := open(t, o), open(t, o), open(t, o)

	frozen := claim(t, s)
	leaveUnapplied(t, s, "before")

	var both errgroup.Group
	both.Go(func() error { return s.RaiseFormat(ctx, 2) })
	both.Go(func() error { return other.RaiseFormat(ctx, 2) })
	testenv.Must(t, both.Wait())
	if s.Format() != 2 || other.Format() != 2 || open(t, o).Format() != 2 {
		t.Fatal("the format is not 2 everywhere")
	}
	expect(t, s, "before")
	if err := frozen.Commit(ctx, put("woken")); !errors.Is(err, timeline.ErrFenced) {
		t.Fatalf("the earlier writer's commit gave %v", err)
	}

	current := claim(t, unaware)
	if unaware.Format() != 2 {
		t.Fatal("a node claimed a shard without learning of the switch")
	}
	for shard := range o.Shards {
		// This is how format 1 claims a shard.
		last, err := journalTable{s}.Read(ctx, journal.RowID{Number: shard})
		testenv.Must(t, err)
		if err := (journalTable{s}).Write(ctx, core.ReadWrites(last.Entry), last.Stamp); err == nil {
			t.Fatalf("format 1 could claim shard %d", shard)
		}
	}
	testenv.Must(t, s.RaiseFormat(ctx, 2))
	testenv.Must(t, current.Commit(ctx, put("after")))
	expect(t, s, "after")
}
