package chatlist

import (
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Debt says that a group's news is not pushed to a user, who is owed what follows Through in its log.
// Their entry for the group is as of Through.
type Debt struct {
	Conv string `json:"conv"`
	// Since is where the log was when the debt began.
	Since   uint64 `json:"since"`
	Through uint64 `json:"through"`
	// Returned says that the group has been asked to push the rest, so nobody may settle any more of it.
	Returned bool `json:"returned,omitzero"`
	// Lost says that some of the news went before it was settled, so the group must restate the entry.
	Lost    bool       `json:"lost,omitzero"`
	Unknown codec.Rest `json:"-"`
}

// IsAt reports whether two states of a debt are the same, in all that this version knows.
func (d Debt) IsAt(other Debt) bool {
	other.Unknown = d.Unknown
	return d == other
}

// Stands reports whether the user has been a member ever since the debt began. If not, news of their removal,
// which ends the debt, is on its way.
func (d Debt) Stands(s timeline.Source, c conv.Conv, user string) bool {
	m, isMember := membership.Recorded(s, c, user)
	return isMember && m.JoinedAt <= d.Since
}

// Debts are all of one user's, oldest first. They share a row, so one read shows that there are none.
type Debts []Debt

func DebtsKey(user string) timeline.Key { return account.Owner(user).Key("debts") }

func DebtsOf(s timeline.Source, user string) (all Debts) {
	for r := codec.Reader(s.Get(DebtsKey(user))); len(r) > 0; {
		all = append(all, codec.Decode[Debt](r.Bytes()))
	}
	return all
}

func (all Debts) Put(tx *timeline.Tx, user string) {
	if len(all) == 0 {
		tx.Delete(DebtsKey(user))
		return
	}
	w := codec.New(48 * len(all))
	for _, d := range all {
		w = w.Bytes(codec.Encode(d))
	}
	tx.Put(DebtsKey(user), w)
}

// Index returns the place of a conversation's debt, or -1.
func (all Debts) Index(name string) int {
	return slices.IndexFunc(all, func(d Debt) bool { return d.Conv == name })
}

// EndDebt reports whether there was one.
func EndDebt(tx *timeline.Tx, user, name string) bool {
	all := DebtsOf(tx, user)
	i := all.Index(name)
	if i >= 0 {
		slices.Delete(all, i, i+1).Put(tx, user)
	}
	return i >= 0
}

func (all Debts) names() (names []string) {
	for _, d := range all {
		names = append(names, d.Conv)
	}
	return names
}

// anticipate makes entries what they will be once the debts are settled, so that reading a list writes nothing.
func (all Debts) anticipate(s timeline.Source, user string, entries []Item) []Item {
	if len(all) == 0 {
		return entries
	}
	owed, groups := conv.SetOf(all.names()), make([]conv.Conv, len(all))
	for i, d := range all {
		groups[i] = conv.ParseStored(s, d.Conv)
	}
	prefetchStates(s, user, groups)
	return timeline.Map(s, entries, func(e Item) Item {
		if !owed[e.Conv] {
			return e
		}
		c := conv.ParseStored(s, e.Conv)
		if m, isMember := membership.Recorded(s, c, user); isMember {
			e.Entry = e.restated(s, c, user, m)
		}
		return e
	})
}

// restated returns a member's entry with all that the conversation's own records say of it.
func (e Entry) restated(s timeline.Source, c conv.Conv, user string, m membership.Member) Entry {
	e.Unread = membership.Actor{Conv: c, User: user}.Unread(s, m)
	e.Muted, e.Pinned, e.Archived, e.Customised = m.IsMuted(), m.Pinned, m.Archived, m.IsCustomised()
	e.LastID, e.Read, e.Request = 0, 0, false
	if head := c.Messages().Head(s); head.Seq > m.Hidden {
		e.LastID, e.Read, e.Request = head.ID, m.ReadThrough(), membership.RequestedOf(s, c) == user
	}
	return e
}
