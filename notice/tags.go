package notice

import (
	"context"
	"maps"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const maxTags = 100_000

// tags keeps each member in the member's own slot, and the names and sizes at the registry.
type tags struct {
	db *timeline.DB

	open    *timeline.Command[string, timeline.ID]
	change  *timeline.Command[memberChange, memberChanged]
	recount *timeline.Command[tagTallies, uint64]
	report  *timeline.Fanout
	drop    *timeline.Command[string, api.Empty]
	purge   *timeline.Job[tagSlots]
	empty   *timeline.Command[tagSlots, api.Empty]
}

type tagTallies struct {
	Tag     timeline.ID `json:"tag"`
	Tallies tallies     `json:"tallies"`
}

type tagSlots struct {
	Tag   timeline.ID     `json:"tag"`
	Slots []timeline.Slot `json:"slots"`
}

func newTags(o Options) *tags {
	t := &tags{db: o.DB}
	t.open = timeline.Define(o.DB, "tag.open", atRegistry, openTag)
	t.change = timeline.Define(o.DB, "tag.change", planChange, t.changeMembers)
	t.recount = timeline.Define(o.DB, "tag.recount", atRegistry, func(tx *timeline.Tx, in *tagTallies) (uint64, error) {
		return t.mergeTallies(tx, in.Tag, in.Tallies), nil
	})
	t.report = fanoutToRegistry(o.DB, "tag.tallies", func(tx *timeline.Tx, payload []byte) {
		tag, changed := codec.DecodeFront[timeline.ID](payload)
		t.mergeTallies(tx, tag, readTallies(changed))
	})
	t.drop = timeline.Define(o.DB, "tag.drop", timeline.Freeing(atRegistry[string]), t.dropTag)
	t.purge = timeline.NewJob(o.DB, "tag.purge", timeline.Bulk, t.purgeSlot)
	t.empty = timeline.Define(o.DB, "tag.empty", func(in *tagSlots) timeline.Plan {
		return timeline.Plan{Slot: in.Slots[0], Lane: timeline.Bulk, Weight: sliceUsers, Frees: true}
	}, func(tx *timeline.Tx, in *tagSlots) (api.Empty, error) {
		tx.DeleteRange(tagMembers(in.Tag, in.Slots[0]), tallyRow, "\xff")
		return api.Empty{}, nil
	})
	return t
}

// fanoutToRegistry defines a fan-out whose only target is the registry. Send on it with tellRegistry.
func fanoutToRegistry(db *timeline.DB, name string, land func(*timeline.Tx, []byte)) *timeline.Fanout {
	return timeline.NewFanout(db, timeline.FanoutSpec{
		Name: name, Lane: timeline.Bulk,
		Owner: func(string) timeline.Owner { return registry() },
		Land:  func(tx *timeline.Tx, _ string, payload, _ []byte) { land(tx, payload) },
	})
}

func tellRegistry(tx *timeline.Tx, fanout *timeline.Fanout, payload []byte) {
	fanout.Send(tx, []string{""}, payload, nil)
}

func findTag(s timeline.Source, name string) (tagEntry, bool) {
	return timeline.GetJSON[tagEntry](s, tagCatalog().Key(name))
}

func tagCount(tx *timeline.Tx) uint64 { return codec.Decode[uint64](tx.Get(tagCountKey())) }

func openTag(tx *timeline.Tx, name *string) (timeline.ID, error) {
	if entry, ok := findTag(tx, *name); ok {
		return entry.ID, nil
	}
	if tagCount(tx) >= maxTags {
		return 0, problem.Invalid.Errorf("there may be at most %d tags", maxTags)
	}
	id := tx.NewID(registry().Slot())
	tx.Put(tagCountKey(), codec.Encode(tagCount(tx)+1))
	tx.Put(tagStateKey(id), tagState{name: *name}.encode())
	timeline.PutJSON(tx, tagCatalog().Key(*name), tagEntry{ID: id})
	return id, nil
}

// mergeTallies returns the tag's size.
func (t *tags) mergeTallies(tx *timeline.Tx, tag timeline.ID, reported tallies) uint64 {
	state := getTagState(tx, tag)
	state.tallies.merge(reported)
	size := state.tallies.size()
	if state.name != "" {
		entry, _ := findTag(tx, state.name)
		entry.ID, entry.Size = tag, size
		timeline.PutJSON(tx, tagCatalog().Key(state.name), entry)
	}
	t.putState(tx, tag, state)
	return size
}

// putState stores a tag's state, or starts to purge a deleted tag that no broadcast is reading.
func (t *tags) putState(tx *timeline.Tx, tag timeline.ID, state tagState) {
	if state.name != "" || state.pins > 0 {
		tx.Put(tagStateKey(tag), state.encode())
		return
	}
	tx.Delete(tagStateKey(tag))
	if len(state.tallies) > 0 {
		t.purge.Start(tx, registry().Slot(), tagSlots{tag, slices.Sorted(maps.Keys(state.tallies))})
	}
}

// pin adds delta to the pins of each tag.
func (t *tags) pin(tx *timeline.Tx, pinned audienceTags, delta int) {
	for _, tag := range slices.Concat(pinned.Include, pinned.Except) {
		state := getTagState(tx, tag)
		state.pins += uint64(delta)
		t.putState(tx, tag, state)
	}
}

type tagRequest struct {
	Tag string `json:"tag" is:"required,id"`
}

func (t *tags) delete(ctx context.Context, r *tagRequest) (api.Empty, error) {
	return t.drop.Do(ctx, &r.Tag)
}

func (t *tags) dropTag(tx *timeline.Tx, name *string) (api.Empty, error) {
	if entry, ok := findTag(tx, *name); ok {
		tx.Delete(tagCatalog().Key(*name))
		tx.Put(tagCountKey(), codec.Encode(tagCount(tx)-1))
		state := getTagState(tx, entry.ID)
		state.name = ""
		t.putState(tx, entry.ID, state)
	}
	return api.Empty{}, nil
}

func (t *tags) purgeSlot(ctx context.Context, job tagSlots) (timeline.Slice, error) {
	_, err := t.empty.Do(ctx, &tagSlots{job.Tag, job.Slots[:1]})
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
		if len(job.Slots) > 1 {
			t.purge.Start(tx, registry().Slot(), tagSlots{job.Tag, job.Slots[1:]})
		}
		return nil
	}}, err
}

type tagItem struct {
	Tag  string `json:"tag"`
	Size uint64 `json:"size"`
}

func (t *tags) list(ctx context.Context, page *api.Page) (api.List[tagItem], error) {
	return timeline.Read(ctx, t.db, func(v *timeline.View) (api.List[tagItem], error) {
		list, err := api.Rows(v, api.CursorsOf[string]("tags"), *page, tagCatalog(), func(row timeline.Row) (tagItem, int) {
			return tagItem{row.Row, timeline.DecodeJSON[tagEntry](v, row.Value).Size}, len(row.Row)
		})
		list.Users = map[string]api.Profile{}
		return list, err
	})
}

type membersRequest struct {
	tagRequest
	User string `json:"user" is:"user" doc:"List only this user, if they are in the tag."`
	api.Page
}

type memberItem struct {
	User string `json:"user" is:"user"`
}

func (t *tags) members(ctx context.Context, r *membersRequest) (api.List[memberItem], error) {
	return timeline.Read(ctx, t.db, func(v *timeline.View) (api.List[memberItem], error) {
		entry, exists := findTag(v, r.Tag)
		after := func(from userPosition) []string {
			if r.User == "" {
				return newWalk(v, audience{}, audienceTags{Include: []timeline.ID{entry.ID}}, 1, from).take(r.Size()+1, timeline.Slots+1)
			}
			if from.After == r.User || v.Get(tagMembers(entry.ID, account.Slot(r.User)).Key(r.User)) == nil {
				return nil
			}
			return []string{r.User}
		}
		position := func(user string) userPosition { return userPosition{account.Slot(user), user} }
		list, err := api.Sorted(v, api.CursorsOf[userPosition]("tag", r.Tag), r.Page, after, position,
			func(user string) (memberItem, int) { return memberItem{user}, account.Size(v, user) })
		if err == nil && !exists {
			err = problem.NotFound.Errorf("tag %s does not exist", api.Quote(r.Tag))
		}
		list.Users = account.ProfilesOf(v, list.Items, func(m memberItem) string { return m.User })
		return list, err
	})
}
