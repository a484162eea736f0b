package conversation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// An import appends messages as they were, and heeds no block, mute or setting. Members' marks and entries
// follow once for each conversation in a command, by news that makes no sync event.

// membersPerImport is about how many members one command of an import brings up to date.
const membersPerImport = 2048

// ImportedMessage is a line of an import. With no From it is the application's.
type ImportedMessage struct {
	ID      string `json:"message" is:"required,id"`
	From    string `json:"from" is:"user"`
	To      string `json:"to" is:"user"`
	Group   string `json:"group" is:"id"`
	Channel string `json:"channel" is:"id"`
	importfile.Content
	importedParts
}

// importedParts is what a line has besides its content. Thread and ReplyTo are old IDs.
type importedParts struct {
	Thread    string              `json:"thread,omitzero" is:"id"`
	ReplyTo   string              `json:"reply_to,omitzero" is:"id"`
	Mentions  []string            `json:"mentions,omitempty" is:"user,max=2000"`
	EditedAt  api.Time            `json:"edited_at,omitzero"`
	Pinned    bool                `json:"pinned,omitzero"`
	Reactions map[string][]string `json:"reactions,omitempty" is:"user"`
}

// Check refuses what the tags cannot.
func (m ImportedMessage) Check() error {
	for emoji, users := range m.Reactions {
		if err := api.CheckID("an emoji of reactions", emoji); err != nil {
			return err
		}
		if slices.ContainsFunc(users, m.conv().Excludes) {
			return problem.Invalid.Errorf("reactions in a direct chat must be by its two users")
		}
	}
	if len(m.Reactions) > maxReactionKinds {
		return problem.Invalid.Errorf("a message may have at most %d kinds of reaction", maxReactionKinds)
	}
	return m.Content.Check()
}

// Users returns those whom the line names.
func (m ImportedMessage) Users() []string {
	users := append([]string{m.From, m.To}, m.Mentions...)
	for _, reactors := range m.Reactions {
		users = append(users, reactors...)
	}
	return slices.DeleteFunc(users, func(user string) bool { return user == "" })
}

func (m ImportedMessage) conv() conv.Conv {
	if m.To == "" {
		return keyedBy(m.Group, m.Channel)
	}
	return conv.Between(m.From, m.To)
}

// Slot returns that of the message's conversation.
func (m ImportedMessage) Slot() timeline.Slot { return m.conv().Owner.Slot() }

// position is where a message is in a conversation: its seq, and above that its parent's if it is in a thread.
type position uint64

const seqBits = 32

func positionOf(parent, seq uint64) position { return position(parent<<seqBits | seq) }

func (p position) parent() uint64 { return uint64(p) >> seqBits }
func (p position) seq() uint64    { return uint64(p) & (1<<seqBits - 1) }

// importRecord holds the position of an imported message. It is not in its author's scope, as a send's record is,
// because other lines name the message by its old ID alone.
func importRecord(c conv.Conv, clientID string) timeline.Once {
	return c.Owner.Once(conv.Backend, clientID)
}

// imported reads a record, and returns zero if there is none or the message was deleted with its conversation.
func imported(s timeline.Source, c conv.Conv, record timeline.Once) (position, timeline.Digest) {
	made, digest := record.Made(s)
	if p := position(made); made != 0 && cmp.Or(p.parent(), p.seq()) > c.Settings(s).Erased {
		return p, digest
	}
	return 0, 0
}

func findOldID(s timeline.Source, c conv.Conv, id string) position {
	p, _ := imported(s, c, importRecord(c, importfile.ClientID(id)))
	return p
}

// forgetClientID frees that of a message which is leaving the store, or losing its author.
func forgetClientID(tx *timeline.Tx, c conv.Conv, m *message) {
	if importfile.IsClientID(m.ClientID) {
		host := *cmp.Or(m.Parent, &conv.MessageRef{Conv: c})
		record := importRecord(host.Conv, m.ClientID)
		if made, _ := record.Made(tx); position(made) == positionOf(host.Seq, m.Seq) { // or it has been imported anew
			record.Forget(tx)
		}
		if m.From == conv.Backend {
			return
		}
	}
	c.Owner.Once(m.From, m.ClientID).Forget(tx)
}

type pastMessage struct {
	draft
	importedParts
	CreatedAt api.Time `json:"created_at"`
	// Digest sums up the content and the time.
	Digest timeline.Digest `json:"digest"`
}

type messageImport struct {
	Messages []pastMessage `json:"messages"`
	// AtLimit is the answer for each user who can have no further conversation.
	AtLimit map[string]*problem.Error `json:"at_limit,omitempty"`
	importfile.Mode
}

// ImportMessages appends checked messages of one shard, whose users exist. It answers for as many as it took.
func (s *Service) ImportMessages(ctx context.Context, mode importfile.Mode, messages []ImportedMessage) (refusals []*problem.Error, err error) {
	in := &messageImport{Messages: make([]pastMessage, len(messages)), Mode: mode}
	var users []string
	for i, m := range messages {
		body := content{Text: m.Text, Custom: m.Custom, Attachments: m.Attachments}
		if m.From == conv.Backend {
			body.System = &system{Type: fromApp}
		}
		said, err := json.Marshal(&body)
		if err != nil {
			return nil, err
		}
		d := draft{Actor: membership.Actor{Conv: m.conv(), User: m.From}, ClientID: importfile.ClientID(m.ID), Content: said, NamesOthers: body.System != nil}
		in.Messages[i] = pastMessage{d, m.importedParts, m.CreatedAt, timeline.DigestOf(said) + timeline.Digest(m.CreatedAt)}
		if m.To != "" {
			users = append(users, m.From, m.To)
		}
	}
	in.AtLimit, err = s.lists.WhoIsAtLimit(ctx, conv.Direct, conv.Distinct(users))
	if err != nil {
		return nil, err
	}
	if mode.DryRun == nil {
		return s.importMessages.Do(ctx, in)
	}
	return mode.Try(ctx, in.reads(), len(messages), func(i int) error {
		m := &in.Messages[i]
		at, err := m.place(mode.DryRun, in.AtLimit)
		if err == nil && (at.stored == 0 || at.isUnrecorded) {
			m.record(mode.DryRun.Put, cmp.Or(at.stored, positionOf(at.parent, 1<<seqBits-1))) // a seq that no stored message has
		}
		return err
	})
}

func (in *messageImport) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Messages[0].Conv.Owner.Slot(), Lane: timeline.Bulk, Weight: len(in.Messages)}
}

// reads returns most of the rows that the command needs.
func (in *messageImport) reads() (keys []timeline.Key) {
	met := map[string]bool{}
	for i := range in.Messages {
		m, c := &in.Messages[i], in.Messages[i].Conv
		keys = append(keys, importRecord(c, m.ClientID).Keys()...)
		if met[c.Name] {
			continue
		}
		met[c.Name] = true
		keys = append(keys, c.Messages().HeadKey(), c.SettingsKey())
		if c.Kind == conv.Direct {
			keys = append(keys, membership.Key(c, c.A), membership.Key(c, c.B), relation.KeyIn(c.Owner))
		} else {
			keys = append(keys, c.DetailsKey(), membership.RosterKey(c), importedMarksKey(c))
		}
	}
	return keys
}

func (s *Service) runImportMessages(tx *timeline.Tx, in *messageImport) ([]*problem.Error, error) {
	tx.Prefetch(in.reads()...)
	var grown []*readers
	byName, members := map[string]*readers{}, 0
	take := func(m pastMessage) error {
		at, err := m.place(tx, in.AtLimit)
		if at.isUnrecorded {
			m.record(tx.Put, at.stored)
		}
		if err != nil || at.stored != 0 {
			return err
		}
		c := m.Conv
		if at.parent != 0 {
			if c, err = openThread(tx, membership.Actor{Conv: c, User: conv.Backend}, at.parent); err != nil {
				return problem.Invalid.Errorf("the message that thread names has been recalled, or has expired")
			}
		}
		if byName[c.Name] == nil {
			r := readersOf(tx, c)
			byName[c.Name], grown, members = r, append(grown, r), members+len(r.users)
		}
		seq := s.appendPast(tx, m, c, at.replyTo)
		m.record(tx.Put, positionOf(at.parent, seq))
		byName[c.Name].wrote[m.User] = seq
		return nil
	}
	var refusals []*problem.Error
	for _, m := range in.Messages {
		if members >= membersPerImport && byName[m.Conv.Name] == nil || tx.Failed() {
			break
		}
		err := take(m)
		refusals = append(refusals, importfile.Refusal(err))
		if err != nil && !in.SkipFailed {
			break
		}
	}
	for _, r := range grown {
		s.moveMarks(tx, r)
	}
	return refusals, nil
}

// authored is the Digest with the author, whom the name of an importRecord lacks.
func (m *pastMessage) authored() timeline.Digest {
	return m.Digest + timeline.Digest(membership.HashOf(m.User))
}

func (m *pastMessage) record(put func(timeline.Key, []byte), p position) {
	importRecord(m.Conv, m.ClientID).Record(put, uint64(p), m.authored())
}

// placement is where a line's message is, if it was imported before, or else the seqs that it refers to.
type placement struct {
	stored position
	// isUnrecorded says that it is stored and has no importRecord, so that no line can name it yet.
	isUnrecorded    bool
	parent, replyTo uint64
}

// place refuses a message that cannot be imported.
func (m *pastMessage) place(s timeline.Source, atLimit map[string]*problem.Error) (at placement, _ error) {
	c := m.Conv
	head, full := c.Messages().Head(s), cmp.Or(atLimit[c.A], atLimit[c.B])
	recorded, digest := imported(s, c, importRecord(c, m.ClientID))
	stored := recorded
	// Earlier releases kept the record in the author's scope. A message after the head cannot have one.
	if digest != m.authored() && head.Seq > 0 && m.CreatedAt <= api.TimeOf(head.ID.Time()) {
		if earlier, its := imported(s, c, m.once()); earlier != 0 && m.User != conv.Backend {
			stored, digest = earlier, its+m.authored()-m.Digest
		}
	}
	switch {
	case stored != 0 && digest != m.authored():
		return at, importfile.Changed("message")
	case stored != 0:
		return placement{stored: stored, isUnrecorded: recorded == 0}, nil
	case c.IsJoined() && !membership.Exists(s, c):
		return at, problem.NotFound.Errorf(`no %s has this key; a line such as {%q: "KEY", "members": […]} makes one`, c.Kind, c.Kind)
	case head.Seq == 0 && full != nil:
		return at, full
	}
	if m.Thread != "" {
		parent := findOldID(s, c, m.Thread)
		if parent == 0 || parent.parent() != 0 {
			return at, problem.Invalid.Errorf("thread must be the ID of an earlier message in this conversation, which is in no thread itself")
		}
		at.parent = parent.seq()
	}
	if m.ReplyTo != "" {
		quoted := findOldID(s, c, m.ReplyTo)
		if quoted == 0 {
			return at, problem.Invalid.Errorf("reply_to must be the ID of an earlier message in this conversation")
		}
		if quoted.parent() == at.parent { // a seq cannot point into or out of a thread
			at.replyTo = quoted.seq()
		}
	}
	if at.parent != 0 {
		c = conv.Numbered(conv.Thread, c.Messages().Event(s, at.parent).ID)
		if c.Owner.Slot() != m.Conv.Owner.Slot() || at.parent > head.Seq { // the parent is gone, or is a dry run's
			return at, nil
		}
	}
	if m.Pinned && len(pinnedSeqs(s, c)) >= maxPins {
		return at, problem.Invalid.Errorf("a conversation may have at most %d pinned messages", maxPins)
	}
	return at, mayFollow(s, c, m.CreatedAt)
}

// mayFollow refuses a message that is older than the last. It looks past announcements, so that a group can be made
// before its history is imported. One of the same time is refused if the last's author is erased, since it could
// be that very message again.
func mayFollow(s timeline.Source, c conv.Conv, at api.Time) error {
	const mostAnnouncements = 4096
	head := c.Messages().Head(s)
	last := api.TimeOf(head.ID.Time())
	for seq := head.Seq; at <= last && head.Seq-seq < mostAnnouncements; seq-- {
		if seq <= c.Settings(s).Erased {
			return nil
		}
		e := c.Messages().Event(s, seq)
		if e.Seq == 0 || e.Empty {
			break
		}
		if m := parseMessage(s, e.Value); !m.isAnnouncement() {
			if last = m.CreatedAt; at == last && (m.From != conv.Backend || m.ClientID != "") {
				return nil
			}
			break
		}
	}
	if at > last {
		return nil
	}
	return problem.Invalid.Errorf("the message is older than the last in its conversation, which is of %s", last.Time().Format(time.RFC3339Nano))
}

// appendPast stores a message in c, which is its own conversation or a thread of that.
func (s *Service) appendPast(tx *timeline.Tx, m pastMessage, c conv.Conv, replyTo uint64) (seq uint64) {
	m.Conv = c
	retentionSeconds := s.sweeper.Admit(tx, c, m.CreatedAt.Time(), false)
	e := m.stamp(tx, c.Messages().NextAt(tx, m.CreatedAt.Time()), m.CreatedAt, retentionSeconds)
	s.noteFootprint(tx, m.Actor, e.Seq)
	s.accept(tx, c)
	named := mentions{Mentions: membership.WhoMayRead(tx, c, m.Mentions, e.Seq)}
	named.record(tx, c, e.Seq)
	membership.StoreOf(c).NoteWriter(tx, m.Actor, named.heard())
	if len(m.Mentions)+len(m.Reactions) > 0 || replyTo != 0 || m.EditedAt != 0 || m.Pinned {
		whole := parseMessage(tx, e.Value)
		whole.ReplyTo, whole.Mentions, whole.EditedAt = replyTo, m.Mentions, m.EditedAt
		whole.Reactions = s.importReactions(tx, c, e.Seq, m.Reactions)
		if m.Pinned {
			setPinned(tx, c, whole, true)
		}
		e.Value = replaceMessage(tx, c, whole)
	}
	s.addParts(tx, c, e.Value, true)
	s.changed(tx, Imported, c, e.Seq)
	return e.Seq
}

// importReactions stores who has reacted to a new message, and returns the counts.
func (s *Service) importReactions(tx *timeline.Tx, c conv.Conv, seq uint64, byEmoji map[string][]string) map[string]reaction {
	counts, byUser := map[string]reaction{}, map[string][]string{}
	for _, emoji := range slices.Sorted(maps.Keys(byEmoji)) {
		for _, user := range byEmoji[emoji] {
			if !slices.ContainsFunc(byUser[user], func(other string) bool { return sameEmoji(other, emoji) }) {
				spelling, _ := addReaction(counts, emoji) // Check has counted the kinds
				byUser[user] = append(byUser[user], spelling)
			}
		}
	}
	for _, user := range slices.Sorted(maps.Keys(byUser)) {
		who := membership.Actor{Conv: c, User: user}
		tx.Put(reactionsKey(c, seq, user), conv.JoinByNUL(byUser[user]))
		if m, isMember := membership.Find(tx, c, user); isMember {
			deliveryOf(c).personalised(tx, who, m)
		}
		s.noteFootprint(tx, who, seq)
	}
	return counts
}
