package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// An import appends messages as they were, and heeds no block, mute or setting. Members' marks and entries
// follow once for each conversation in a command, by news that makes no sync event.

// membersPerImport is about how many members one command of an import brings up to date.
const membersPerImport = 2048

// ImportedMessage is a line of an import.
type ImportedMessage struct {
	ID    string `json:"message"`
	From  string `json:"from"`
	To    string `json:"to"`
	Group string `json:"group"`
	api.Imported
}

// Check refuses a line that is not well formed.
func (m ImportedMessage) Check() error {
	var err error
	switch {
	case (m.To == "") == (m.Group == ""):
		err = problem.Invalid.Errorf("exactly one of to and group is required")
	case m.To != "":
		err = api.CheckID("to", m.To)
	default:
		err = api.CheckID("group", m.Group)
	}
	return cmp.Or(m.CheckImported("message", m.ID), api.CheckID("from", m.From), err)
}

// Users returns those whom the line names.
func (m ImportedMessage) Users() []string {
	if m.To == "" {
		return []string{m.From}
	}
	return []string{m.From, m.To}
}

func (m ImportedMessage) conv() conv {
	if m.To == "" {
		return keyedConv(group, m.Group)
	}
	return directConv(m.From, m.To)
}

// Slot returns that of the message's conversation.
func (m ImportedMessage) Slot() timeline.Slot { return m.conv().owner.Slot() }

type pastMessage struct {
	draft
	CreatedAt api.Time        `json:"created_at"`
	Digest    timeline.Digest `json:"digest"`
}

func (m *pastMessage) once() timeline.Once { return m.Conv.owner.Once(m.User, m.ClientID) }

type messageImport struct {
	Messages []pastMessage `json:"messages"`
	// AtLimit is the answer for each user who can have no further conversation.
	AtLimit map[string]*problem.Error `json:"at_limit,omitempty"`
}

// ImportMessages appends checked messages of one shard, whose users exist. It answers for as many as it took.
func (s *Service) ImportMessages(ctx context.Context, messages []ImportedMessage) (refusals []*problem.Error, err error) {
	in := &messageImport{Messages: make([]pastMessage, len(messages))}
	var users []string
	for i, m := range messages {
		said, err := json.Marshal(&content{Text: m.Text, Custom: m.Custom, Attachments: m.Attachments})
		if err != nil {
			return nil, err
		}
		d := draft{actor: actor{m.conv(), m.From}, ClientID: api.ImportedClientID(m.ID), Content: said}
		in.Messages[i] = pastMessage{d, m.CreatedAt, timeline.DigestOf(said) + timeline.Digest(m.CreatedAt)}
		if m.To != "" {
			users = append(users, m.From, m.To)
		}
	}
	in.AtLimit, err = s.whoIsAtLimit(ctx, direct, distinct(users))
	if err != nil {
		return nil, err
	}
	return s.importMessages.Do(ctx, in)
}

func (in *messageImport) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Messages[0].Conv.owner.Slot(), Lane: timeline.Bulk, Weight: len(in.Messages)}
}

// reads returns most of the rows that the command needs.
func (in *messageImport) reads() (keys []timeline.Key) {
	met := map[string]bool{}
	for i := range in.Messages {
		m, c := &in.Messages[i], in.Messages[i].Conv
		keys = append(keys, m.once().Keys()...)
		if met[c.name] {
			continue
		}
		met[c.name] = true
		keys = append(keys, c.messages().HeadKey(), c.settingsKey())
		if c.kind == direct {
			keys = append(keys, c.memberKey(c.a), c.memberKey(c.b), relation.KeyIn(c.owner))
		} else {
			keys = append(keys, c.detailsKey(), c.rosterKey())
		}
	}
	return keys
}

func (s *Service) runImportMessages(tx *timeline.Tx, in *messageImport) (refusals []*problem.Error, _ error) {
	tx.Prefetch(in.reads()...)
	var grown []conv
	latest, members := map[string]api.Time{}, 0
	for i := 0; i < len(in.Messages) && members < membersPerImport && !tx.Failed(); i++ {
		m, c := &in.Messages[i], in.Messages[i].Conv
		_, _, err := m.once().Do(tx, m.Digest, func() (uint64, error) {
			previous, hasGrown := latest[c.name]
			if !hasGrown || m.CreatedAt < previous {
				if err := m.check(tx, in.AtLimit); err != nil {
					return 0, err
				}
			}
			if !hasGrown {
				grown, members = append(grown, c), members+len(c.roster(tx))
			}
			latest[c.name] = m.CreatedAt
			return s.appendPast(tx, m), nil
		})
		refusals = append(refusals, api.ImportRefusal("message", err))
	}
	for _, c := range grown {
		s.markAllRead(tx, c)
	}
	return refusals, nil
}

func (m *pastMessage) check(s timeline.Source, atLimit map[string]*problem.Error) error {
	c := m.Conv
	head := c.messages().Head(s)
	full := cmp.Or(atLimit[c.a], atLimit[c.b])
	switch {
	case c.kind == group && !c.exists(s):
		return problem.NotFound.Errorf(`no group has this key; a line such as {"group": "KEY", "members": […]} makes one`)
	case head.Seq == 0 && full != nil:
		return full
	case head.Seq > 0 && !c.mayFollow(s, head, m.CreatedAt):
		return problem.Invalid.Errorf("the message is older than the last in its conversation, which is of %s", head.ID.Time().UTC().Format(time.RFC3339Nano))
	}
	return nil
}

// mayFollow reports whether a message of some time may come after the last. One of the same time may not if
// the last is erased, since it could be that very message again.
func (c conv) mayFollow(s timeline.Source, head timeline.Head, at api.Time) bool {
	const furthestSpill = time.Minute // of an ID past its message's time
	earlier := head.ID.Time().Sub(at.Time())
	if earlier < 0 || earlier > furthestSpill {
		return earlier < 0
	}
	last := c.messages().Event(s, head.Seq).Value
	return last.from != backend && head.Seq > c.settings(s).Erased && at >= last.parse(s).CreatedAt
}

func (s *Service) appendPast(tx *timeline.Tx, m *pastMessage) (seq uint64) {
	c := m.Conv
	retentionSeconds := s.sweeper.admit(tx, &m.draft, m.CreatedAt.Time())
	e := m.stampAs(tx, c.messages().NextAt(tx, m.CreatedAt.Time()), m.CreatedAt, retentionSeconds)
	s.noteFootprint(tx, m.actor, e.Seq)
	if c.kind == direct {
		m.noteWrote(tx)
	}
	s.addParts(tx, c, e.Value, true)
	s.changed(tx, Imported, c, e.Seq, "")
	return e.Seq
}

func (s *Service) markAllRead(tx *timeline.Tx, c conv) {
	head, users := c.messages().Head(tx), c.roster(tx)
	c.prefetchMembers(tx, users)
	for _, user := range users {
		m, _ := c.findMember(tx, user)
		m.Read, m.Delivered = head.Seq, head.Seq
		c.putMember(tx, user, m)
	}
	s.tell(tx, c, users, news{what: wasImported, seq: head.Seq, id: head.ID}, nil)
}

func (c conv) prefetchMembers(s timeline.Source, users []string) {
	keys := make([]timeline.Key, len(users))
	for i, user := range users {
		keys[i] = c.memberKey(user)
	}
	s.Prefetch(keys...)
}
