package conversation

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of chat.
func (s *Service) Rules() check.Rules {
	return check.Rules{
		Reconcile: s.reconcile, Patches: map[string]check.Patch{messageKind.Name: announceLoss}, Refilled: []string{seatKind.Name},
		Gaps: map[string]func(timeline.Source, timeline.Owner) timeline.Spans{messageKind.Name: gapsIn},
	}
}

func (s *Service) reconcile(from timeline.Source, key timeline.Key, value []byte) []check.Finding {
	owner := key.Partition.Owner()
	if user, isUser := account.UserOf(owner); isUser {
		return s.lists.reconcile(from, user, key)
	}
	c, err := parseConv(owner.Name())
	if err != nil || c.owner != owner || c.settings(from).Deleted {
		return nil
	}
	if e, isMessage := messageKind.EventAt(from, key, value); isMessage {
		return slices.Concat(c.checkQuiet(from, storedOf(e)), c.checkReactions(from, storedOf(e)))
	}
	if e, isSeat := seatKind.EventAt(from, key, value); isSeat {
		return c.checkSeat(from, e)
	}
	if user, isMember := c.memberAt(key); isMember {
		return slices.Concat(s.lists.checkEntry(from, c, user), c.checkSeated(from, user))
	}
	if key != c.messages().HeadKey() {
		return nil
	}
	switch c.kind {
	case direct: // whose users may have no record
		return slices.Concat(s.lists.checkEntry(from, c, c.a), s.lists.checkEntry(from, c, c.b))
	case group:
		return c.checkRoster(from)
	case channel:
		return c.checkChannel(from)
	}
	return slices.Concat(s.checkThread(from, c), c.checkOrphan(from))
}

// memberAt is the inverse of memberKey.
func (c conv) memberAt(key timeline.Key) (user string, isMember bool) {
	user = strings.TrimPrefix(key.Row, memberPrefix)
	if c.kind == channel {
		user = strings.TrimPrefix(string(key.Partition), string(c.owner.Part(memberPrefix)))
	}
	return user, key == c.memberKey(user)
}

// checkRoster takes the members' records, which permission reads, for the facts.
func (c conv) checkRoster(s timeline.Source) []check.Finding {
	roster, hidden := c.roster(s), map[string]uint64{}
	for _, row := range s.Scan(c.owner.Home().Prefix(memberPrefix, 2*maxMembers)) {
		hidden[row.Row[len(memberPrefix):]] = codec.Decode[member](row.Value).Hidden
	}
	want := slices.DeleteFunc(slices.Clone(roster), func(user string) bool { _, isMember := hidden[user]; return !isMember })
	dropsSome := len(want) < len(roster)
	if len(want) < len(hidden) {
		want = distinct(append(want, slices.Sorted(maps.Keys(hidden))...))
		slices.SortStableFunc(want, func(a, b string) int { return cmp.Compare(hidden[a], hidden[b]) })
	}
	mend := func(tx *timeline.Tx) { c.putRoster(tx, want) }
	switch {
	case dropsSome:
		return check.Lost(c.owner, mend, "%q lacks the record of a member", c.name)
	case s.Get(c.detailsKey()) == nil:
		return check.Lost(c.owner, mend, "%q lacks the record of its name", c.name)
	case len(want) != len(roster) || c.details(s).Members != len(want):
		return check.Found(c.owner, mend, "the roster or member count of %q is wrong", c.name)
	}
	return nil
}

func (c conv) checkSeat(s timeline.Source, seat timeline.Event[string]) []check.Finding {
	m, isMember := c.findMember(s, seat.Value)
	if seat.Empty || isMember && m.Seat == seat.Seq {
		return nil
	}
	return check.Lost(c.owner, func(tx *timeline.Tx) { c.seats().Remove(tx, seat.Seq) }, "%q lacks the record of its member %q", c.name, seat.Value)
}

func (c conv) checkSeated(s timeline.Source, user string) []check.Finding {
	m, _ := c.findMember(s, user)
	if c.kind != channel || c.seats().Event(s, m.Seat).Value == user {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) {
		if seat := c.seats().Event(tx, m.Seat); seat.Seq == 0 || !seat.Empty {
			m.Seat = 0
		}
		m.Seat = c.takeSeat(tx, user, m.Seat)
		c.putMember(tx, user, m)
	}, "the member list of %q lacks %q", c.name, user)
}

func (c conv) checkChannel(s timeline.Source) []check.Finding {
	if s.Get(c.detailsKey()) == nil {
		return check.Lost(c.owner, func(tx *timeline.Tx) { timeline.PutJSON(tx, c.detailsKey(), details{}) }, "%q lacks the record of its name", c.name)
	}
	seated := 0
	for e := range c.seats().All(s) {
		seated += min(len(e.Value), 1)
	}
	listing := channelsIn(c.owner.Slot()).Key(c.name)
	if seated == c.size(s) && s.Get(listing) != nil {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) {
		c.resize(tx, seated-c.size(tx))
		tx.Put(listing, nil)
	}, "the member count or listing of %q is wrong", c.name)
}

// checkThread holds a thread against its parent message, which its own messages name.
func (s *Service) checkThread(from timeline.Source, t conv) []check.Finding {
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
			ref.Conv.mend(tx, parent)
		}
	}, "%q and its parent message disagree", t.name)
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

// mend stores a repaired message under the version that it has, since nobody is told of it.
func (c conv) mend(tx *timeline.Tx, m *message) {
	m.Version--
	c.replace(tx, m)
}

func (c conv) checkQuiet(s timeline.Source, m stored) []check.Finding {
	quiet := bytes.Contains(m.json, []byte(`"recalled":true`)) || bytes.Contains(m.json, []byte(`"system":`))
	if quiet { // or its custom has such a field
		parsed := m.parse(s)
		quiet = parsed.Recalled || parsed.isAnnouncement()
	}
	if quiet == c.quiet().has(s, m.seq) {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) { c.quiet().put(tx, m.seq, quiet) },
		"the unread counts of %q are wrong about message %d", c.name, m.seq)
}

func (c conv) checkReactions(s timeline.Source, m stored) []check.Finding {
	if !m.hasReactions {
		return nil
	}
	want := map[string]reaction{}
	for _, part := range c.reactionParts(m.seq) {
		for row := range timeline.All(s, part.Prefix("", maxMembers)) {
			for _, emoji := range splitByNUL(row.Value) {
				want[emoji] = reaction{Count: want[emoji].Count + 1}
			}
		}
	}
	if maps.Equal(m.reactions(s), want) {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) { c.put(tx, m.withReactions(tx, want)) },
		"the reaction counts of message %d in %q are wrong", m.seq, c.name)
}

// announceLoss keeps seq whole with a system message, from nobody, in the place of each that is lost.
func announceLoss(tx *timeline.Tx, h check.Hole) {
	c := storedConv(tx, h.Owner.Name())
	t := c.messages()
	when := cmp.Or(t.Event(tx, h.First-1).ID, t.Event(tx, h.Last+1).ID, t.Head(tx).ID).Time()
	for seq := h.First; seq <= h.Last; seq++ {
		c.replace(tx, &message{
			ID: h.StandInID(tx, seq), Conv: c.name, Seq: seq, CreatedAt: api.TimeOf(when), content: content{System: &system{Type: "lost"}},
		})
		c.quiet().put(tx, seq, true)
	}
}
