package conversation

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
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

// ImportedMessage is a line of an import.
type ImportedMessage struct {
	ID    string `json:"message" is:"required,id"`
	From  string `json:"from" is:"required,user"`
	To    string `json:"to" is:"user"`
	Group string `json:"group" is:"id"`
	importfile.Content
}

// Schema says that a line names a peer or a group.
func (ImportedMessage) Schema() api.Schema { return api.Schema{OneOf: []string{"to", "group"}} }

// Users returns those whom the line names.
func (m ImportedMessage) Users() []string {
	if m.To == "" {
		return []string{m.From}
	}
	return []string{m.From, m.To}
}

func (m ImportedMessage) conv() conv.Conv {
	if m.To == "" {
		return conv.Keyed(conv.Group, m.Group)
	}
	return conv.Between(m.From, m.To)
}

// Slot returns that of the message's conversation.
func (m ImportedMessage) Slot() timeline.Slot { return m.conv().Owner.Slot() }

type pastMessage struct {
	draft
	CreatedAt api.Time        `json:"created_at"`
	Digest    timeline.Digest `json:"digest"`
}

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
		d := draft{Actor: membership.Actor{Conv: m.conv(), User: m.From}, ClientID: importfile.ClientID(m.ID), Content: said}
		in.Messages[i] = pastMessage{d, m.CreatedAt, timeline.DigestOf(said) + timeline.Digest(m.CreatedAt)}
		if m.To != "" {
			users = append(users, m.From, m.To)
		}
	}
	in.AtLimit, err = s.lists.WhoIsAtLimit(ctx, conv.Direct, conv.Distinct(users))
	if err != nil {
		return nil, err
	}
	return s.importMessages.Do(ctx, in)
}

func (in *messageImport) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Messages[0].Conv.Owner.Slot(), Lane: timeline.Bulk, Weight: len(in.Messages)}
}

// reads returns most of the rows that the command needs.
func (in *messageImport) reads() (keys []timeline.Key) {
	met := map[string]bool{}
	for i := range in.Messages {
		m, c := &in.Messages[i], in.Messages[i].Conv
		keys = append(keys, m.once().Keys()...)
		if met[c.Name] {
			continue
		}
		met[c.Name] = true
		keys = append(keys, c.Messages().HeadKey(), c.SettingsKey())
		if c.Kind == conv.Direct {
			keys = append(keys, membership.Key(c, c.A), membership.Key(c, c.B), relation.KeyIn(c.Owner))
		} else {
			keys = append(keys, c.DetailsKey(), membership.RosterKey(c))
		}
	}
	return keys
}

func (s *Service) runImportMessages(tx *timeline.Tx, in *messageImport) (refusals []*problem.Error, _ error) {
	tx.Prefetch(in.reads()...)
	var grown []conv.Conv
	latest, members := map[string]api.Time{}, 0
	for i := 0; i < len(in.Messages) && members < membersPerImport && !tx.Failed(); i++ {
		m, c := &in.Messages[i], in.Messages[i].Conv
		_, _, err := m.once().Do(tx, m.Digest, func() (uint64, error) {
			previous, hasGrown := latest[c.Name]
			if !hasGrown || m.CreatedAt < previous {
				if err := m.check(tx, in.AtLimit); err != nil {
					return 0, err
				}
			}
			if !hasGrown {
				grown, members = append(grown, c), members+len(membership.Roster(tx, c))
			}
			latest[c.Name] = m.CreatedAt
			return s.appendPast(tx, m), nil
		})
		refusals = append(refusals, importfile.Refusal("message", err))
	}
	for _, c := range grown {
		s.markAllRead(tx, c)
	}
	return refusals, nil
}

func (m *pastMessage) check(s timeline.Source, atLimit map[string]*problem.Error) error {
	c := m.Conv
	head := c.Messages().Head(s)
	full := cmp.Or(atLimit[c.A], atLimit[c.B])
	switch {
	case c.Kind == conv.Group && !membership.Exists(s, c):
		return problem.NotFound.Errorf(`no group has this key; a line such as {"group": "KEY", "members": […]} makes one`)
	case head.Seq == 0 && full != nil:
		return full
	case head.Seq > 0 && !mayFollow(s, c, head, m.CreatedAt):
		return problem.Invalid.Errorf("the message is older than the last in its conversation, which is of %s", head.ID.Time().UTC().Format(time.RFC3339Nano))
	}
	return nil
}

// mayFollow reports whether a message of some time may come after the last. One of the same time may not if
// the last is erased, since it could be that very message again.
func mayFollow(s timeline.Source, c conv.Conv, head timeline.Head, at api.Time) bool {
	const furthestSpill = time.Minute // of an ID past its message's time
	earlier := head.ID.Time().Sub(at.Time())
	if earlier < 0 || earlier > furthestSpill {
		return earlier < 0
	}
	last := c.Messages().Event(s, head.Seq).Value
	return last.From != conv.Backend && head.Seq > c.Settings(s).Erased && at >= parseMessage(s, last).CreatedAt
}

func (s *Service) appendPast(tx *timeline.Tx, m *pastMessage) (seq uint64) {
	c := m.Conv
	retentionSeconds := s.sweeper.Admit(tx, c, m.CreatedAt.Time(), false)
	e := m.stamp(tx, c.Messages().NextAt(tx, m.CreatedAt.Time()), m.CreatedAt, retentionSeconds)
	s.noteFootprint(tx, m.Actor, e.Seq)
	s.accept(tx, c)
	membership.StoreOf(c).NoteWriter(tx, m.Actor, nil)
	s.addParts(tx, c, e.Value, true)
	s.changed(tx, Imported, c, e.Seq, "")
	return e.Seq
}

func (s *Service) markAllRead(tx *timeline.Tx, c conv.Conv) {
	head, users := c.Messages().Head(tx), membership.Roster(tx, c)
	membership.Prefetch(tx, c, users)
	for _, user := range users {
		m, _ := membership.Find(tx, c, user)
		m.Read, m.Delivered = head.Seq, head.Seq
		membership.Put(tx, c, user, m)
	}
	s.tell(tx, c, users, conv.News{What: conv.WasImported, Seq: head.Seq, ID: head.ID}, nil)
}

// ImportedGroup is a line of an import. It is PUT /groups/{key} without announcements, which would come
// before the group's history, and its members may read all of that.
type ImportedGroup struct {
	Key     string                   `json:"group" is:"required,id"`
	Name    api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar  api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom  api.Optional[api.Custom] `json:"custom,omitzero"`
	Members []string                 `json:"members,omitempty" is:"user,max=2000"`
	Team    api.Optional[string]     `json:"team,omitzero" is:"id"`
}

// Users returns those whom the line names.
func (g ImportedGroup) Users() []string { return g.Members }

// Slot returns the group's.
func (g ImportedGroup) Slot() timeline.Slot { return conv.Keyed(conv.Group, g.Key).Owner.Slot() }

type groupImport struct {
	Groups []ImportedGroup `json:"groups"`
	// Terms has an item for each group.
	Terms []keyedTerms `json:"terms"`

	Weight int `json:"weight"`
}

// ImportGroups makes or updates checked groups of one shard, whose users exist. It answers for as many as it took.
func (s *Service) ImportGroups(ctx context.Context, groups []ImportedGroup) (refusals []*problem.Error, err error) {
	in := &groupImport{}
	var users []string
	for i := 0; i < len(groups) && len(users) < membersPerImport; i++ {
		in.Groups, users = groups[:i+1], append(users, groups[i].Members...)
	}
	in.Weight = len(in.Groups) + len(users)
	in.Terms, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]keyedTerms, error) {
		// A line that names no team has that of an earlier line for its key, which may not be stored yet.
		lines, teams := slices.Clone(in.Groups), map[string]api.Optional[string]{}
		for i, g := range lines {
			if !g.Team.Set {
				lines[i].Team = teams[g.Key]
			}
			teams[g.Key] = lines[i].Team
		}
		return timeline.Map(v, lines, func(g ImportedGroup) keyedTerms {
			return s.readKeyedTerms(v, conv.Keyed(conv.Group, g.Key), g.Team, g.Members)
		}), nil
	})
	if err != nil {
		return nil, err
	}
	return s.importGroups.Do(ctx, in)
}

func (in *groupImport) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Groups[0].Slot(), Lane: timeline.Bulk, Weight: in.Weight}
}

func (s *Service) runImportGroups(tx *timeline.Tx, in *groupImport) ([]*problem.Error, error) {
	refusals := make([]*problem.Error, len(in.Groups))
	for i, g := range in.Groups {
		c := conv.Keyed(conv.Group, g.Key)
		// Without this record, a repeat would bring back members who have since left.
		done := c.Owner.Lookup("imported/" + strconv.FormatUint(uint64(timeline.DigestOf(timeline.EncodeJSON(tx, g))), 16))
		if tx.Get(done) != nil {
			continue
		}
		if err := s.importGroup(tx, c, g, in.Terms[i]); err != nil {
			refusals[i] = problem.From(err)
		} else {
			tx.Put(done, nil)
		}
	}
	return refusals, nil
}

// importGroup writes nothing if it refuses.
func (s *Service) importGroup(tx *timeline.Tx, c conv.Conv, g ImportedGroup, terms keyedTerms) error {
	joining := membership.Newcomers(tx, c, conv.Distinct(g.Members))
	if err := terms.check(tx, c, joining); err != nil {
		return err
	}
	if err := membership.CheckRoom(c, membership.Size(tx, c)+len(joining)); err != nil {
		return err
	}
	if !membership.Exists(tx, c) {
		startAfresh(tx, c, terms.Team)
		s.addToDirectory(tx, c)
	}
	d := c.Details(tx)
	g.Name.Apply(&d.Name)
	g.Avatar.Apply(&d.Avatar)
	g.Custom.Apply(&d.Custom)
	s.putDetails(tx, c, d, files.Carrier{Imported: true})

	head, erased := c.Messages().Head(tx), c.Settings(tx).Erased
	membership.Add(tx, c, joining, membership.Member{Hidden: erased, Read: head.Seq, Delivered: head.Seq})
	n := conv.News{What: conv.WasImported}
	if head.Seq > erased && len(joining) > 0 {
		n.Seq, n.ID = head.Seq, head.ID
		c.ChangeSettings(tx, func(set *conv.Settings) { set.HistoryWasOpen = true })
	}
	s.tell(tx, c, joining, n, nil)
	return nil
}
