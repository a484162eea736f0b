package membership

import (
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

type Item struct {
	User       string   `json:"user" is:"user"`
	Role       string   `json:"role" is:"enum=owner|admin|member|pending"`
	ReadSeq    uint64   `json:"read_seq" doc:"In a channel, 0."`
	MutedUntil api.Time `json:"muted_until,omitzero"`
}

func (Item) Schema() api.Schema { return api.Schema{Name: "Member"} }

func ItemOf(c conv.Conv, user string, m Member) Item {
	item := Item{user, m.Role.String(), m.Read, m.ActiveMute()}
	if IsCrowd(c) {
		item.ReadSeq = 0
	}
	return item
}

type ListRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
	Role string `json:"role" is:"enum=owner|admin|member|pending" doc:"Only those of this role. The pending, who have asked to join, are for admins to see."`
	api.Page
}

// List lists a channel's members in the order that they came, and others in order of user ID. Both stay put
// while members come and go.
func (a Actor) List(s timeline.Source, r *ListRequest) (list api.List[Item], _ error) {
	c := a.Conv
	if r.Role == Pending {
		if _, err := a.Admin(s, "see who has asked to join"); err != nil {
			return list, err
		}
		return api.Rows(s, api.CursorsOf[string]("requests", c.Name, a.User), r.Page, Requests(c), func(row timeline.Row) (Item, int) {
			return Item{User: row.Row, Role: Pending}, account.Size(s, row.Row)
		})
	}
	if _, err := a.Member(s); err != nil {
		return list, err
	}
	item := func(user string) (Item, int) {
		m, found := Find(s, c, user)
		if !found || r.Role != "" && r.Role != m.Role.String() {
			return Item{}, 0
		}
		return ItemOf(c, user, m), 48 + account.Size(s, user)
	}
	if IsCrowd(c) && (r.Role == "" || r.Role == "member") {
		return api.Events(s, api.CursorsOf[uint64]("seats", c.Name, a.User), r.Page, ChannelList(c), api.OldestFirst,
			func(e timeline.Event[string]) (Item, int) { return item(e.Value) })
	}

	users := Roster(s, c)
	if r.Role == "admin" || r.Role == "owner" {
		users = JoinableOf(c).Admins(s, c)
	}
	slices.Sort(users)
	after := func(last string) []string {
		return slices.DeleteFunc(users, func(user string) bool { return user <= last })
	}
	return api.Sorted(s, api.CursorsOf[string]("members", c.Name, a.User), r.Page, after, func(user string) string { return user }, item)
}
