package conversation

import (
	"cmp"
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

type memberItem struct {
	User       string   `json:"user" is:"user"`
	Role       string   `json:"role" is:"enum=owner|admin|member|pending"`
	ReadSeq    uint64   `json:"read_seq" doc:"In a channel, 0."`
	MutedUntil api.Time `json:"muted_until,omitzero"`
}

func (c conv) item(user string, m member) memberItem {
	item := memberItem{user, m.Role.String(), m.Read, m.mutedUntil()}
	if c.kind == channel {
		item.ReadSeq = 0
	}
	return item
}

type memberListRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
	Role string `json:"role" is:"enum=owner|admin|member|pending" doc:"Only those of this role. The pending, who have asked to join, are for admins to see."`
	api.Page
}

func (s *Service) listMembers(ctx context.Context, caller api.Caller, r *memberListRequest) (page api.List[memberItem], _ error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err == nil && r.Role != "" && r.Role != pending {
		_, err = parseRole(&r.Role)
	}
	if err != nil {
		return page, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[memberItem], error) {
		list, err := who.members(v, r)
		list.Users = account.ProfilesOf(v, list.Items, func(m memberItem) string { return m.User })
		return list, err
	})
}

// members lists a channel's in the order that they came, and others in order of user ID. Both stay put
// while members come and go.
func (a actor) members(s timeline.Source, r *memberListRequest) (list api.List[memberItem], _ error) {
	c := a.Conv
	if r.Role == pending {
		if _, err := a.admin(s, "see who has asked to join"); err != nil {
			return list, err
		}
		return api.Rows(s, api.CursorsOf[string]("requests", c.name, a.User), r.Page, c.requests(), func(row timeline.Row) (memberItem, int) {
			return memberItem{User: row.Row, Role: pending}, account.Size(s, row.Row)
		})
	}
	if _, err := a.member(s); err != nil {
		return list, err
	}
	item := func(user string) (memberItem, int) {
		m, found := c.findMember(s, user)
		if !found || cmp.Or(r.Role, m.Role.String()) != m.Role.String() {
			return memberItem{}, 0
		}
		return c.item(user, m), 48 + account.Size(s, user)
	}
	if c.kind == channel && cmp.Or(r.Role, "member") == "member" {
		return api.Events(s, api.CursorsOf[uint64]("seats", c.name, a.User), r.Page, c.seats(), api.OldestFirst,
			func(e timeline.Event[string]) (memberItem, int) { return item(e.Value) })
	}

	cursors := api.CursorsOf[string]("members", c.name, a.User)
	last, err := cursors.Parse(r.Cursor)
	users := c.roster(s)
	if r.Role == "admin" || r.Role == "owner" {
		users = c.joinable().admins(s, c)
	}
	users = slices.DeleteFunc(users, func(user string) bool { return user <= last })
	slices.Sort(users)
	list, passed := api.Fill(s, users[:min(len(users), r.Size())], item)
	if passed > 0 {
		last = users[passed-1]
	}
	list.NextCursor, list.HasMore = cursors.At(last), passed < len(users)
	return list, err
}
