package files

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/timeline"
)

// An attached file lasts as long as it has a carrier: a message, a post or a report that links to it.
//
//   - Its ID shows that it is one, so a link to any other file costs nothing.
//   - It has a row for each carrier, so being told twice is harmless.
//   - Shards tell it in no order. So with no carrier left, it waits for all that any shard had queued by then.

const (
	// attachedMark is a letter more than other IDs have.
	attachedMark = "a"
	randomLength = 26
	// A file that comes to this many carriers is kept for good, which bounds their partition.
	maxCarriers = 100_000
	// sweepDelay lets a client move a file from one message to another in either order.
	sweepDelay = 2 * time.Second
)

func isAttached(id string) bool { return len(id) == randomLength+len(attachedMark) && isID(id) }

func carriersOf(id string) timeline.Partition { return owner(id).Part("carriers") }

type carriage struct {
	carrier timeline.ID
	ended   bool
}

// Carry says that a message, a post or a report, which had some attachments, now has others.
// Every command that stores or drops attachments calls it.
func (s *Service) Carry(tx *timeline.Tx, carrier timeline.ID, before, after []api.Attachment) {
	had, has := attachedIn(before), attachedIn(after)
	if len(had)+len(has) == 0 {
		return
	}
	s.carry.Send(tx, lacking(has, had), codec.Encode(carriage{carrier, false}), nil)
	s.carry.Send(tx, lacking(had, has), codec.Encode(carriage{carrier, true}), nil)
}

func lacking(ids, others []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(others, id) })
}

// attachedIn takes a link on any host, since the server's address may have changed and an ID cannot be guessed.
func attachedIn(attachments []api.Attachment) (ids []string) {
	for _, a := range attachments {
		for _, link := range []string{a.URL, a.Thumbnail} {
			_, id, _ := strings.Cut(link, Path)
			if end := strings.IndexAny(id, "/?#"); end >= 0 {
				id = id[:end]
			}
			if isAttached(id) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func (s *Service) landCarriage(tx *timeline.Tx, id string, payload, _ []byte) {
	c := codec.Decode[carriage](payload)
	key := carriersOf(id).Key(c.carrier.Row())
	file, exists := timeline.GetJSON[record](tx, recordKey(id))
	switch known := tx.Get(key) != nil; {
	case c.ended && known:
		tx.Delete(key)
		file.Carriers = max(file.Carriers-1, 0)
	case !c.ended && !known && exists && !file.Kept:
		tx.Put(key, nil)
		file.Carriers++
		file.Kept = file.Carriers >= maxCarriers
	default:
		return
	}
	if !exists {
		return
	}
	timeline.PutJSON(tx, recordKey(id), file)
	if file.Carriers == 0 {
		s.sweepAfter(tx, id, sweepDelay)
	}
}

// sweeping is the job that deletes a file unless it has a carrier.
type sweeping struct {
	ID string `json:"id"`
	// Since is when it may have lost the last.
	Since api.Time `json:"since"`
}

func (s *Service) sweepAfter(tx *timeline.Tx, id string, delay time.Duration) {
	due := tx.Now().Add(delay)
	s.sweep.StartAt(tx, owner(id).Slot(), sweeping{id, api.TimeOf(due.Add(-sweepDelay / 2))}, due)
}

func (s *Service) sweepFile(ctx context.Context, job sweeping) (timeline.Slice, error) {
	landed, err := s.db.Landed(ctx, timeline.Feed, job.Since.Time())
	return timeline.Slice{Commit: func(tx *timeline.Tx) error {
		switch file, exists := timeline.GetJSON[record](tx, recordKey(job.ID)); {
		case !exists || file.Carriers > 0 || file.Kept:
		case landed:
			s.drop(tx, file)
		default:
			s.sweep.StartAt(tx, owner(job.ID).Slot(), job, tx.Now().Add(sweepDelay/2))
		}
		return nil
	}}, err
}
