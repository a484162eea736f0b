package conversation

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// view is a conversation as one member sees it. It is read from the facts, never from their entry.
type view struct {
	Conv             string         `json:"conv" is:"as=Conv"`
	Kind             string         `json:"kind" is:"enum=direct|group|channel|thread"`
	Peer             string         `json:"peer,omitzero" is:"user" doc:"The other user of a direct conversation."`
	Parent           *messageRef    `json:"parent,omitzero" doc:"The message that a thread hangs from."`
	Name             *string        `json:"name,omitzero"`
	Avatar           *string        `json:"avatar,omitzero"`
	Custom           api.Custom     `json:"custom,omitzero"`
	Settings         shownSettings  `json:"settings" doc:"A thread has its parent's."`
	Role             string         `json:"role,omitzero" is:"enum=owner|admin|member" doc:"Absent for the backend."`
	MemberCount      int            `json:"member_count" doc:"Of a thread, its followers."`
	LastMessage      jsontext.Value `json:"last_message,omitzero" is:"as=Message"`
	FirstSeq         uint64         `json:"first_seq" doc:"The earliest message that the caller may read."`
	LastSeq          uint64         `json:"last_seq"`
	ReadSeq          uint64         `json:"read_seq"`
	ClearedSeq       uint64         `json:"cleared_seq"`
	Unread           uint64         `json:"unread" doc:"Others' messages above read_seq, less announcements and recalled, hidden or expired ones."`
	Mentioned        bool           `json:"mentioned" doc:"An unread message names the caller."`
	PeerReadSeq      uint64         `json:"peer_read_seq"`
	PeerDeliveredSeq uint64         `json:"peer_delivered_seq"`
	Muted            bool           `json:"muted"`
	Pinned           bool           `json:"pinned"`
	Archived         bool           `json:"archived"`
	MutedUntil       api.Time       `json:"muted_until,omitzero" doc:"An admin has stopped the caller from writing until then."`
	Duplicate        bool           `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`

	users []string // everyone whom it names
}

// unread counts the messages that a member has yet to read. None is their own, since sending moves the mark.
// It is the count that their entry has, which includes expired messages until they are dropped.
func (a actor) unread(s timeline.Source, m member) uint64 {
	return a.unreadWithout(s, m, a.Conv.settings(s).Expiry.dropped())
}

func (a actor) unreadWithout(s timeline.Source, m member, gone timeline.Spans) (n uint64) {
	c := a.Conv
	for _, run := range gone.Outside(timeline.Span{First: m.settled() + 1, Last: c.messages().Head(s).Seq}) {
		before := run.First - 1
		n += run.Len() - c.quiet().count(s, before, run.Last) - c.hiddenFrom(a.User).count(s, before, min(run.Last, m.LastHidden), c.quiet())
	}
	return n
}

func (a actor) hasUnreadMention(s timeline.Source, m member, gone timeline.Spans) bool {
	return slices.ContainsFunc(gone.Outside(timeline.Span{First: m.settled() + 1, Last: m.LastMention}), func(run timeline.Span) bool {
		return a.Conv.mentionsOf(a.User).count(s, run.First-1, run.Last) > 0
	})
}

// lastKept returns the last of some messages that a member has not hidden, or zero.
func (a actor) lastKept(s timeline.Source, m member, among timeline.Spans) uint64 {
	for _, run := range slices.Backward(among) {
		for seq := run.Last; seq >= run.First; seq-- {
			if a.keeps(s, m, seq) {
				return seq
			}
		}
	}
	return 0
}

func (m member) mutedUntil() api.Time {
	if m.MutedUntil <= api.TimeOf(time.Now()) {
		return 0
	}
	return m.MutedUntil
}

// describe returns the conversation as the actor sees it.
func (a actor) describe(s timeline.Source) (*view, error) {
	c := a.Conv
	last := c.messages().Head(s).Seq
	m, err := a.member(s)
	if err != nil {
		return nil, err
	}
	expired := c.expired(s)
	readable := expired.Outside(timeline.Span{First: m.floor() + 1, Last: last})
	v := &view{
		Conv: c.name, Kind: string(c.kind), Settings: c.host(s).rules(s), Role: m.Role.String(), MemberCount: c.size(s),
		FirstSeq: last + 1, LastSeq: last, ReadSeq: m.Read, ClearedSeq: m.Cleared,
		Unread: a.unreadWithout(s, m, expired), Mentioned: a.hasUnreadMention(s, m, expired),
		Muted: m.Muted, Pinned: m.Pinned, Archived: m.Archived, MutedUntil: m.mutedUntil(),
	}
	if len(readable) > 0 {
		v.FirstSeq = readable[0].First
	}
	if seq := a.lastKept(s, m, readable); seq != 0 {
		latest := storedOf(c.messages().Event(s, seq))
		v.LastMessage, v.users = latest.render(s, c, a.User), latest.users(s, nil)
	}
	a.describeKind(s, v)
	return v, nil
}

func (a actor) describeKind(s timeline.Source, v *view) {
	switch c := a.Conv; c.kind {
	case direct:
		if a.User != backend {
			v.Peer = c.peer(a.User)
			peer, _ := c.findMember(s, v.Peer)
			v.PeerReadSeq, v.PeerDeliveredSeq, v.users = peer.Read, peer.Delivered, append(v.users, v.Peer)
		}
	case thread:
		parent, _ := c.parent(s)
		v.Parent = &parent
	default:
		d := c.details(s)
		v.Name, v.Avatar, v.Custom = &d.Name, &d.Avatar, d.Custom
	}
}

// listedView returns a conversation for a page and its size there, which is 0 if the actor is not a member.
func (a actor) listedView(s timeline.Source) (*view, int) {
	v, err := a.describe(s)
	if err != nil {
		return nil, 0
	}
	bytes := 500 + len(v.LastMessage) + len(v.Custom) + account.Size(s, v.users...)
	if v.Name != nil {
		bytes += len(*v.Name) + len(*v.Avatar)
	}
	return v, bytes
}

func profilesIn(s timeline.Source, views []*view) map[string]api.Profile {
	var users []string
	for _, v := range views {
		users = append(users, v.users...)
	}
	return account.Profiles(s, users)
}

type convRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
}

func (s *Service) getConversation(ctx context.Context, caller api.Caller, r *convRequest) (*view, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err != nil {
		return nil, err
	}
	return s.view(ctx, who)
}

func (s *Service) view(ctx context.Context, who actor) (*view, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (described *view, err error) {
		timeline.Map(v, []actor{who}, func(a actor) bool { described, err = a.describe(v); return true })
		return described, err
	})
}

// thenView answers a write with its conversation. That is read after the commit, not in it, so that the
// shard does not wait for the reads.
func (s *Service) thenView(ctx context.Context, who actor, write api.Pending) api.Pending {
	return func(done func(any, error)) {
		write(func(_ any, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			go func() { done(s.view(ctx, who)) }()
		})
	}
}
