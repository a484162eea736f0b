package conversation

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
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
		found := c.checkQuiet(from, storedOf(e))
		for _, part := range allParts {
			found = append(found, part.check(from, c, storedOf(e))...)
		}
		return found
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
	found := c.store().check(from, c)
	if c.kind == direct { // whose users may have no record
		found = slices.Concat(s.lists.checkEntry(from, c, c.a), s.lists.checkEntry(from, c, c.b))
	}
	for _, part := range allParts {
		found = append(found, part.checkConversation(from, c)...)
	}
	return found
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
