package conversation

import (
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A thread is a conversation of its own, whose members are those who may read its parent message. Its
// roster holds its followers, who alone are told of its messages.

// maxFollowers bounds a thread's fan-out. Later writers can read it, and are not told of replies.
const maxFollowers = maxMembers

// threadPart sums up the thread that hangs from a message.
type threadPart struct {
	partDefaults
	Thread *threadSummary `json:"thread,omitzero"`
}

// added counts a reply in its parent message. Nobody is told of a parent that has expired.
func (threadPart) added(s *Service, tx *timeline.Tx, c conv, reply stored, _ bool) {
	if c.kind != thread {
		return
	}
	ref, _ := c.parent(tx)
	e := ref.Conv.messages().Event(tx, ref.Seq)
	if e.Seq == 0 {
		return
	}
	parent := e.Value.parse(tx)
	parent.Thread = &threadSummary{c, reply.seq, api.TimeOf(tx.Now())}
	if tx.Failed() {
		return
	}
	if counted := ref.Conv.replace(tx, parent); !ref.Conv.hasExpired(tx, ref.Seq) {
		s.tellChanged(tx, ref.Conv, counted)
	}
}

// erase leaves a recalled message its thread: the replies are other people's.
func (threadPart) erase(s *Service, tx *timeline.Tx, c conv, m *message, why ending) {
	switch {
	case m.Thread != nil && why == byExpiry:
		s.orphan(tx, c, m)
	case m.Thread != nil && why == byDeletion:
		s.deleteThread(tx, m.Thread.Conv)
	}
}

func (threadPart) eraseUser(tx *timeline.Tx, who actor, m *message) bool {
	if m.Thread != nil && m.From == who.User {
		m.Thread.Conv.dropFollower(tx, who.User)
	}
	return false
}

func (threadPart) checkConversation(from timeline.Source, c conv) []check.Finding {
	if c.kind != thread {
		return nil
	}
	return slices.Concat(c.checkParent(from), c.checkOrphan(from))
}

type threadSummary struct {
	Conv    conv     `json:"conv"`
	Replies uint64   `json:"replies"`
	LastAt  api.Time `json:"last_at" is:"required"`
}

func (c conv) parentKey() timeline.Key { return c.owner.Key("parent") }

// parent returns the message that a thread hangs from, and whether there is such a thread.
func (c conv) parent(s timeline.Source) (messageRef, bool) {
	record := s.Get(c.parentKey())
	if record == nil {
		return messageRef{}, false
	}
	ref := codec.Decode[seqRef](record)
	return messageRef{storedConv(s, ref.conv), ref.seq}, true
}

// openThread returns the thread of a message, and makes it if need be.
func (a actor) openThread(tx *timeline.Tx, seq uint64) (conv, error) {
	if a.Conv.kind == thread {
		return conv{}, problem.Invalid.Errorf("a thread has no threads of its own")
	}
	m, err := a.member(tx)
	if err != nil {
		return conv{}, err
	}
	if seq <= m.Hidden {
		return conv{}, noMessage(seq)
	}
	e := a.Conv.messages().Event(tx, seq)
	t := numberedConv(thread, e.ID)
	if e.Seq == 0 {
		name := tx.Get(messageRef{a.Conv, seq}.orphanKey())
		if name == nil {
			return conv{}, noMessage(seq)
		}
		t = storedConv(tx, string(name))
	}
	if t.exists(tx) {
		return t, nil
	}
	if e.Seq == 0 || a.Conv.hasExpired(tx, seq) {
		return conv{}, noMessage(seq)
	}
	parent := e.Value.parse(tx)
	if parent.Recalled {
		return conv{}, errRecalled
	}
	tx.Put(t.parentKey(), codec.Encode(seqRef{conv: a.Conv.name, seq: seq}))
	t.addFollowers(tx, []string{parent.From})
	return t, nil
}

func (c conv) addFollowers(tx *timeline.Tx, users []string) {
	before := c.roster(tx)
	after := without(distinct(slices.Concat(before, users)), backend)
	if after = after[:min(len(after), maxFollowers)]; len(after) > len(before) {
		c.putRoster(tx, after)
	}
}

func (c conv) dropFollower(tx *timeline.Tx, user string) {
	if followers := c.roster(tx); slices.Contains(followers, user) {
		c.putRoster(tx, without(followers, user))
	}
}

// deleteThread starts the job that erases a thread's replies, and then the thread.
func (s *Service) deleteThread(tx *timeline.Tx, t conv) {
	last := t.messages().Head(tx).Seq
	t.changeSettings(tx, func(set *settings) { set.Erased = last })
	s.eraser.Start(tx, t.owner.Slot(), erasing{Conv: t, Through: last})
}

// eraseThread removes the last of a thread whose messages are gone. Its name can never be used again.
func (s *Service) eraseThread(tx *timeline.Tx, t conv) {
	followers := t.roster(tx)
	s.tell(tx, t, followers, news{what: wasExpired}, nil)
	for seq, last := uint64(0), t.messages().Head(tx).Seq; seq <= last; seq += messagesPerRun {
		s.options.Accounts.Unnote(tx, followers, t.footprint(seq))
	}
	for _, key := range []timeline.Key{t.parentKey(), t.rosterKey(), t.settingsKey(), t.messages().HeadKey()} {
		tx.Delete(key)
	}
	t.eraseParts(tx)
	marks := t.owner.Home().Prefix(memberPrefix, 0)
	tx.DeleteRange(marks.Partition, marks.From, marks.Until)
}

// checkParent compares a thread with its parent message, which its own messages name.
func (t conv) checkParent(from timeline.Source) []check.Finding {
	last := t.messages().Event(from, t.messages().Head(from).Seq)
	reply := last.Value.parse(from)
	if reply.Parent == nil { // it has been erased, or its last message lost
		return nil
	}
	ref := *reply.Parent
	e := ref.Conv.messages().Event(from, ref.Seq)
	summed := e.Value.parse(from).Thread
	if from.Get(t.parentKey()) != nil && (e.Seq == 0 || summed != nil && summed.Replies == last.Seq) {
		return nil
	}
	return check.Found(t.owner, func(tx *timeline.Tx) {
		tx.Put(t.parentKey(), codec.Encode(seqRef{conv: ref.Conv.name, seq: ref.Seq}))
		if parent := ref.Conv.messages().Event(tx, ref.Seq).Value.parse(tx); parent.Seq != 0 {
			parent.Thread = &threadSummary{t, last.Seq, reply.CreatedAt}
			parent.Version-- // so that it keeps its version, since nobody is told of the repair
			ref.Conv.replace(tx, parent)
		}
	}, "%q and its parent message disagree", t.name)
}
