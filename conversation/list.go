package conversation

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

type listRequest struct {
	Archived bool `json:"archived" doc:"List the archived conversations in place of the others."`
	api.Page
}

type conversationList struct {
	api.List[*view]
	TotalUnread uint64 `json:"total_unread" doc:"Muted conversations and threads are left out."`
}

// listPosition is what sorts an entry.
type listPosition struct {
	pinned bool
	lastID timeline.ID
	conv   string
}

func (p listPosition) sortKey() string {
	if p.conv == "" {
		return ""
	}
	return listed{entry{Pinned: p.pinned, LastID: p.lastID}, p.conv}.sortKey()
}

func (s *Service) listConversations(ctx context.Context, caller api.Caller, r *listRequest) (conversationList, error) {
	if r.Archived {
		return s.listShelf(ctx, caller.User, archiveShelf, api.CursorsOf[listPosition]("archived", caller.User), r.Page)
	}
	return s.listShelf(ctx, caller.User, mainShelf, api.CursorsOf[listPosition]("conversations", caller.User), r.Page)
}

func (s *Service) listThreads(ctx context.Context, caller api.Caller, r *api.Page) (api.List[*view], error) {
	page, err := s.listShelf(ctx, caller.User, threadShelf, api.CursorsOf[listPosition]("threads", caller.User), *r)
	return page.List, err
}

func (s *Service) listShelf(ctx context.Context, user string, from shelf, cursors api.Cursors[listPosition], r api.Page) (page conversationList, _ error) {
	at, err := cursors.Parse(r.Cursor)
	if err != nil {
		return page, err
	}
	entries, otherBadge, err := s.lists.read(ctx, user, from, at.sortKey(), r.Size()+1)
	if err != nil {
		return page, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (conversationList, error) {
		if from != threadShelf {
			entries = append(entries, channelEntries(v, user)...)
		}
		page.TotalUnread = otherBadge + badgeOf(entries)
		entries = sortedAfter(entries, from, at.sortKey())
		passed := page.fill(v, user, entries[:min(len(entries), r.Size())])
		if passed > 0 {
			last := entries[passed-1]
			at = listPosition{last.Pinned, last.LastID, last.conv}
		}
		page.NextCursor, page.HasMore = cursors.At(at), passed < len(entries)
		return page, nil
	})
}

// indexTries is how often a list is read by its index while entries keep moving, before it is read whole.
const indexTries = 4

// read is someEntries, at a moment when no entry was moving in or out of the index.
func (l *lists) read(ctx context.Context, user string, from shelf, after string, n int) (entries []listed, otherBadge uint64, err error) {
	for tries, steady := 0, false; !steady && err == nil; tries++ {
		steady, err = timeline.Read(ctx, l.db, func(v *timeline.View) (bool, error) {
			sum := getSummary(v, user)
			if sum.needsIndex() {
				l.index.Start(&user, func(api.Empty, error) {}) // or the next read asks again
			}
			if !sum.indexed || tries == indexTries {
				entries, otherBadge = allEntries(v, user), 0
				return true, nil
			}
			entries, otherBadge = someEntries(v, user, from, after, n)
			again := v.GetAll([]timeline.Key{summaryKey(user)})
			return len(again) == 1 && codec.Decode[summary](again[0]).version == sum.version, nil
		})
	}
	return entries, otherBadge, err
}

func badgeOf(entries []listed) (total uint64) {
	for _, e := range entries {
		total += e.badge()
	}
	return total
}

func sortedAfter(entries []listed, from shelf, after string) []listed {
	type keyed struct {
		listed
		key string
	}
	var all []keyed
	for _, e := range entries {
		if key := e.sortKey(); e.shelf() == from && key > after {
			all = append(all, keyed{e, key})
		}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	for i, e := range all {
		entries[i] = e.listed
	}
	return entries[:len(all)]
}

// fill describes entries until the page is full, and returns how many it used. An entry only suggests a
// conversation: the facts say whether it is shown, and correct its part of the total.
func (page *conversationList) fill(s timeline.Source, user string, entries []listed) (passed int) {
	page.List, passed = api.Fill(s, entries, func(e listed) (*view, int) { return actor{storedConv(s, e.conv), user}.listedView(s) })
	page.TotalUnread -= badgeOf(entries[:passed])
	for _, v := range page.Items {
		page.TotalUnread += listed{entry: entry{Unread: v.Unread, Muted: v.Muted}}.badge()
	}
	page.Users = profilesIn(s, page.Items)
	return passed
}
