package conversation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// ImportedGroup is a line of an import. It is PUT /groups/{key} or /channels/{key} without announcements, which
// would come before the history, and its members may read all of that.
type ImportedGroup struct {
	Group    string                   `json:"group,omitzero" is:"id"`
	Channel  string                   `json:"channel,omitzero" is:"id"`
	Name     api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar   api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom   api.Optional[api.Custom] `json:"custom,omitzero"`
	Members  []string                 `json:"members,omitempty" is:"user,max=2000"`
	Team     api.Optional[string]     `json:"team,omitzero" is:"id"`
	Owner    string                   `json:"owner,omitzero" is:"user"`
	Admins   []string                 `json:"admins,omitempty" is:"user,max=1999"`
	Settings *settingsEdit            `json:"settings,omitzero"`
	// Read has the old ID of each member's last read message.
	Read map[string]string `json:"read,omitempty" is:"id"`
}

// Users returns the members, with the owner and the admins.
func (g ImportedGroup) Users() []string {
	return conv.Without(conv.Distinct(slices.Concat([]string{g.Owner}, g.Admins, g.Members)), "")
}

func keyedBy(group, channel string) conv.Conv {
	if channel != "" {
		return conv.Keyed(conv.Channel, channel)
	}
	return conv.Keyed(conv.Group, group)
}

func (g ImportedGroup) conv() conv.Conv { return keyedBy(g.Group, g.Channel) }

// Slot returns the conversation's.
func (g ImportedGroup) Slot() timeline.Slot { return g.conv().Owner.Slot() }

type groupImport struct {
	Groups []ImportedGroup `json:"groups"`
	// Terms has an item for each group.
	Terms []keyedTerms `json:"terms"`
	importfile.Mode

	Weight int `json:"weight"`
}

// ImportGroups makes or updates checked groups and channels of one shard, whose users exist. It answers for as many as it took.
func (s *Service) ImportGroups(ctx context.Context, mode importfile.Mode, groups []ImportedGroup) (refusals []*problem.Error, err error) {
	if mode.DryRun != nil {
		return mode.Try(ctx, nil, len(groups), func(i int) error { return s.tryGroup(mode.DryRun, groups[i]) })
	}
	in := &groupImport{Mode: mode}
	for i := 0; i < len(groups) && in.Weight < membersPerImport; i++ {
		in.Groups, in.Weight = groups[:i+1], in.Weight+1+len(groups[i].Users())
	}
	if err := s.awaitErased(ctx, in.Groups); err != nil {
		return nil, err
	}
	in.Terms, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]keyedTerms, error) {
		// A line that names no team has that of an earlier line for its key, which may not be stored yet.
		lines, teams := slices.Clone(in.Groups), map[conv.Conv]api.Optional[string]{}
		for i, g := range lines {
			if !g.Team.Set {
				lines[i].Team = teams[g.conv()]
			}
			teams[g.conv()] = lines[i].Team
		}
		return timeline.Map(v, lines, func(g ImportedGroup) keyedTerms { return s.readKeyedTerms(v, g.conv(), g.Team, g.Users()) }), nil
	})
	if err != nil {
		return nil, err
	}
	return s.importGroups.Do(ctx, in)
}

// awaitErased waits a while for the groups that were just deleted to be erased, as when an import is started over.
func (s *Service) awaitErased(ctx context.Context, groups []ImportedGroup) error {
	const pause, pauses = 50 * time.Millisecond, 600
	for range pauses {
		erasing, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]ImportedGroup, error) {
			return timeline.Filter(v, groups, func(g ImportedGroup) bool { return g.conv().Settings(v).Erasing }), nil
		})
		if groups = erasing; len(groups) == 0 || !clock.Sleep(ctx, pause) {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil // their lines are refused
}

// tryGroup keeps what later lines of a dry run go by: that the group exists, and its team.
func (s *Service) tryGroup(dry *importfile.DryRun, g ImportedGroup) error {
	c, set := g.conv(), g.conv().Settings(dry)
	terms := s.readKeyedTerms(dry, c, g.Team, g.Users())
	if set.Erasing { // which the import would wait for
		set.Erasing = false
		dry.Put(c.SettingsKey(), codec.Encode(set))
	}
	if _, err := g.newcomers(dry, terms); err != nil || membership.Exists(dry, c) {
		return err
	}
	dry.Put(c.SettingsKey(), codec.Encode(conv.Settings{Erased: set.Erased, Team: terms.Team}))
	dry.Put(c.DetailsKey(), []byte("{}"))
	return nil
}

func (in *groupImport) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Groups[0].Slot(), Lane: timeline.Bulk, Weight: in.Weight}
}

func (s *Service) runImportGroups(tx *timeline.Tx, in *groupImport) ([]*problem.Error, error) {
	return in.Each(len(in.Groups), func(i int) error { return s.importGroup(tx, in.Groups[i], in.Terms[i]) }), nil
}

// importedFacts has an empty row for each importfile.Fact that lines have brought to a conversation, until it is deleted.
func importedFacts(c conv.Conv) timeline.Partition { return c.Owner.Part("import") }

func factKey(s timeline.Source, c conv.Conv, field string, value any) timeline.Key {
	return importedFacts(c).Key("fact/" + importfile.Fact(s, field, value))
}

func forgetImports(tx *timeline.Tx, c conv.Conv) {
	if c.IsKeyed() {
		tx.DeleteRange(importedFacts(c), "a", "\xff")
	}
}

// wasImportedWhole reports whether an earlier release imported the very line. Those kept one record of it, and no facts.
func (g ImportedGroup) wasImportedWhole(s timeline.Source) bool {
	c := g.conv()
	record := c.Owner.Lookup("imported/" + strconv.FormatUint(uint64(timeline.DigestOf(timeline.EncodeJSON(s, g))), 16))
	return membership.Exists(s, c) && c.Settings(s).Erased == 0 && s.Get(record) != nil
}

// newcomers returns those whom the line adds, or a refusal. It leaves out whoever an import has added before.
func (g ImportedGroup) newcomers(s timeline.Source, terms keyedTerms) (joining []string, _ error) {
	c, marks := g.conv(), map[string]string{}
	if !g.wasImportedWhole(s) {
		joining = timeline.Filter(s, g.Users(), func(user string) bool {
			_, isMember := membership.Recorded(s, c, user)
			return s.Get(factKey(s, c, "member", user)) == nil && !isMember && !membership.IsBanned(s, c, user, time.Now())
		})
	}
	maps.Copy(marks, importedMarks(s, c))
	if maps.Copy(marks, g.Read); len(marks) > membership.MaxMembers {
		return nil, problem.Invalid.Errorf("read may give marks to at most %d of a conversation's members", membership.MaxMembers)
	}
	return joining, cmp.Or(terms.check(s, c, joining), membership.CheckRoom(c, membership.Size(s, c)+len(joining)))
}

// importGroup writes nothing if it refuses.
func (s *Service) importGroup(tx *timeline.Tx, g ImportedGroup, terms keyedTerms) error {
	c, isRepeat, isFresh := g.conv(), g.wasImportedWhole(tx), !membership.Exists(tx, g.conv())
	joining, err := g.newcomers(tx, terms)
	if err != nil {
		return err
	}
	isNew := func(field string, value any) bool {
		key := factKey(tx, c, field, value)
		if tx.Get(key) != nil {
			return false
		}
		tx.Put(key, nil)
		return !isRepeat
	}
	if isFresh {
		startAfresh(tx, c, terms.Team)
		s.addToDirectory(tx, c)
	}
	if isFresh && c.Kind == conv.Channel {
		tx.Put(conv.ChannelsIn(c.Owner.Slot()).Key(c.Name), nil)
	}
	if g.Settings != nil && isNew("settings", g.Settings) {
		c.ChangeSettings(tx, g.Settings.applyTo)
	}
	d := c.Details(tx)
	if g.Name.Set && isNew("name", g.Name) {
		d.Name = g.Name.Value
	}
	if g.Avatar.Set && isNew("avatar", g.Avatar) {
		d.Avatar = g.Avatar.Value
	}
	if g.Custom.Set && isNew("custom", g.Custom) {
		d.Custom = g.Custom.Value
	}
	s.putDetails(tx, c, d, files.Carrier{Imported: true})
	for _, user := range g.Users() {
		isNew("member", user) // so that none of them is added again
	}
	s.importMembers(tx, c, joining, g.Read)
	for _, user := range g.Admins {
		if m, isMember := membership.Find(tx, c, user); isNew("admin", user) && isMember && m.Role < membership.RoleAdmin {
			membership.PutRole(tx, c, user, membership.RoleAdmin)
		}
	}
	if _, isMember := membership.Find(tx, c, g.Owner); g.Owner != "" && isNew("owner", g.Owner) && isMember {
		for _, user := range membership.JoinableOf(c).Admins(tx, c) { // among whom is any owner so far
			membership.PutRole(tx, c, user, membership.RoleAdmin)
		}
		membership.PutRole(tx, c, g.Owner, membership.RoleOwner)
	}
	return nil
}

// importMembers adds newcomers, who may read all of the history, and gives members their read marks.
func (s *Service) importMembers(tx *timeline.Tx, c conv.Conv, joining []string, read map[string]string) {
	head, erased := c.Messages().Head(tx), c.Settings(tx).Erased
	membership.Add(tx, c, joining, membership.Member{Hidden: erased, Read: head.Seq, Delivered: head.Seq})
	if head.Seq > erased && len(joining) > 0 {
		c.ChangeSettings(tx, func(set *conv.Settings) { set.HistoryWasOpen = true })
	}
	if c.Kind == conv.Channel {
		s.tell(tx, c, joining, conv.News{What: conv.WasImported}, nil)
	}
	r, marks := &readers{conv: c, marks: read}, map[string]string{}
	maps.Copy(marks, importedMarks(tx, c))
	isChanged := false
	for _, user := range slices.Sorted(maps.Keys(read)) {
		m, isMember := membership.Find(tx, c, user)
		if !isMember || marks[user] == read[user] {
			continue
		}
		if mark := r.markOf(tx, user); mark != 0 && slices.Contains(joining, user) {
			m.Read = mark
		}
		m.HasOwnMark, marks[user], isChanged = true, read[user], true
		membership.Put(tx, c, user, m)
	}
	if isChanged {
		timeline.PutJSON(tx, importedMarksKey(c), marks)
	}
	if isChanged || len(joining) > 0 {
		s.moveMarks(tx, readersOf(tx, c))
	}
}
