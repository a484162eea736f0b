package files

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

// Earlier releases recorded no carriers for most files, and no avatars for any. One pass over the store finds them.
//
//   - The pass only adds carriers, so it deletes nothing. A file that it finds in nothing stays.
//   - It tells a file of a carrier from the carrier's own shard, having read the row again there. A recall
//     that races with the pass therefore leaves no carrier behind.
//   - Until it has finished, a file that is not Tracked may have carriers that it does not know of, and stays.

// UpgradedKey has a row once the pass has finished, or if the store never needed it.
func UpgradedKey() timeline.Key { return timeline.NewOwner("files").Key("carriers-found") }

func (f record) knowsCarriers(s timeline.Source) bool {
	return f.Tracked || s.Get(UpgradedKey()) != nil
}

// hasAttachedMark reports whether an earlier release took a file with attached=true, for which it made the ID
// a letter longer. Such a file ends with its last carrier, whoever's that is.
func hasAttachedMark(id string) bool { return len(id) == idLength+1 }

// storedRow is a key as a command can hold it: its halves need not be UTF-8.
type storedRow struct {
	Partition []byte `json:"partition"`
	Row       []byte `json:"row"`
}

func (r *storedRow) key() timeline.Key { return timeline.Partition(r.Partition).Key(string(r.Row)) }

// Upgrade is what the pass does.
type Upgrade struct {
	service *Service
	carry   *timeline.Command[storedRow, api.Empty]
}

// NewUpgrade defines the pass's command, before the DB starts.
func NewUpgrade(s *Service) *Upgrade {
	return &Upgrade{s, timeline.Define(s.db, "file.find_carrier", func(r *storedRow) timeline.Plan {
		return timeline.Plan{Slot: r.key().Partition.Slot(), Lane: timeline.Bulk, Weight: 2}
	}, func(tx *timeline.Tx, r *storedRow) (api.Empty, error) {
		carrier, links := s.carrierAt(tx, r.key(), tx.Get(r.key()))
		s.Carry(tx, carrier, nil, links)
		return api.Empty{}, nil
	})}
}

// Find is shown each row, archived ones included, and returns what to do about it, or nil.
func (u *Upgrade) Find(key timeline.Key, value []byte) func(context.Context) error {
	if !mayCarry(key, value) {
		return nil
	}
	return func(ctx context.Context) error {
		_, err := u.carry.Do(ctx, &storedRow{[]byte(key.Partition), []byte(key.Row)})
		return err
	}
}

// Finish waits until the files have heard of all that the pass has found.
func (u *Upgrade) Finish(ctx context.Context) error {
	sent := time.Now().Add(sweepDelay / 2) // as a sweep does, it allows for another node's clock
	for {
		landed, err := u.service.db.Landed(ctx, timeline.Feed, sent)
		if landed || err != nil {
			return err
		}
		if !clock.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}
