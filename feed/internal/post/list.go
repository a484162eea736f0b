package post

import "github.com/imserver/imserver/timeline"

// A List is a set of posts in the order of their IDs, such as those that have a hashtag. It has an empty row for
// each, named by the ID, so one that arrives late takes its place. They are in a partition for each period, and
// the owner's home has a row for each of those.
type List timeline.Owner

// TeamList lists a team's posts in one slot. It changes in the commit that makes or deletes a post, so the
// deletion of the team misses none.
func TeamList(team string, slot timeline.Slot) List { return List(slot.Owner("teamposts:" + team)) }

// periodShift leaves of an ID the number of its period, which is about 19 hours.
const periodShift = 48

func (l List) period(id timeline.ID) timeline.Key {
	return timeline.Owner(l).Key("period/" + (id >> periodShift).Row())
}

func postsOf(period timeline.Key) timeline.Partition {
	return period.Partition.Owner().Part(period.Row)
}

// Has reports whether a post is listed.
func (l List) Has(s timeline.Source, id timeline.ID) bool {
	return s.Get(l.period(id)) != nil && s.Get(postsOf(l.period(id)).Key(id.Row())) != nil
}

// Add lists a post. It is safe to repeat.
func (l List) Add(tx *timeline.Tx, id timeline.ID) {
	tx.Put(l.period(id), nil)
	tx.Put(postsOf(l.period(id)).Key(id.Row()), nil)
}

// Remove undoes Add. A list's name may be somebody's text, so nothing of it outlasts its last post.
func (l List) Remove(tx *timeline.Tx, id timeline.ID) {
	tx.Delete(postsOf(l.period(id)).Key(id.Row()))
	if len(tx.Scan(postsOf(l.period(id)).Prefix("", 1))) == 0 {
		tx.Delete(l.period(id))
	}
}

// Below returns the newest n posts that are below before, newest first.
func (l List) Below(s timeline.Source, before timeline.ID, n int) (ids []timeline.ID) {
	latest := l.period(before)
	for row := range timeline.All(s, timeline.Range{Partition: latest.Partition, Until: latest.Row + "\x00", Reverse: true, Limit: 32}) {
		for _, post := range s.Scan(timeline.Range{Partition: postsOf(latest.Partition.Key(row.Row)), Until: before.Row(), Reverse: true, Limit: n - len(ids)}) {
			ids = append(ids, timeline.RowID(post.Row))
		}
		if len(ids) == n {
			break
		}
	}
	return ids
}
