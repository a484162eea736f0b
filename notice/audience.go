package notice

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	// A slice is the users of one command. It is small enough that chat hardly waits behind it.
	sliceUsers = 256
	// A broadcast's slice has owedUsers, few of whom cost a write. If it is pushed all of them may, and it has as
	// many as one commit takes of bulk work.
	owedUsers, pushedUsers = 4096, 2 * sliceUsers
	// stepsPerTurn bounds a job's turn where slots hold few users.
	stepsPerTurn = 64
	// Counting writes nothing, so it takes more users at a time.
	countUsers    = 8192
	countSections = 8
)

// resolve looks up the audience's tags.
func (a audience) resolve(s timeline.Source) (tags audienceTags, err error) {
	var keys []timeline.Key
	for _, name := range slices.Concat(a.Tags, a.ExceptTags) {
		keys = append(keys, tagCatalog().Key(name))
	}
	s.Prefetch(keys...)
	var ids []timeline.ID
	for i, key := range keys {
		entry, ok := findTag(s, key.Row)
		if !ok {
			field := "audience.tags"
			if i >= len(a.Tags) {
				field = "audience.except_tags"
			}
			return tags, problem.At(field, problem.Invalid.Errorf("the audience's tag %s does not exist", api.Quote(key.Row)))
		}
		ids = append(ids, entry.ID)
	}
	return audienceTags{ids[:len(a.Tags)], ids[len(a.Tags):]}, nil
}

// userPosition is a point in the order of all users: by slot, and within a slot by ID.
type userPosition struct {
	Slot  timeline.Slot `json:"slot"`
	After string        `json:"after,omitzero"`
}

// walk goes through an audience in that order, over every stride-th slot. It is a merge-join of sorted
// scans, so it meets each user once, holds a slice of them at a time, and can resume from any position.
type walk struct {
	source          timeline.Source
	all             bool
	teams           []string
	named           map[timeline.Slot][]string // sorted
	include, except []walkedTag
	stride          timeline.Slot
	at              userPosition
}

type walkedTag struct {
	id      timeline.ID
	tallies tallies
}

func newWalk(s timeline.Source, a audience, tags audienceTags, stride timeline.Slot, from userPosition) *walk {
	w := &walk{source: s, all: a.All, named: map[timeline.Slot][]string{}, stride: stride, at: from}
	for _, user := range slices.Compact(slices.Sorted(slices.Values(a.Users))) {
		w.named[account.Slot(user)] = append(w.named[account.Slot(user)], user)
	}
	if !a.All {
		w.teams, w.include = a.Teams, walkedTags(s, tags.Include)
	}
	w.except = walkedTags(s, tags.Except)
	return w
}

func walkedTags(s timeline.Source, ids []timeline.ID) (tags []walkedTag) {
	var keys []timeline.Key
	for _, id := range ids {
		keys = append(keys, tagStateKey(id))
	}
	s.Prefetch(keys...)
	for _, id := range ids {
		tags = append(tags, walkedTag{id, getTagState(s, id).tallies})
	}
	return tags
}

// occupied reports whether the audience may have anyone in a slot, without reading the store.
func (w *walk) occupied(slot timeline.Slot) bool {
	return w.all || len(w.teams) > 0 || len(w.named[slot]) > 0 || slices.ContainsFunc(w.include, func(t walkedTag) bool { return t.tallies.occupied(slot) })
}

// estimate guesses the audience's size without scanning it.
func (w *walk) estimate() (size uint64, exact bool) {
	for _, users := range w.named {
		size += uint64(len(users))
	}
	for _, tag := range w.include {
		size = max(size, tag.tallies.size())
	}
	return size, !w.all && len(w.teams) == 0 && len(w.except) == 0 && min(len(w.named), 1)+len(w.include) == 1
}

// finished moves on to the next slot that is worth reading, and reports whether there is none.
func (w *walk) finished() bool {
	for w.at.Slot < timeline.Slots && !w.occupied(w.at.Slot) {
		w.at = userPosition{Slot: w.at.Slot + w.stride}
	}
	return w.at.Slot >= timeline.Slots
}

// take returns the next users, up to limit. It returns fewer once it has made this many steps.
func (w *walk) take(limit, steps int) (users []string) {
	for ; len(users) < limit && steps > 0 && !w.finished(); steps-- {
		users = append(users, w.step(limit-len(users))...)
	}
	return users
}

// step scans each source once. It can answer for the users up to the horizon, where the first scan to
// fill its limit stopped.
func (w *walk) step(limit int) []string {
	slot, horizon := w.at.Slot, ""
	scan := func(users []string, p timeline.Partition, limit int) []string {
		rows := w.source.Scan(p.Prefix("", limit).After(max(w.at.After, tallyRow)))
		if len(rows) == limit && (horizon == "" || rows[limit-1].Row < horizon) {
			horizon = rows[limit-1].Row
		}
		for _, row := range rows {
			users = append(users, row.Row)
		}
		return users
	}
	scanTags := func(users []string, tags []walkedTag, limit int) []string {
		for _, tag := range tags {
			if tag.tallies.occupied(slot) {
				users = scan(users, tagMembers(tag.id, slot), max(limit/len(tags), 32))
			}
		}
		slices.Sort(users)
		return slices.Compact(users)
	}

	users := slices.Clone(w.named[slot])
	if w.all {
		users = scan(users, account.Directory(slot), limit)
	}
	for _, team := range w.teams {
		users = scan(users, account.TeamMembers(team, slot), max(limit/len(w.teams), 32))
	}
	users = scanTags(users, w.include, limit)
	excepted := scanTags(nil, w.except, max(limit, sliceUsers))
	users = slices.DeleteFunc(users, func(user string) bool {
		_, out := slices.BinarySearch(excepted, user)
		return out || user <= w.at.After || horizon != "" && user > horizon
	})
	if len(users) > limit {
		users, horizon = users[:limit], users[limit-1]
	}
	w.at.After = horizon
	if horizon == "" {
		w.at.Slot += w.stride
	}
	return users
}

// countAudience walks the whole audience, several sections at a time.
func countAudience(ctx context.Context, reader timeline.Reader, a audience) (uint64, error) {
	var total atomic.Uint64
	var sections errgroup.Group
	for first := range timeline.Slot(countSections) {
		sections.Go(func() error {
			_, err := timeline.Read(ctx, reader, func(v *timeline.View) (api.Empty, error) {
				tags, err := a.resolve(v)
				for w := newWalk(v, a, tags, countSections, userPosition{Slot: first}); err == nil && !w.finished(); err = ctx.Err() {
					total.Add(uint64(len(w.step(countUsers))))
				}
				return api.Empty{}, err
			})
			return err
		})
	}
	err := sections.Wait()
	return total.Load(), err
}
