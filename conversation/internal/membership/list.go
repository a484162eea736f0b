package membership

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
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
	Q    string `json:"q" is:"max=1024" doc:"Only those whose ID, or a word of whose name, starts with this. In a large channel a page may be empty and have more."`
	api.Page
}

// List lists a channel's members in the order that they came, and others in order of user ID. Both stay put
// while members come and go.
func (a Actor) List(s timeline.Source, r *ListRequest) (list api.List[Item], _ error) {
	c, folded, starts := a.Conv, words.Fold(r.Q), conv.Completing(r.Q)
	matches := func(user string) bool {
		if r.Q == "" {
			return true
		}
		named, _ := account.Get(s, user)
		return strings.HasPrefix(words.Fold(user), folded) || starts(named.Name)
	}
	if r.Role == Pending {
		if _, err := a.Admin(s, "see who has asked to join"); err != nil {
			return list, err
		}
		return api.Rows(s, api.CursorsOf[string]("requests", c.Name, a.User), r.Page, Requests(c), func(row timeline.Row) (Item, int) {
			if !matches(row.Row) || !(reach.Rules{}).InTeam(s, row.Row, c.Team(s)) { // they have left it since they asked
				return Item{}, 0
			}
			return Item{User: row.Row, Role: Pending}, account.Size(s, row.Row)
		})
	}
	if _, err := a.Member(s); err != nil {
		return list, err
	}
	item := func(user string) (Item, int) {
		if !matches(user) {
			return Item{}, 0
		}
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
	users = timeline.Filter(s, users, matches)
	slices.Sort(users)
	after := func(last string) []string {
		return slices.DeleteFunc(users, func(user string) bool { return user <= last })
	}
	return api.Sorted(s, api.CursorsOf[string]("members", c.Name, a.User), r.Page, after, func(user string) string { return user }, item)
}
