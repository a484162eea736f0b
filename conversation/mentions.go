package conversation

import (
	"context"
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// mentions are the users whom a message names. A message lists them all, but it is a mention only to
// those who have no block with its author.
type mentions struct {
	Mentions []string `json:"mentions,omitempty"`
	Blocked  []string `json:"blocked,omitempty"`
}

// readMentions reads the blocks, which belong to other shards than the command's.
func (s *Service) readMentions(ctx context.Context, by membership.Actor, users []string) (mentions, error) {
	if len(users) == 0 || by.Conv.Kind == conv.Direct {
		return mentions{Mentions: users}, nil
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (mentions, error) {
		return mentions{users, conv.Without(slices.Clone(users), membership.Unblocked(v, by.User, users)...)}, nil
	})
}

func (ms mentions) heard() []string {
	if len(ms.Blocked) == 0 {
		return ms.Mentions
	}
	return conv.Without(slices.Clone(ms.Mentions), ms.Blocked...)
}

func (ms mentions) check(tx *timeline.Tx, c conv.Conv) error {
	if len(ms.Mentions) == 0 {
		return nil
	}
	if i := slices.Index(membership.FindAll(tx, c, ms.Mentions), nil); i >= 0 {
		return problem.Invalid.Errorf("mentions names %s, who is not a member", api.Quote(ms.Mentions[i]))
	}
	return nil
}

func (ms mentions) record(tx *timeline.Tx, c conv.Conv, seq uint64) {
	for _, user := range ms.heard() {
		named, _ := membership.Find(tx, c, user)
		named.LastMention = max(named.LastMention, seq)
		membership.Put(tx, c, user, named)
		c.MentionsOf(user).Put(tx, seq, true)
	}
}

// mentionsPart has a bit for each user whom a message mentions.
type mentionsPart struct{ partDefaults }

func (mentionsPart) erase(_ *Service, tx *timeline.Tx, c conv.Conv, m *message, _ ending) {
	forgetMentions(tx, c, m)
}

func forgetMentions(tx *timeline.Tx, c conv.Conv, m *message) {
	for _, user := range m.Mentions {
		c.MentionsOf(user).Put(tx, m.Seq, false)
	}
}

// mentionedIn returns those who have a message among their mentions.
func mentionedIn(s timeline.Source, c conv.Conv, seq uint64) []string {
	m := c.Messages().Event(s, seq).Value
	if !m.Is(conv.NamesOthers) {
		return nil
	}
	return timeline.Filter(s, conv.Distinct(parseMessage(s, m).Mentions), func(user string) bool { return c.MentionsOf(user).Has(s, seq) })
}
