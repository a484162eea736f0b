package channel

import (
	"maps"
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// A user's removal from a team is acknowledged before the team's channels know of it, so no change names the user.
// Reading each subscriber's account for each change would cost too much. Instead each shard keeps a mark for each
// team, which changes with any removal there. A node reads the marks after it hears of a change, and a subscriber
// may have the shared frame only if theirs is as it was when their membership was read.

// removals names the removals from one team among the users of one shard. It is zero for a channel with no team.
type removals struct {
	shard int
	team  string
}

func (r removals) key() timeline.Key { return timeline.Slot(r.shard).Owner("removals").Key(r.team) }

// mark also covers the users who were in every team.
func (r removals) mark(s timeline.Source) string {
	if r.team == account.Pool {
		return ""
	}
	keys := []timeline.Key{r.key(), removals{r.shard, account.EveryTeam}.key()}
	s.Prefetch(keys...)
	return string(s.Get(keys[0])) + string(s.Get(keys[1]))
}

// NoteRemoval runs in the commit that takes a user from a team. Join has the mark applied after the account, so that
// whoever reads the new mark then reads the new account.
func NoteRemoval(tx *timeline.Tx, team string) {
	slot, key := timeline.Slot(tx.Shard()), removals{tx.Shard(), team}.key()
	timeline.Join(tx, slot, func() { tx.Put(key, codec.Encode(tx.NewID(slot))) })
}

func (sub *subscriber) removals(team string) removals {
	if team == account.Pool {
		return removals{}
	}
	return removals{sub.slot.Shard(sub.channel.followers.channels.db.Shards()), team}
}

// readMarks returns the marks that the subscribers depend on. After a failure it has none, and they read the store.
func (ch *liveChannel) readMarks() map[removals]string {
	if !ch.hasTeam.Load() {
		return nil
	}
	marks := map[removals]string{}
	ch.each(func(sub *subscriber) { marks[sub.removals(sub.team)] = "" })
	wanted := slices.Collect(maps.Keys(marks))
	marks, _ = timeline.Read(ch.followers.life, ch.followers.channels.db, func(v *timeline.View) (map[removals]string, error) {
		for i, mark := range timeline.Map(v, wanted, func(r removals) string { return r.mark(v) }) {
			marks[wanted[i]] = mark
		}
		return marks, nil
	})
	return marks
}

// isStillInTeam needs the channel's mu.
func (sub *subscriber) isStillInTeam(marks map[removals]string) bool {
	if sub.team == account.Pool {
		return true
	}
	mark, isKnown := marks[sub.removals(sub.team)]
	return isKnown && mark == sub.mark
}
