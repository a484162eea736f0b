package conversation

import (
	"strconv"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// A thread outlives the expiry of its parent message for as long as any of its replies does. Once the parent
// has left the store, the thread is an orphan, and the parent's conversation lists it by the parent's seq.
// That is how a deletion of the conversation finds it.

// seqsPerOrphanPart bounds a partition of that list, with the rows that were deleted from it.
const seqsPerOrphanPart = 4096

func (c conv) orphans(part uint64) timeline.Partition {
	return c.owner.Part("orphans/" + strconv.FormatUint(part, 10))
}

// orphanKey names the row that holds the name of a dropped message's thread.
func (ref messageRef) orphanKey() timeline.Key {
	return ref.Conv.orphans(ref.Seq / seqsPerOrphanPart).Key(timeline.ID(ref.Seq).Row())
}

// lasts reports whether a thread's parent or any of its replies has yet to expire.
func (c conv) lasts(s timeline.Source, parent messageRef) bool {
	if !parent.Conv.hasExpired(s, parent.Seq) {
		return true
	}
	replies := timeline.Span{First: c.settings(s).Erased + 1, Last: c.messages().Head(s).Seq}
	return replies.Len() > 0 && (!c.hasExpired(s, replies.Last) || len(c.expired(s).Outside(replies)) > 0)
}

// orphan keeps the thread of an expired message that is being dropped.
func (s *Service) orphan(tx *timeline.Tx, c conv, parent *message) {
	t := parent.Thread.Conv
	tx.Put(messageRef{c, parent.Seq}.orphanKey(), []byte(t.name))
	if !s.endIfEmptyOrphan(tx, t) && parent.From != backend {
		s.noteStranger(tx, t, parent.From) // who follows the thread, and whose erasure can no longer find it by the parent
	}
}

// endIfEmptyOrphan erases a thread whose parent and replies have all been dropped, and reports whether it did.
func (s *Service) endIfEmptyOrphan(tx *timeline.Tx, t conv) bool {
	parent, exists := t.parent(tx)
	if head := t.messages().Head(tx); !exists || head.Floor < head.Seq || tx.Get(parent.orphanKey()) == nil {
		return false
	}
	tx.Delete(parent.orphanKey())
	s.deleteThread(tx, t)
	return true
}

// nextOrphans returns the step of a conversation's deletion that deletes some of its orphans, and the job after it.
// The step is nil once the job has been through the whole list.
func (s *Service) nextOrphans(from timeline.Source, job erasing) (func(*timeline.Tx), erasing) {
	if job.Conv.kind == thread || job.OrphanPart > job.Through/seqsPerOrphanPart {
		return nil, job
	}
	part := job.Conv.orphans(job.OrphanPart)
	rows := from.Scan(timeline.Range{Partition: part, Until: timeline.ID(job.Through + 1).Row(), Limit: messagesPerTurn})
	if len(rows) < messagesPerTurn {
		job.OrphanPart++
	}
	return func(tx *timeline.Tx) {
		for _, row := range rows {
			tx.Delete(part.Key(row.Row))
			s.deleteThread(tx, storedConv(tx, string(row.Value)))
		}
	}, job
}

// checkOrphan sees that a thread whose parent has been dropped is listed, unless it is being erased.
func (c conv) checkOrphan(s timeline.Source) []check.Finding {
	parent, exists := c.parent(s)
	if !exists || c.settings(s).Erased > 0 || !parent.Conv.settings(s).Expiry.dropped().Has(parent.Seq) || s.Get(parent.orphanKey()) != nil {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) { tx.Put(parent.orphanKey(), []byte(c.name)) },
		"%q does not list %q, whose parent has expired", parent.Conv.name, c.name)
}
