package conversation

import (
	"context"
	"time"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type listRequest struct {
	Archived bool `json:"archived" doc:"List the archived conversations in place of the others."`
	Requests bool `json:"requests" doc:"List the message requests in place of the others."`
	api.Page
}

type conversationList struct {
	api.List[*view]
	TotalUnread uint64 `json:"total_unread" doc:"Muted and snoozed conversations, message requests and threads are left out."`
	Requests    int64  `json:"requests" doc:"How many message requests await the caller."`
}

func (s *Service) listConversations(ctx context.Context, caller api.Caller, r *listRequest) (conversationList, error) {
	switch {
	case r.Archived && r.Requests:
		return conversationList{}, problem.Invalid.Errorf("give archived or requests, not both")
	case r.Requests:
		return s.listFolder(ctx, caller.User, chatlist.RequestFolder, api.CursorsOf[chatlist.Position]("message requests", caller.User), r.Page)
	case r.Archived:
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
		page.TotalUnread, page.Requests = otherBadge+chatlist.BadgeOf(entries), chatlist.Requests(v, user)
		entries = chatlist.SortedAfter(entries, from, at.SortKey())
		passed := page.fill(v, s, user, entries[:min(len(entries), r.Size())])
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
func (page *conversationList) fill(s timeline.Source, chat *Service, user string, entries []chatlist.Item) (passed int) {
	page.List, passed = api.Fill(s, entries, func(e chatlist.Item) (*view, int) {
		v, bytes := chat.listedView(s, membership.Actor{Conv: conv.ParseStored(s, e.Conv), User: user})
		if v != nil && v.isEmptyDirect() && !chat.options.Reach.Meet(s, user, v.Peer) { // to the gate, that chat does not exist
			return nil, 0
		}
		return v, bytes
	})
	page.TotalUnread -= chatlist.BadgeOf(entries[:passed])
	for _, v := range page.Items {
		page.TotalUnread += chatlist.Item{Entry: chatlist.Entry{Unread: v.Unread, Muted: v.Muted || v.SnoozedUntil != 0, Request: v.Request}}.Badge()
	}
	page.Users = profilesIn(s, page.Items)
	return passed
}

// WithoutUnaware implements control.NamesUnaware. Anyone can pin or archive a chat with a user who never hears of it.
func (page conversationList) WithoutUnaware() any {
	profiles := map[string]api.Profile{}
	for _, v := range page.Items {
		for _, user := range v.users {
			if !v.isEmptyDirect() {
				profiles[user] = page.Users[user]
			} else if _, isShown := profiles[user]; !isShown {
				profiles[user] = api.Profile{}
			}
		}
	}
	page.Users = profiles
	return page
}

func (conversationList) Schema() api.Schema { return api.Schema{Name: "ConversationList"} }

// The directory lists every group and channel, for the backend.

var listingKind = timeline.Kind[string]{
	Name: "listings", Author: timeline.Nobody[string], Layout: &timeline.Layout[string]{Encode: codec.Encode[string], Decode: codec.Decode[string]},
}

func directoryOwner() timeline.Owner { return timeline.NewOwner("conversations") }

// newDirectory returns the fan-out that lists each of its targets, which are conversations' names, once.
func newDirectory(db *timeline.DB) *timeline.Fanout {
	timeline.Declare(db, listingKind)
	return timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "conversation.list", Lane: timeline.Feed, Owner: func(string) timeline.Owner { return directoryOwner() },
		Land: func(tx *timeline.Tx, name string, _, _ []byte) { appendListing(tx, directoryOwner(), name) },
	})
}

func (s *Service) addToDirectory(tx *timeline.Tx, c conv.Conv) {
	s.directory.Send(tx, []string{c.Name}, nil, nil)
	if team := c.Team(tx); team != account.Pool {
		s.toTeam.Send(tx, []string{team}, []byte(c.Name), nil)
	}
}

// Rebuild returns the steps that make what chat derives from its rows. It is called before the DB starts.
func (s *Service) Rebuild() timeline.Visitor {
	steps := []timeline.Visitor{s.rebuildDirectory(), s.rebuildMedia(), s.lists.Rebuild()}
	return func(ctx context.Context, rows []timeline.Write) (err error) {
		for i := 0; i < len(steps) && err == nil; i++ {
			err = steps[i](ctx, rows)
		}
		return err
	}
}

// rebuildDirectory returns the step that puts each group in the directory.
func (s *Service) rebuildDirectory() timeline.Visitor {
	isGroup := func(key timeline.Key, _ []byte) bool {
		c, isConv := conv.OwnerOf(key)
		return isConv && c.Kind == conv.Group && key == c.DetailsKey()
	}
	return timeline.Derive(s.options.DB, "conversation.relist", isGroup, func(tx *timeline.Tx, key timeline.Key, _ []byte) {
		s.addToDirectory(tx, conv.ParseStored(tx, key.Partition.Owner().Name()))
	})
}

// rebuildPatience is how long a request waits for a list to be complete.
const rebuildPatience = 20 * time.Second

func (s *Service) awaitRebuilt(ctx context.Context, list string) error {
	complete, err := s.options.DB.AwaitRebuilt(ctx, rebuildPatience)
	if err == nil && !complete {
		err = problem.Unavailable.Errorf("the list of %s is being made, which happens once; ask again shortly", list)
	}
	return err
}

type directoryRequest struct {
	User string `json:"user" is:"user" doc:"List this user's conversations, as they see them, in place of all groups and channels."`
	Team string `json:"team" is:"id" doc:"List only this team's groups and channels. It does not go with user."`
	listRequest
}

func (s *Service) listAll(ctx context.Context, r *directoryRequest) (list api.List[*view], _ error) {
	owner, cursors := directoryOwner(), api.CursorsOf[uint64]("listings")
	if r.Team != "" {
		owner, cursors = teamOwner(r.Team), api.CursorsOf[uint64]("listings", r.Team)
	}
	if r.User != "" && r.Team != "" {
		return list, problem.Invalid.Errorf("team does not go with user")
	}
	if r.User != "" {
		if err := s.options.Accounts.Require(ctx, "user", r.User); err != nil {
			return list, err
		}
		own, err := s.listConversations(ctx, api.Caller{User: r.User}, &r.listRequest)
		for _, v := range own.Items {
			v.Draft = "" // which only the user's own devices see
		}
		return own.List, err
	}
	if err := s.awaitRebuilt(ctx, "groups"); err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[*view], error) {
		list, err := api.Events(v, cursors, r.Page, listingKind.Of(owner), api.NewestFirst,
			func(e timeline.Event[string]) (*view, int) {
				if e.Empty || r.Team != "" && !isOfTeam(v, conv.ParseStored(v, e.Value), r.Team) {
					return nil, 0
				}
				return s.listedView(v, membership.Actor{Conv: conv.ParseStored(v, e.Value), User: conv.Backend})
			})
		list.Users = profilesIn(v, list.Items)
		return list, err
	})
}
