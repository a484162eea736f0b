package conversation

import (
	"slices"
	"strconv"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A thread is a conversation of its own, whose members are those who may read its parent message. Its
// roster holds its followers, who alone are told of its messages.

// threadPart sums up the thread that hangs from a message.
type threadPart struct {
	partDefaults
	Thread *threadSummary `json:"thread,omitzero"`
}

// added counts a reply in its parent message. Nobody is told of a parent that has expired.
func (threadPart) added(s *Service, tx *timeline.Tx, c conv.Conv, reply conv.Stored, imported bool) {
	if c.Kind != conv.Thread {
		return
	}
	ref, _ := c.Parent(tx)
	e := ref.Conv.Messages().Event(tx, ref.Seq)
	if e.Seq == 0 {
		return
	}
	parent := parseMessage(tx, e.Value)
	parent.Thread = &threadSummary{c, reply.Seq, api.TimeOf(tx.Now())}
	if imported {
		parent.Thread.LastAt = parseMessage(tx, reply).CreatedAt
	}
	if tx.Failed() {
		return
	}
	if counted := replaceMessage(tx, ref.Conv, parent); !imported && !expiry.HasExpired(tx, ref.Conv, ref.Seq) {
		s.tellChanged(tx, ref.Conv, counted)
	}
}

// erase leaves a recalled message its thread: the replies are other people's.
func (threadPart) erase(s *Service, tx *timeline.Tx, c conv.Conv, m *message, why ending) {
	switch {
	case m.Thread != nil && why == byExpiry:
		s.orphan(tx, c, m)
	case m.Thread != nil && why == byDeletion:
		s.deleteThread(tx, m.Thread.Conv)
	}
}

func (threadPart) eraseUser(tx *timeline.Tx, who membership.Actor, m *message) bool {
	if m.Thread != nil && m.From == who.User {
		membership.Unfollow(tx, m.Thread.Conv, who.User)
	}
	return false
}

func (threadPart) checkConversation(from timeline.Source, c conv.Conv) []check.Finding {
	if c.Kind != conv.Thread {
		return nil
	}
	return slices.Concat(checkParent(from, c), checkOrphan(from, c))
}

type threadSummary struct {
	Conv    conv.Conv `json:"conv"`
	Replies uint64    `json:"replies"`
	LastAt  api.Time  `json:"last_at" is:"required"`
}

// openThread returns the thread of a message, and makes it if need be.
func openThread(tx *timeline.Tx, a membership.Actor, seq uint64) (conv.Conv, error) {
	if a.Conv.Kind == conv.Thread {
		return conv.Conv{}, problem.Invalid.Errorf("a thread has no threads of its own")
	}
	m, err := a.Member(tx)
	if err != nil {
		return conv.Conv{}, err
	}
	if seq <= m.Hidden {
		return conv.Conv{}, conv.NoMessage(seq)
	}
	e := a.Conv.Messages().Event(tx, seq)
	t := conv.Numbered(conv.Thread, e.ID)
	if e.Seq == 0 {
		name := tx.Get(orphanKey(conv.MessageRef{Conv: a.Conv, Seq: seq}))
		if name == nil {
			return conv.Conv{}, conv.NoMessage(seq)
		}
		t = conv.ParseStored(tx, string(name))
	}
	if membership.Exists(tx, t) {
		return t, nil
	}
	if e.Seq == 0 || expiry.HasExpired(tx, a.Conv, seq) {
		return conv.Conv{}, conv.NoMessage(seq)
	}
	parent := parseMessage(tx, e.Value)
	if parent.Recalled {
		return conv.Conv{}, errRecalled
	}
	tx.Put(t.ParentKey(), codec.Encode(conv.SeqRef{Conv: a.Conv.Name, Seq: seq}))
	membership.Follow(tx, t, parent.From)
	return t, nil
}

// deleteThread starts the job that erases a thread's replies, and then the thread.
func (s *Service) deleteThread(tx *timeline.Tx, t conv.Conv) {
	last := t.Messages().Head(tx).Seq
	t.ChangeSettings(tx, func(set *conv.Settings) { set.Erased = last })
	s.eraser.Start(tx, t.Owner.Slot(), erasing{Conv: t, Through: last})
}

// eraseThread removes the last of a thread whose messages are gone. Its name can never be used again.
func (s *Service) eraseThread(tx *timeline.Tx, t conv.Conv) {
	followers := membership.Roster(tx, t)
	s.tell(tx, t, followers, conv.News{What: conv.WasExpired}, nil)
	marks, noted := t.Owner.Home().Prefix(membership.MemberPrefix, 2*membership.MaxMembers), slices.Clone(followers)
	for _, row := range tx.Scan(marks) { // those who have stopped following have footprints too
		noted = append(noted, strings.TrimPrefix(row.Row, membership.MemberPrefix))
	}
	noted = slices.Compact(slices.Sorted(slices.Values(noted)))
	for seq, last := uint64(0), t.Messages().Head(tx).Seq; seq <= last; seq += messagesPerRun {
		s.options.Accounts.Unnote(tx, noted, footprintOf(t, seq))
	}
	for _, key := range []timeline.Key{t.ParentKey(), membership.RosterKey(t), t.SettingsKey(), expiry.PeriodsKey(t), t.Messages().HeadKey()} {
		tx.Delete(key)
	}
	eraseParts(tx, t)
	tx.DeleteRange(marks.Partition, marks.From, marks.Until)
}

// checkParent compares a thread with its parent message, which its own messages name.
func checkParent(from timeline.Source, t conv.Conv) []check.Finding {
	last := t.Messages().Event(from, t.Messages().Head(from).Seq)
	reply := parseMessage(from, last.Value)
	if reply.Parent == nil { // it has been erased, or its last message lost
		return nil
	}
	ref := *reply.Parent
	e := ref.Conv.Messages().Event(from, ref.Seq)
	summed := parseMessage(from, e.Value).Thread
	if from.Get(t.ParentKey()) != nil && (e.Seq == 0 || summed != nil && summed.Replies == last.Seq) {
		return nil
	}
	return check.Found(t.Owner, func(tx *timeline.Tx) {
		tx.Put(t.ParentKey(), codec.Encode(conv.SeqRef{Conv: ref.Conv.Name, Seq: ref.Seq}))
		if parent := parseMessage(tx, ref.Conv.Messages().Event(tx, ref.Seq).Value); parent.Seq != 0 {
			parent.Thread = &threadSummary{t, last.Seq, reply.CreatedAt}
			parent.Version-- // so that it keeps its version, since nobody is told of the repair
			replaceMessage(tx, ref.Conv, parent)
		}
	}, "%q and its parent message disagree", t.Name)
}

// A thread outlives the expiry of its parent message for as long as any of its replies does. Once the parent
// has left the store, the thread is an orphan, and the parent's conversation lists it by the parent's seq.
// That is how a deletion of the conversation finds it.

// seqsPerOrphanPartition bounds a partition of that list, with the rows that were deleted from it.
const seqsPerOrphanPartition = 4096

func orphanPartition(c conv.Conv, part uint64) timeline.Partition {
	return c.Owner.Part("orphans/" + strconv.FormatUint(part, 10))
}

// orphanKey names the row that holds the name of a dropped message's thread.
func orphanKey(ref conv.MessageRef) timeline.Key {
	return orphanPartition(ref.Conv, ref.Seq/seqsPerOrphanPartition).Key(timeline.ID(ref.Seq).Row())
}

// orphan keeps the thread of an expired message that is being dropped.
func (s *Service) orphan(tx *timeline.Tx, c conv.Conv, parent *message) {
	t := parent.Thread.Conv
	tx.Put(orphanKey(conv.MessageRef{Conv: c, Seq: parent.Seq}), []byte(t.Name))
	if !s.endIfEmptyOrphan(tx, t) && parent.From != conv.Backend {
		s.noteStranger(tx, t, parent.From) // who follows the thread, and whose erasure can no longer find it by the parent
	}
}

// endIfEmptyOrphan erases a thread whose parent and replies have all been dropped, and reports whether it did.
func (s *Service) endIfEmptyOrphan(tx *timeline.Tx, t conv.Conv) bool {
	parent, exists := t.Parent(tx)
	if head := t.Messages().Head(tx); !exists || head.Floor < head.Seq || tx.Get(orphanKey(parent)) == nil {
		return false
	}
	tx.Delete(orphanKey(parent))
	s.deleteThread(tx, t)
	return true
}

// nextOrphans returns the step of a conversation's deletion that deletes some of its orphans, and the job after it.
// The step is nil once the job has been through the whole list.
func (s *Service) nextOrphans(from timeline.Source, job erasing) (func(*timeline.Tx), erasing) {
	if job.Conv.Kind == conv.Thread || job.OrphanPartition > job.Through/seqsPerOrphanPartition {
		return nil, job
	}
	part := orphanPartition(job.Conv, job.OrphanPartition)
	rows := from.Scan(timeline.Range{Partition: part, Until: timeline.ID(job.Through + 1).Row(), Limit: messagesPerTurn})
	if len(rows) < messagesPerTurn {
		job.OrphanPartition++
	}
	return func(tx *timeline.Tx) {
		for _, row := range rows {
			tx.Delete(part.Key(row.Row))
			s.deleteThread(tx, conv.ParseStored(tx, string(row.Value)))
		}
	}, job
}

// checkOrphan sees that a thread whose parent has been dropped is listed, unless it is being erased.
func checkOrphan(s timeline.Source, c conv.Conv) []check.Finding {
	parent, exists := c.Parent(s)
	if !exists || c.Settings(s).Erased > 0 || !expiry.Dropped(s, parent.Conv).Has(parent.Seq) || s.Get(orphanKey(parent)) != nil {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) { tx.Put(orphanKey(parent), []byte(c.Name)) },
		"%q does not list %q, whose parent has expired", parent.Conv.Name, c.Name)
}
