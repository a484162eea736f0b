package conversation

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of chat.
func (s *Service) Rules() check.Rules {
	return check.Rules{
		Reconcile: s.reconcile, Patches: map[string]check.Patch{conv.MessageKind.Name: announceLoss, conv.LogKind.Name: check.Trim},
		Refilled: []string{membership.ListKind.Name},
		Gaps:     map[string]func(timeline.Source, timeline.Owner) timeline.Spans{conv.MessageKind.Name: gapsIn},
	}
}

func (s *Service) reconcile(from timeline.Source, key timeline.Key, value []byte) []check.Finding {
	if user, isUser := account.UserOf(key.Partition.Owner()); isUser {
		return s.lists.Reconcile(from, user, key)
	}
	c, isConv := conv.OwnerOf(key)
	if !isConv {
		return checkListedName(from, key)
	}
	if c.Settings(from).Deleted {
		return nil
	}
	if key == c.DetailsKey() {
		return checkDirectory(from, c)
	}
	if key == membership.RollKey(c) {
		return membership.CheckRoll(from, c)
	}
	if e, isMessage := conv.MessageKind.EventAt(from, key, value); isMessage {
		found := checkNeverUnread(from, c, conv.StoredOf(e))
		for _, part := range allParts {
			found = append(found, part.check(from, c, conv.StoredOf(e))...)
		}
		return found
	}
	if e, isListed := membership.ListKind.EventAt(from, key, value); isListed {
		return membership.CheckPosition(from, c, e)
	}
	if user, isMember := membership.UserAt(c, key); isMember {
		return slices.Concat(s.lists.CheckEntry(from, c, user), membership.StoreOf(c).CheckMember(from, c, user), s.checkOutsider(from, c, user))
	}
	if key != c.Messages().HeadKey() {
		return nil
	}
	found := membership.StoreOf(c).Check(from, c)
	if c.Kind == conv.Direct { // whose users may have no record
		found = slices.Concat(s.lists.CheckEntry(from, c, c.A), s.lists.CheckEntry(from, c, c.B))
	}
	for _, part := range allParts {
		found = append(found, part.checkConversation(from, c)...)
	}
	return found
}

func checkNeverUnread(s timeline.Source, c conv.Conv, m conv.Stored) []check.Finding {
	quiet := bytes.Contains(m.JSON, []byte(`"recalled":true`)) || bytes.Contains(m.JSON, []byte(`"system":`))
	if quiet { // or its custom has such a field
		parsed := parseMessage(s, m)
		quiet = parsed.Recalled || parsed.isAnnouncement() && !parsed.System.Call.isUnread()
	}
	if quiet == c.NeverUnread().Has(s, m.Seq) {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) { c.NeverUnread().Put(tx, m.Seq, quiet) },
		"the unread counts of %q are wrong about message %d", c.Name, m.Seq)
}

// announceLoss keeps seq whole with a system message, from nobody, in the place of each that is lost.
func announceLoss(tx *timeline.Tx, h check.Hole) {
	c := conv.ParseStored(tx, h.Owner.Name())
	t := c.Messages()
	when := cmp.Or(t.Event(tx, h.First-1).ID, t.Event(tx, h.Last+1).ID, t.Head(tx).ID).Time()
	for seq := h.First; seq <= h.Last; seq++ {
		replaceMessage(tx, c, &message{
			ID: h.StandInID(tx, seq), Conv: c.Name, Seq: seq, CreatedAt: api.TimeOf(when), content: content{System: &system{Type: "lost"}},
		})
		c.NeverUnread().Put(tx, seq, true)
	}
}
