package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"

	"github.com/imserver/imserver/timeline"
)

// A shared journal has a row of its own, and commits for every shard whose row points at it.
//
//   - Whoever claims such a shard first closes the shared journal, for all of its shards, and replays it.
//     That is meant for a writer that has died. One that lives releases a shard, and keeps the others.
//   - A pointer is never used twice, so a release that arrives late does nothing.
//   - Each change of a shard's row carries the highest stamp so far to its next writer.
//   - A closed row stays, without its entry: without the row, its writer's first commit could be made again.

// The writers of rows that are not a claim's.
const (
	pointerPrefix = "shared/"
	open          = "open"
	closed        = "closed"
	released      = "released"
)

// sharedIn returns the journal that a shard's row points at, if any.
func sharedIn(r Row) (RowID, bool) {
	rest, isPointer := strings.CutPrefix(r.Writer, pointerPrefix)
	name, _, _ := strings.Cut(rest, "/")
	return RowID{Name: name}, isPointer
}

// shareable is a shard's own journal, as timeline.Shareable.
type shareable struct {
	*journal
}

func (s shareable) NewShared() timeline.SharedJournal {
	return &shared{journal: journal{table: s.table, id: RowID{Name: rand.Text()}, name: open}}
}

type shared struct {
	journal
	members sync.Map // by shard: its own journal, which holds the pointer
}

func (s *shared) Admit(ctx context.Context, shard int, claimed timeline.Shareable) error {
	own := claimed.(shareable).journal
	s.reach(own.reached.Load())
	s.members.Store(shard, own)
	return own.replace(ctx, Row{Writer: pointerPrefix + s.id.Name + "/" + own.name, Stamp: own.reached.Load()})
}

func (s *shared) Release(ctx context.Context, shard int) error {
	own, _ := s.members.LoadAndDelete(shard)
	return own.(*journal).replace(ctx, Row{Writer: released, Stamp: s.reached.Load()})
}

func (s *shared) Close(ctx context.Context) error {
	if s.last.Writer == "" {
		return nil
	}
	return s.replace(ctx, Row{Writer: closed, Stamp: s.last.Stamp})
}

func (js *Journals) takeFromShared(ctx context.Context, j *journal, former Row, shared RowID) (Row, error) {
	stamp, err := js.closeShared(ctx, shared)
	if err != nil {
		return Row{}, err
	}
	taken := Row{Writer: j.name, Stamp: max(former.Stamp, stamp)}
	held, err := js.table.Replace(ctx, j.id, former, taken)
	if err == nil && !held {
		err = timeline.ErrFenced
	}
	return taken, err
}

// closeShared is close, once for all who ask together: a dead node's shards are all claimed at once, and
// conditional writes to one row would contend.
func (js *Journals) closeShared(ctx context.Context, id RowID) (stamp int64, _ error) {
	closed, err, _ := js.closings.Do(id.Name, func() (any, error) { return js.close(ctx, id) })
	return closed.(int64), err
}

var errStillOpen = errors.New("the journal made its first commit while it was being closed")

// close returns a shared journal's last stamp, once that commit is applied and no other can follow.
func (js *Journals) close(ctx context.Context, id RowID) (stamp int64, _ error) {
	writer, err := js.table.Writer(ctx, id)
	if err == nil && writer != closed {
		err = js.table.Rename(ctx, id, writer, closed)
	}
	if err != nil {
		return 0, err
	}
	last, err := js.table.Read(ctx, id)
	switch {
	case err != nil:
		return 0, err
	case last.Writer != closed:
		return 0, errStillOpen
	case len(last.Entry) == 0:
		return last.Stamp, nil
	}
	if err := replay(ctx, js.table, last); err != nil {
		return 0, err
	}
	_, err = js.table.Replace(ctx, id, last, Row{Writer: closed, Stamp: last.Stamp}) // or what users wrote would stay there
	return last.Stamp, err
}
