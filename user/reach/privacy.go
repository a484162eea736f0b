package reach

import (
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// Access is how far a user's privacy lets another write to them. It says nothing of teams or blocks.
type Access uint8

const (
	// Open lets a message or a call through.
	Open Access = iota
	// ByRequest says that a message request is pending, or that a message would start one.
	ByRequest
	// Closed is for a stranger to a user who hears only from contacts.
	Closed
)

// ErrClosed is the answer to a message or a call whose Access is Closed.
var ErrClosed = problem.Forbidden.Errorf("only this user's contacts may write to them")

// AccessTo returns how one user may write to another.
func (r Rules) AccessTo(s timeline.Source, from, to string) Access {
	switch privacy := r.privacyOfUser(s, to).Messages; {
	case privacy == account.Anyone || CountsAsContact(s, to, from):
		return Open
	case privacy == account.ContactsOnly:
		return Closed
	case relation.Get(s, from, to).IsUnaccepted():
		return ByRequest
	}
	return Open
}

// WritesFreely reports whether a user's messages to another are Open and count towards no limit, and stay so
// until the other's privacy changes or one of them is erased. A follow or a team may end, and so does not count.
func (r Rules) WritesFreely(s timeline.Source, from, to string) bool {
	privacy, unlimited := r.privacyOfUser(s, to).Messages, r.StrangerLimit == 0
	if from == to || unlimited && privacy == account.Anyone {
		return true
	}
	pair := relation.Get(s, from, to)
	return pair.Theirs.Has(relation.Wrote) || unlimited && privacy == account.OnRequest && !pair.IsUnaccepted()
}

// RefuseInvitation returns the refusal for putting users in a group or a channel, or nil if the privacy of all allows it.
func (r Rules) RefuseInvitation(s timeline.Source, from string, users []string) *problem.Error {
	closed := timeline.Filter(s, users, func(user string) bool {
		return r.privacyOfUser(s, user).Invites == account.ContactsOnly && !CountsAsContact(s, user, from)
	})
	if len(closed) == 0 {
		return nil
	}
	return problem.From(problem.Forbidden.Errorf("only the contacts of %s may put them in a group or a channel", api.Quote(closed[0])))
}

func (r Rules) privacyOfUser(s timeline.Source, user string) account.Privacy {
	a, _ := account.Get(s, user)
	return r.PrivacyOf(a)
}
