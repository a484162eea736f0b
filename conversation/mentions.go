package conversation

import (
	"context"
	"slices"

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
func (s *Service) readMentions(ctx context.Context, by actor, users []string) (mentions, error) {
	if len(users) == 0 || by.Conv.kind == direct {
		return mentions{Mentions: users}, nil
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (mentions, error) {
		return mentions{users, without(slices.Clone(users), unblocked(v, by.User, users)...)}, nil
	})
}

func (ms mentions) heard() []string {
	if len(ms.Blocked) == 0 {
		return ms.Mentions
	}
	return without(slices.Clone(ms.Mentions), ms.Blocked...)
}

func (ms mentions) check(tx *timeline.Tx, c conv) error {
	if len(ms.Mentions) == 0 {
		return nil
	}
	if i := slices.Index(c.findMembers(tx, ms.Mentions), nil); i >= 0 {
		return problem.Invalid.Errorf("mentions names %s, who is not a member", api.Quote(ms.Mentions[i]))
	}
	return nil
}

func (ms mentions) record(tx *timeline.Tx, c conv, seq uint64) {
	for _, user := range ms.heard() {
		named, _ := c.findMember(tx, user)
		named.LastMention = max(named.LastMention, seq)
		c.putMember(tx, user, named)
		c.mentionsOf(user).put(tx, seq, true)
	}
}

// mentionsPart has a bit for each user whom a message mentions.
type mentionsPart struct{ partDefaults }

func (mentionsPart) erase(_ *Service, tx *timeline.Tx, c conv, m *message, _ ending) {
	c.forgetMentions(tx, m)
}

func (c conv) forgetMentions(tx *timeline.Tx, m *message) {
	for _, user := range m.Mentions {
		c.mentionsOf(user).put(tx, m.Seq, false)
	}
}
