package notice

import (
	"maps"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// All that the package stores. The registry is one owner, so that a broadcast and its tags change together.
//
//	owner                  partition        rows
//	registry                   home             "tags": how many there are
//	                                        timeline "broadcasts": an empty event with each one's ID
//	                       tags             <name>: tagEntry
//	                       tag/<id>         "state": tagState, derived from the tallies below
//	                       broadcast/<id>   "content", "audience", "progress"
//	<slot> tag:<id>        home             <user>: empty, for each member in the slot; "\x00": their tally
//	<slot> broadcast:<id>  home             timeline "receipts": the users of each slice of the section that
//	                                        starts at the slot, until it is recalled; "stopped"
//	user                   home             timeline "notice": a broadcast's ID; "notices-read": readMarks;
//	                                        "notices-settled": their place in their slot's log
//	<slot> owed-notices    home             timeline "owed": the slot's log, of owedNotice

func registry() timeline.Owner { return timeline.NewOwner("notices") }

func atRegistry[In any](*In) timeline.Plan { return timeline.Plan{Slot: registry().Slot()} }

func tagCountKey() timeline.Key { return registry().Key("tags") }

func tagCatalog() timeline.Partition { return registry().Part("tags") }

// tagEntry gives a name to a tag. A name that is deleted and used again gets a new ID.
type tagEntry struct {
	ID      timeline.ID            `json:"id"`
	Size    uint64                 `json:"size"`
	Unknown timeline.UnknownFields `json:",embed"`
}

func tagMembers(tag timeline.ID, slot timeline.Slot) timeline.Partition {
	return slot.Owner("tag:" + tag.String()).Home()
}

// tallyRow sorts before every user ID, since those hold no control characters.
const tallyRow = "\x00"

// tally counts the changes to one slot of a tag. Both numbers only rise, so copies merge in any order.
type tally struct {
	Added   uint64 `json:"added"`
	Removed uint64 `json:"removed"`
}

type tallies map[timeline.Slot]tally

// report returns the payload that takes a tag's tallies to the registry.
func (all tallies) report(tag timeline.ID) []byte { return all.append(codec.Encode(tag)) }

func readTallies(r codec.Reader) tallies {
	all := make(tallies, min(len(r)/4, timeline.Slots))
	for len(r) > 0 {
		slot := timeline.Slot(r.Uint())
		all[slot], r = codec.DecodeFront[tally](r)
	}
	return all
}

func (all tallies) append(w codec.Writer) codec.Writer {
	for slot := range timeline.Slot(timeline.Slots) {
		if t, ok := all[slot]; ok {
			w = append(w.Uint(uint64(slot)), codec.Encode(t)...)
		}
	}
	return w
}

func (all tallies) merge(others tallies) {
	for slot, t := range others {
		all[slot] = tally{max(all[slot].Added, t.Added), max(all[slot].Removed, t.Removed)}
	}
}

func (all tallies) occupied(slot timeline.Slot) bool { return all[slot].Added > all[slot].Removed }

func (all tallies) size() (size uint64) {
	for _, t := range all {
		size += t.Added - t.Removed
	}
	return size
}

// tagState is the registry's copy of a tag's tallies, which gives its size and the slots worth scanning.
type tagState struct {
	name    string // empty once the tag is deleted
	pins    uint64 // running broadcasts, which keep a deleted tag's members
	tallies tallies
}

func tagStateKey(tag timeline.ID) timeline.Key {
	return registry().Part("tag/" + tag.String()).Key("state")
}

func getTagState(s timeline.Source, tag timeline.ID) tagState {
	r := codec.Reader(s.Get(tagStateKey(tag)))
	name, pins := r.Text(), r.Uint()
	return tagState{name, pins, readTallies(r)}
}

func (t tagState) encode() []byte {
	return t.tallies.append(codec.New(16 + len(t.name) + 6*len(t.tallies)).Text(t.name).Uint(t.pins))
}

// These kinds have no author to erase: they hold only IDs, and a broadcast's content is the admin's.
var (
	broadcastKind = timeline.Kind[struct{}]{Name: "broadcasts", Author: timeline.Nobody[struct{}], Layout: &timeline.Layout[struct{}]{}}
	receiptKind   = timeline.Kind[[]string]{
		Name: "receipts", Author: timeline.Nobody[[]string], Layout: &timeline.Layout[[]string]{Encode: encodeUsers, Decode: decodeUsers},
	}
	owedKind = timeline.Kind[owedNotice]{
		Name: "owed", Author: timeline.Nobody[owedNotice], Layout: &timeline.Layout[owedNotice]{Encode: codec.Encode[owedNotice], Decode: codec.Decode[owedNotice]},
	}
	noticeKind = timeline.Kind[timeline.ID]{
		Name: "notice", Author: timeline.Nobody[timeline.ID], Layout: &timeline.Layout[timeline.ID]{Encode: codec.Encode[timeline.ID], Decode: codec.Decode[timeline.ID]},
	}
)

func broadcastLog() timeline.Timeline[struct{}] { return broadcastKind.Of(registry()) }

func broadcastKey(id timeline.ID, row string) timeline.Key {
	return registry().Part("broadcast/" + id.String()).Key(row)
}

func contentKey(id timeline.ID) timeline.Key  { return broadcastKey(id, "content") }
func audienceKey(id timeline.ID) timeline.Key { return broadcastKey(id, "audience") }
func statusKey(id timeline.ID) timeline.Key   { return broadcastKey(id, "progress") }

// content is what a broadcast says. It never changes.
type content struct {
	ClientID string     `json:"client_id,omitzero"`
	Title    string     `json:"title,omitzero"`
	Text     string     `json:"text,omitzero"`
	Custom   api.Custom `json:"custom,omitzero"`
	SendAt   api.Time   `json:"send_at,omitzero"`
	// Push is left out when false, so a draft's digest is what it was before there was such a field.
	Push bool `json:"push,omitzero"`
}

// audience is whom a broadcast is for, as the admin wrote it.
type audience struct {
	Tags       []string `json:"tags,omitempty" is:"id,max=100"`
	Teams      []string `json:"teams,omitempty" is:"id,max=100"`
	Users      []string `json:"users,omitempty" is:"user,max=50000"`
	All        bool     `json:"all,omitzero"`
	ExceptTags []string `json:"except_tags,omitempty" is:"id,max=100"`
}

// audienceTags are the tags that an audience's names stood for at one moment.
type audienceTags struct {
	Include []timeline.ID `json:"include,omitempty"`
	Except  []timeline.ID `json:"except,omitempty"`
}

type state string

const (
	scheduled state = "scheduled"
	running   state = "running"
	done      state = "done"
	withdrawn state = "withdrawn"
	failed    state = "failed"
)

// broadcastStatus is the part of a broadcast that changes, and all that is needed to know whether it may be seen.
type broadcastStatus struct {
	State     state    `json:"state"`
	Reason    string   `json:"reason,omitzero"`
	ExpiresAt api.Time `json:"expires_at,omitzero"`
	Total     uint64   `json:"total,omitzero"`
	Delivered uint64   `json:"delivered,omitzero"`

	// Pinned holds the tags while any section is unfinished.
	Pinned audienceTags `json:"pinned,omitzero"`
	// Sections holds the first slot of each section, until they are recalled.
	Sections   []timeline.Slot        `json:"stripes,omitempty"`
	Unfinished int                    `json:"unfinished,omitzero"`
	Unknown    timeline.UnknownFields `json:",embed"`
}

func getStatus(s timeline.Source, id timeline.ID) (broadcastStatus, bool) {
	return timeline.GetJSON[broadcastStatus](s, statusKey(id))
}

func (p broadcastStatus) expired(now api.Time) bool { return p.ExpiresAt != 0 && p.ExpiresAt <= now }

func (p broadcastStatus) visible(now api.Time) bool {
	return (p.State == running || p.State == done) && !p.expired(now)
}

func sectionOwner(id timeline.ID, first timeline.Slot) timeline.Owner {
	return first.Owner("broadcast:" + id.String())
}

func receipts(id timeline.ID, first timeline.Slot) timeline.Timeline[[]string] {
	return receiptKind.Of(sectionOwner(id, first))
}

func stoppedKey(id timeline.ID, first timeline.Slot) timeline.Key {
	return sectionOwner(id, first).Key("stopped")
}

func encodeUsers(users []string) []byte {
	w := codec.New(16 * len(users))
	for _, user := range users {
		w = w.Text(user)
	}
	return w
}

func decodeUsers(body []byte) (users []string) {
	for r := codec.Reader(body); len(r) > 0; {
		users = append(users, r.Text())
	}
	return users
}

func noticesOf(user string) timeline.Timeline[timeline.ID] { return noticeKind.Of(account.Owner(user)) }

func owedIn(slot timeline.Slot) timeline.Timeline[owedNotice] {
	return owedKind.Of(slot.Owner("owed-notices"))
}

func settledKey(user string) timeline.Key { return account.Owner(user).Key("notices-settled") }

// readMarks says which of a user's notices are read, by seq: all up to through, and some beyond.
type readMarks struct {
	through uint64
	beyond  map[uint64]bool
}

func readMarksKey(user string) timeline.Key { return account.Owner(user).Key("notices-read") }

func getReadMarks(s timeline.Source, user string) readMarks {
	r := codec.Reader(s.Get(readMarksKey(user)))
	m := readMarks{r.Uint(), map[uint64]bool{}}
	for len(r) > 0 {
		m.beyond[m.through+r.Uint()] = true
	}
	return m
}

func (m readMarks) has(seq uint64) bool { return seq <= m.through || m.beyond[seq] }

func (m readMarks) encode() []byte {
	for m.beyond[m.through+1] {
		m.through++
	}
	w := codec.New(8).Uint(m.through)
	for _, seq := range slices.Sorted(maps.Keys(m.beyond)) {
		if seq > m.through {
			w = w.Uint(seq - m.through)
		}
	}
	return w
}
