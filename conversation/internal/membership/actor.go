package membership

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// Actor is who does something in which conversation. Commands embed it.
type Actor struct {
	Conv conv.Conv `json:"conv"`
	User string    `json:"user"`
}

func (a *Actor) Plan() timeline.Plan { return timeline.Plan{Slot: a.Conv.Owner.Slot()} }

// CrowdPlan is for what thousands of a channel's members may do at once, which its messages must not wait for.
func (a *Actor) CrowdPlan() timeline.Plan {
	if !IsCrowd(a.Conv) {
		return a.Plan()
	}
	return timeline.Plan{Slot: a.Conv.Owner.Slot(), Lane: timeline.Live, Weight: 16}
}

var errNotMember = problem.Forbidden.Errorf("you are not a member of this conversation")

// ParseOwn parses the conversation that a request names. Only the two users of a direct one get further;
// the members of any other are checked against the store.
func ParseOwn(user, name string) (conv.Conv, error) {
	c, err := conv.Parse(name)
	if err == nil && c.Excludes(user) {
		return c, errNotMember
	}
	return c, err
}

func notFound(c conv.Conv) error { return problem.NotFound.Errorf("%s does not exist", c.Name) }

// Member is Find for a caller, who is refused if they are not one. The backend may read all there is.
func (a Actor) Member(s timeline.Source) (Member, error) {
	c := a.Conv
	if a.User == conv.Backend {
		if !Exists(s, c) {
			return Member{}, notFound(c)
		}
		return Member{Role: RoleBackend, Hidden: c.Settings(s).Erased, Read: c.Messages().Head(s).Seq}, nil
	}
	m, found := Find(s, c, a.User)
	switch {
	case found:
		return m, nil
	case c.Kind != conv.Direct && !Exists(s, c):
		return m, notFound(c)
	}
	return m, errNotMember
}

// Admin is Member for what takes an admin. doing completes "only an admin may".
func (a Actor) Admin(s timeline.Source, doing string) (Member, error) {
	m, err := a.Member(s)
	if err == nil && m.Role < RoleAdmin {
		err = problem.Forbidden.Errorf("only a group admin may %s", doing)
	}
	return m, err
}

// Manages reports whether a member may change what everybody sees, such as pins and settings. In a direct chat,
// or a thread of one, either user may.
func (a Actor) Manages(s timeline.Source, m Member) bool {
	return m.Role >= RoleAdmin || a.Conv.Host(s).Kind == conv.Direct
}

// Shows reports whether a member is shown a message.
func (a Actor) Shows(s timeline.Source, m Member, seq uint64) bool {
	return a.Keeps(s, m, seq) && !expiry.HasExpired(s, a.Conv, seq)
}

// Keeps is Shows for a message that is known not to have expired.
func (a Actor) Keeps(s timeline.Source, m Member, seq uint64) bool {
	return seq > m.Floor() && (seq > m.LastHidden || !a.Conv.HiddenFrom(a.User).Has(s, seq))
}

// MaySee reports whether a user who was sent news of a message is still shown it.
func (a Actor) MaySee(s timeline.Source, seq uint64) bool {
	m, found := Find(s, a.Conv, a.User)
	return found && a.Shows(s, m, seq)
}

// Shown returns a message that a member is shown.
func (a Actor) Shown(s timeline.Source, m Member, seq uint64) (conv.Stored, error) {
	if a.Shows(s, m, seq) {
		if e := a.Conv.Messages().Event(s, seq); e.Seq != 0 {
			return conv.StoredOf(e), nil
		}
	}
	return conv.Stored{}, conv.NoMessage(seq)
}

// Open returns the actor's record, and a message if they are shown it.
func (a Actor) Open(s timeline.Source, seq uint64) (Member, conv.Stored, error) {
	m, err := a.Member(s)
	if err != nil {
		return m, conv.Stored{}, err
	}
	shown, err := a.Shown(s, m, seq)
	return m, shown, err
}

// Pair returns what the two users of a direct conversation are to each other.
func (a Actor) Pair(s timeline.Source) relation.Pair {
	return relation.Decode(s.Get(relation.KeyIn(a.Conv.Owner)), a.User, a.Conv.Peer(a.User))
}

// RequestedOf returns the user for whom a conversation is a message request, or "" if it is none.
func RequestedOf(s timeline.Source, c conv.Conv) string {
	if c.Kind != conv.Direct {
		return ""
	}
	switch pair := (Actor{c, c.A}).Pair(s); {
	case pair.Mine.Has(relation.Knocks):
		return c.B
	case pair.Theirs.Has(relation.Knocks):
		return c.A
	}
	return ""
}

// Unblocked returns those of some users who have no block with one, either way.
func Unblocked(s timeline.Source, one string, users []string) []string {
	return timeline.Filter(s, users, func(user string) bool { return !relation.Get(s, one, user).Blocked() })
}

// Unread counts the messages that a member has yet to read.
// It is the count that their entry has, which includes expired messages until they are dropped.
func (a Actor) Unread(s timeline.Source, m Member) uint64 {
	return a.UnreadWithout(s, m, expiry.Dropped(s, a.Conv))
}

// UnreadWithout is Unread, leaving out the messages that are gone.
func (a Actor) UnreadWithout(s timeline.Source, m Member, gone timeline.Spans) uint64 {
	unread := timeline.Span{First: m.ReadThrough() + 1, Last: a.Conv.Messages().Head(s).Seq}
	return countable(s, a.Conv, gone.Outside(unread)) - a.exempt(s, m, gone)
}

// countable counts those of some messages that can be unread.
func countable(s timeline.Source, c conv.Conv, runs timeline.Spans) (n uint64) {
	for _, run := range runs {
		n += run.Len()
	}
	return n - c.NeverUnread().Count(s, runs)
}

// exempt counts the messages that would be unread, had the member not hidden or sent them.
func (a Actor) exempt(s timeline.Source, m Member, gone timeline.Spans) uint64 {
	n := a.Conv.HiddenFrom(a.User).Count(s, gone.Outside(timeline.Span{First: m.ReadThrough() + 1, Last: m.LastHidden}), a.Conv.NeverUnread())
	for _, seq := range m.UnattendedSeqs() {
		if !gone.Has(seq) && a.Keeps(s, m, seq) && !a.Conv.NeverUnread().Has(s, seq) {
			n++
		}
	}
	return n
}

// ByUnread groups those of the roster who have yet to read a message by their Unread. It goes down their read
// marks with a running count, so that each message is counted once and not once for each of them.
func ByUnread(s timeline.Source, c conv.Conv, seq uint64) map[uint64][]string {
	users, records := Roster(s, c), map[string]*Member{}
	for i, m := range FindAll(s, c, users) {
		records[users[i]] = m
	}
	users = slices.DeleteFunc(users, func(user string) bool { return records[user] == nil || records[user].ReadThrough() >= seq })
	slices.SortStableFunc(users, func(a, b string) int { return cmp.Compare(records[b].ReadThrough(), records[a].ReadThrough()) })
	gone, byUnread := expiry.Dropped(s, c), map[uint64][]string{}
	mark, aboveMark := c.Messages().Head(s).Seq, uint64(0)
	for _, user := range users {
		m := *records[user]
		aboveMark += countable(s, c, gone.Outside(timeline.Span{First: m.ReadThrough() + 1, Last: mark}))
		mark = m.ReadThrough()
		unread := aboveMark - Actor{c, user}.exempt(s, m, gone)
		byUnread[unread] = append(byUnread[unread], user)
	}
	return byUnread
}

func (a Actor) HasUnreadMention(s timeline.Source, m Member, gone timeline.Spans) bool {
	return a.Conv.MentionsOf(a.User).Count(s, gone.Outside(timeline.Span{First: m.ReadThrough() + 1, Last: m.LastMention})) > 0
}

// AdmitPost applies the settings that govern sending, and starts the sender's wait in slow mode.
func (a Actor) AdmitPost(tx *timeline.Tx) error {
	c := a.Conv.Host(tx)
	if !c.IsJoined() || a.User == conv.Backend {
		return nil
	}
	set := c.Settings(tx)
	m, _ := Find(tx, c, a.User)
	switch {
	case set.Post == conv.Nobody:
		return problem.Forbidden.Errorf("nobody may send here")
	case set.Post == conv.Admins && m.Role < RoleAdmin:
		return problem.Forbidden.Errorf("only admins may send here")
	case set.SlowModeSeconds == 0 || m.Role >= RoleAdmin:
		return nil
	}
	pause := time.Duration(set.SlowModeSeconds) * time.Second
	if wait := min(m.LastSent.Time().Add(pause).Sub(tx.Now()), pause); wait > 0 {
		return &problem.Error{
			Code: problem.RateLimited, Message: fmt.Sprintf("slow mode allows one message in %d s", set.SlowModeSeconds), RetryAfterMS: wait.Milliseconds() + 1,
		}
	}
	m.LastSent = api.TimeOf(tx.Now())
	Put(tx, c, a.User, m)
	return nil
}
