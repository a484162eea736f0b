package hashtag

import (
	"github.com/imserver/imserver/timeline"
)

// A hashtag has an empty row for each of its posts, named by the ID, so one that arrives late or by an edit
// takes its place. They are in a partition for each period, and the hashtag's home has a row for each of those.

// periodShift leaves of an ID the number of its period, which is about 19 hours.
const periodShift = 48

// Owner owns the rows of a folded hashtag.
func Owner(hashtag string) timeline.Owner { return timeline.NewOwner("hashtag:" + hashtag) }

func period(hashtag string, id timeline.ID) timeline.Key {
	return Owner(hashtag).Key("period/" + (id >> periodShift).Row())
}

func posts(period timeline.Key) timeline.Partition { return period.Partition.Owner().Part(period.Row) }

// Add lists a post under a hashtag. It is safe to repeat.
func Add(tx *timeline.Tx, hashtag string, id timeline.ID) {
	tx.Put(period(hashtag, id), nil)
	tx.Put(posts(period(hashtag, id)).Key(id.Row()), nil)
}

// Remove undoes Add. A hashtag is somebody's text, so nothing of it outlasts its last post.
func Remove(tx *timeline.Tx, hashtag string, id timeline.ID) {
	tx.Delete(posts(period(hashtag, id)).Key(id.Row()))
	if len(tx.Scan(posts(period(hashtag, id)).Prefix("", 1))) == 0 {
		tx.Delete(period(hashtag, id))
	}
}

// Below returns the newest n of a hashtag's posts that are below before, newest first.
func Below(s timeline.Source, hashtag string, before timeline.ID, n int) (ids []timeline.ID) {
	latest := period(hashtag, before)
	for row := range timeline.All(s, timeline.Range{Partition: latest.Partition, Until: latest.Row + "\x00", Reverse: true, Limit: 32}) {
		for _, post := range s.Scan(timeline.Range{Partition: posts(latest.Partition.Key(row.Row)), Until: before.Row(), Reverse: true, Limit: n - len(ids)}) {
			ids = append(ids, timeline.RowID(post.Row))
		}
		if len(ids) == n {
			break
		}
	}
	return ids
}
