package notice

import (
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of tags and notices.
func (s *Service) Rules() check.Rules {
	return check.Rules{Reconcile: s.tags.reconcile, Patches: map[string]check.Patch{broadcastKind.Name: listAsLost}}
}

func (t *tags) reconcile(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	if user, isUser := account.UserOf(key.Partition.Owner()); isUser && key == settledKey(user) {
		if codec.Decode[uint64](value) > owedIn(account.Slot(user)).Head(s).Seq {
			return check.Found(account.Owner(user), func(tx *timeline.Tx) { forgive(tx, user) }, "%q would skip their next notices", user)
		}
		return nil
	}
	var tag timeline.ID
	if key.Partition == tagCatalog() {
		entry := timeline.DecodeJSON[tagEntry](s, value)
		return t.checkTag(s, key.Row, entry)
	}
	digits, isTag := strings.CutPrefix(key.Partition.Owner().Name(), "tag:")
	if !isTag || tag.UnmarshalText([]byte(digits)) != nil || key.Row != tallyRow && s.Get(key.Partition.Key(tallyRow)) != nil {
		return nil
	}
	return t.checkSlot(s, tag, key.Partition.Slot())
}

// checkTag checks a tag's size, and those of its slots that have no row left for reconcile to be called with.
func (t *tags) checkTag(s timeline.Source, name string, entry tagEntry) (found []check.Finding) {
	state := getTagState(s, entry.ID)
	for slot := range state.tallies {
		if s.Get(tagMembers(entry.ID, slot).Key(tallyRow)) == nil {
			found = append(found, t.checkSlot(s, entry.ID, slot)...)
		}
	}
	if state.name == name && entry.Size == state.tallies.size() {
		return found
	}
	return append(found, check.Found(registry(), func(tx *timeline.Tx) {
		state := getTagState(tx, entry.ID)
		state.name = name
		t.putState(tx, entry.ID, state)
		t.mergeTallies(tx, entry.ID, nil)
	}, "the size of the tag %q is wrong", name)...)
}

// checkSlot compares a slot's tally, and the registry's copy of it, with its members. A repair may only raise
// a tally, since copies are merged by their maximum.
func (t *tags) checkSlot(s timeline.Source, tag timeline.ID, slot timeline.Slot) []check.Finding {
	members, state := tagMembers(tag, slot), getTagState(s, tag)
	if state.name == "" {
		return nil // it is being purged
	}
	var count uint64
	for range timeline.All(s, members.Prefix("", countUsers).After(tallyRow)) {
		count++
	}
	stored, copied := codec.Decode[tally](s.Get(members.Key(tallyRow))), state.tallies[slot]
	want := tally{Added: max(stored.Added, copied.Added, max(stored.Removed, copied.Removed)+count)}
	want.Removed = want.Added - count
	if stored == want && copied == want {
		return nil
	}
	return check.Found(members.Owner(), func(tx *timeline.Tx) {
		tx.Put(members.Key(tallyRow), codec.Encode(want))
		tellRegistry(tx, t.report, tallies{slot: want}.report(tag))
	}, "the tag %q miscounts its users in slot %d", state.name, slot)
}

// listAsLost lists a failed broadcast in the place of each whose ID is lost. Users keep its notice.
func listAsLost(tx *timeline.Tx, h check.Hole) {
	check.Blank(tx, h)
	for seq := h.First; seq <= h.Last; seq++ {
		if id := broadcastLog().Event(tx, seq).ID; tx.Get(statusKey(id)) == nil {
			timeline.PutJSON(tx, statusKey(id), broadcastStatus{State: failed, Reason: "its entry in this list was lost"})
		}
	}
}
