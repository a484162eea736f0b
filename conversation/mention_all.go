package conversation

import (
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
)

// mentionAllPart marks a message that mentions every member. The conversation has one bit for it, which each
// member reads for themself, so nothing is written for them.
type mentionAllPart struct {
	partDefaults
	MentionAll bool `json:"mention_all,omitzero"`
}

// mentionsOfAllRead bounds the search for an unread one, past those that are hidden or across a block.
const mentionsOfAllRead = 16

func (mentionAllPart) take(sent sentParts, m *message) { m.MentionAll = sent.MentionAll }

func (mentionAllPart) traits(m *message) conv.Trait {
	if m.MentionAll {
		return conv.MentionsAll
	}
	return 0
}

func (mentionAllPart) admit(tx *timeline.Tx, d *draft, sender membership.Member) error {
	if d.PartTraits&conv.MentionsAll != 0 && !d.Manages(tx, sender) && d.Conv.Host(tx).Rules(tx).MentionAll != conv.Members {
		return problem.Forbidden.Errorf("only admins may mention everyone here")
	}
	return nil
}

func (mentionAllPart) added(_ *Service, tx *timeline.Tx, c conv.Conv, m conv.Stored, _ bool) {
	if m.Is(conv.MentionsAll) {
		recordMentionOfAll(tx, c, m.Seq)
	}
}

func recordMentionOfAll(tx *timeline.Tx, c conv.Conv, seq uint64) {
	c.MentionsOfAll().Put(tx, seq, true)
	c.ChangeSettings(tx, func(set *conv.Settings) { set.LastMentionOfAll = max(set.LastMentionOfAll, seq) })
}

func (mentionAllPart) erase(_ *Service, tx *timeline.Tx, c conv.Conv, m *message, _ ending) {
	if m.MentionAll {
		m.MentionAll = false
		c.MentionsOfAll().Put(tx, m.Seq, false)
	}
}

func (mentionAllPart) check(from timeline.Source, c conv.Conv, m conv.Stored) []check.Finding {
	if !m.Is(conv.MentionsAll) || c.MentionsOfAll().Has(from, m.Seq) {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) { recordMentionOfAll(tx, c, m.Seq) }, "%q lacks the mention of everyone in message %d", c.Name, m.Seq)
}

// isMentionedWithAll reports whether a message mentions everyone, and so a member who has no block with its author.
func isMentionedWithAll(s timeline.Source, who membership.Actor, seq uint64) bool {
	m := who.Conv.Messages().Event(s, seq).Value
	return m.Is(conv.MentionsAll) && len(membership.Unblocked(s, m.From, []string{who.User})) > 0
}

func hasUnreadMentionOfAll(s timeline.Source, who membership.Actor, m membership.Member) bool {
	unread := timeline.Span{First: m.ReadThrough() + 1, Last: who.Conv.Settings(s).LastMentionOfAll}
	return slices.ContainsFunc(who.Conv.MentionsOfAll().Last(s, unread, mentionsOfAllRead), func(seq uint64) bool {
		return who.Shows(s, m, seq) && !slices.Contains(m.UnattendedSeqs(), seq) && isMentionedWithAll(s, who, seq)
	})
}
