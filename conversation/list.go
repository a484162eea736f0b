package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

type listRequest struct {
	Archived bool `json:"archived" doc:"List the archived conversations in place of the others."`
	api.Page
}

type conversationList struct {
	api.List[*view]
	TotalUnread uint64 `json:"total_unread" doc:"Muted conversations and threads are left out."`
}

func (s *Service) listConversations(ctx context.Context, caller api.Caller, r *listRequest) (conversationList, error) {
	if r.Archived {
		return s.listFolder(ctx, caller.User, chatlist.ArchiveFolder, api.CursorsOf[chatlist.Position]("archived", caller.User), r.Page)
	}
	return s.listFolder(ctx, caller.User, chatlist.MainFolder, api.CursorsOf[chatlist.Position]("conversations", caller.User), r.Page)
}

func (s *Service) listThreads(ctx context.Context, caller api.Caller, r *api.Page) (api.List[*view], error) {
	page, err := s.listFolder(ctx, caller.User, chatlist.ThreadFolder, api.CursorsOf[chatlist.Position]("threads", caller.User), *r)
	return page.List, err
}

func (s *Service) listFolder(ctx context.Context, user string, from chatlist.Folder, cursors api.Cursors[chatlist.Position], r api.Page) (page conversationList, _ error) {
	at, err := cursors.Parse(r.Cursor)
	if err != nil {
		return page, err
	}
	entries, otherBadge, err := s.lists.Read(ctx, user, from, at.SortKey(), r.Size()+1)
	if err != nil {
		return page, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (conversationList, error) {
		if from != chatlist.ThreadFolder {
			entries = append(entries, chatlist.ChannelEntries(v, user)...)
		}
		page.TotalUnread = otherBadge + chatlist.BadgeOf(entries)
		entries = chatlist.SortedAfter(entries, from, at.SortKey())
		passed := page.fill(v, user, entries[:min(len(entries), r.Size())])
		if passed > 0 {
			last := entries[passed-1]
			at = chatlist.Position{Pinned: last.Pinned, LastID: last.LastID, Conv: last.Conv}
		}
		page.NextCursor, page.HasMore = cursors.At(at), passed < len(entries)
		return page, nil
	})
}

// fill describes entries until the page is full, and returns how many it used. An entry only suggests a
// conversation: its own records say whether it is shown, and correct its part of the total.
func (page *conversationList) fill(s timeline.Source, user string, entries []chatlist.Item) (passed int) {
	page.List, passed = api.Fill(s, entries, func(e chatlist.Item) (*view, int) {
		return listedView(s, membership.Actor{Conv: conv.ParseStored(s, e.Conv), User: user})
	})
	page.TotalUnread -= chatlist.BadgeOf(entries[:passed])
	for _, v := range page.Items {
		page.TotalUnread += chatlist.Item{Entry: chatlist.Entry{Unread: v.Unread, Muted: v.Muted}}.Badge()
	}
	page.Users = profilesIn(s, page.Items)
	return passed
}
func (conversationList) Schema() api.Schema { return api.Schema{Name: "ConversationList"} }
