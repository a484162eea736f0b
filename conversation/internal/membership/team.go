package membership

import (
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// Only a team's users are members of its conversations. A user's record outlasts their removal from the team by
// a moment, since the two are in different slots, so Find reads the account too. A command cannot, so its caller
// has to pass Admit first.

// IsOutsider reports whether a conversation belongs to a team that a user is not in. In a command it is false.
func IsOutsider(s timeline.Source, c conv.Conv, user string) bool {
	_, isCommand := s.(*timeline.Tx)
	return !isCommand && Lacks(s, user, c.Team(s))
}

// Lacks reports whether a user is not in a named team. Nobody lacks the pool, since a conversation with no team may
// have any members.
func Lacks(s timeline.Source, user, team string) bool {
	return team != account.Pool && !reach.Rules{}.InTeam(s, user, team)
}

// Admit lets a user past if they are in a conversation's team, or are a member. It gives the same refusal for one
// of another team as for one that does not exist, before anything else can tell them apart.
func (a Actor) Admit(s timeline.Source, rules reach.Rules) error {
	c := a.Conv
	if c.Kind == conv.Direct || a.User == conv.Backend {
		return nil
	}
	s.Prefetch(c.SettingsKey(), c.DetailsKey(), c.ParentKey(), account.Key(a.User))
	host := c.Host(s)
	inTeam := rules.InTeam(s, a.User, c.Team(s))
	if host.Kind == conv.Direct { // a thread there is as foreign as the chat's users are
		inTeam = rules.Meet(s, a.User, host.A) && rules.Meet(s, a.User, host.B)
	}
	if inTeam && Exists(s, c) {
		return nil
	}
	if _, isMember := Find(s, host, a.User); !isMember {
		return notFound(c)
	}
	return nil
}

// Visitor is Member for what a user may read before joining, once they have passed Admit. If the conversation
// is listed, and anyone could join it and read its history, they are given a record with nothing unread.
func (a Actor) Visitor(s timeline.Source) (Member, error) {
	c := a.Conv
	m, err := a.Member(s)
	if err == nil || !c.IsJoined() || !Exists(s, c) {
		return m, err
	}
	if rules := c.Rules(s); !*rules.Listed || rules.Join != conv.Open || rules.History != conv.AllHistory || IsBanned(s, c, a.User, time.Now()) {
		return m, err
	}
	return Member{Role: roleVisitor, Hidden: c.Settings(s).Erased, Read: c.Messages().Head(s).Seq}, nil
}
