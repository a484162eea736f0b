package conversation

import (
	"cmp"
	"maps"
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
)

// A member has read what is imported, with two exceptions. One who had something unread keeps their mark, so that
// it stays unread. And one whom the group's line gives a mark stops at that message. The line comes before the
// messages, so its marks are stored by old ID, and looked up again as the history grows.

// importedMarksKey names the old ID of each user's last read message.
func importedMarksKey(c conv.Conv) timeline.Key { return importedFacts(c).Key("read") }

func importedMarks(s timeline.Source, c conv.Conv) (marks map[string]string) {
	if c.IsJoined() {
		marks, _ = timeline.GetJSON[map[string]string](s, importedMarksKey(c))
	}
	return marks
}

// readers is how far a conversation was read before a command imported into it.
type readers struct {
	conv  conv.Conv
	marks map[string]string
	// users are those whose records a command brings up to date. A channel's others go by Settings.ReadByAll.
	users []string
	// behind has those who had something unread. The backend stands for a channel's others.
	behind map[string]bool
	// wrote has the seq of each author's last message in the command.
	wrote map[string]uint64
}

func readersOf(tx *timeline.Tx, c conv.Conv) *readers {
	r := &readers{conv: c, marks: importedMarks(tx, c), users: membership.Roster(tx, c), behind: map[string]bool{}, wrote: map[string]uint64{}}
	if set := c.Settings(tx); c.Kind == conv.Channel {
		r.users = slices.Sorted(maps.Keys(r.marks))
		r.behind[conv.Backend] = membership.Actor{Conv: c, User: conv.Backend}.Unread(tx, membership.Member{Read: max(set.ReadByAll, set.Erased)}) > 0
	}
	membership.Prefetch(tx, c, r.users)
	last := c.Messages().Head(tx).Seq
	for _, user := range r.users {
		m, isMember := membership.Find(tx, c, user)
		r.behind[user] = isMember && m.Read < last && membership.Actor{Conv: c, User: user}.Unread(tx, m) > 0
	}
	return r
}

// moveMarks follows new messages or new marks, and tells the members' lists.
func (s *Service) moveMarks(tx *timeline.Tx, r *readers) {
	c, head := r.conv, r.conv.Messages().Head(tx)
	if c.Kind == conv.Thread { // which has gained followers
		r.users = membership.Roster(tx, c)
	}
	if c.Kind == conv.Channel && !r.behind[conv.Backend] {
		c.ChangeSettings(tx, func(set *conv.Settings) { set.ReadByAll = head.Seq })
	}
	told := map[conv.News][]string{}
	for _, user := range r.users {
		m, isMember := membership.Find(tx, c, user)
		if !isMember {
			continue
		}
		if mark := r.markOf(tx, user); mark != 0 {
			m.Read = max(m.Read, mark, r.wrote[user])
		} else if !r.behind[user] {
			m.Read = head.Seq
		}
		m.Delivered = head.Seq
		membership.Put(tx, c, user, m)
		n := countsNews(tx, membership.Actor{Conv: c, User: user}, m)
		told[n] = append(told[n], user)
	}
	if c.Kind == conv.Channel { // whose unread count no list keeps
		return
	}
	for _, n := range slices.SortedFunc(maps.Keys(told), func(a, b conv.News) int { return cmp.Compare(told[a][0], told[b][0]) }) {
		s.tell(tx, c, told[n], n, nil)
	}
}

// markOf returns the seq of the message that a line says a user has read to, or zero if that is not imported yet.
func (r *readers) markOf(s timeline.Source, user string) uint64 {
	if id := r.marks[user]; id != "" {
		if p := findOldID(s, r.conv, id); p.parent() == 0 {
			return p.seq()
		}
	}
	return 0
}
