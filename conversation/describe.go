package conversation

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// view is a conversation as one member sees it. It is read from the conversation's records, never from the member's list.
type view struct {
	Conv             string             `json:"conv" is:"as=Conv"`
	Kind             string             `json:"kind" is:"enum=direct|group|channel|thread"`
	Peer             string             `json:"peer,omitzero" is:"user" doc:"The other user of a direct conversation."`
	Parent           *conv.MessageRef   `json:"parent,omitzero" doc:"The message that a thread hangs from."`
	Name             *string            `json:"name,omitzero"`
	Avatar           *string            `json:"avatar,omitzero"`
	Custom           api.Custom         `json:"custom,omitzero"`
	Settings         conv.ShownSettings `json:"settings" doc:"A thread has its parent's."`
	Team             string             `json:"team,omitzero" doc:"Absent if it has none. A thread has its parent's."`
	Role             string             `json:"role,omitzero" is:"enum=owner|admin|member" doc:"Absent for the backend, and in a preview."`
	MemberCount      int                `json:"member_count" doc:"Of a thread, its followers."`
	LastMessage      jsontext.Value     `json:"last_message,omitzero" is:"as=Message"`
	FirstSeq         uint64             `json:"first_seq" doc:"The earliest message that the caller may read."`
	LastSeq          uint64             `json:"last_seq"`
	ReadSeq          uint64             `json:"read_seq"`
	ClearedSeq       uint64             `json:"cleared_seq"`
	Unread           uint64             `json:"unread" doc:"Others' messages above read_seq, less announcements and recalled, hidden or expired ones."`
	Mentioned        bool               `json:"mentioned" doc:"An unread message names the caller, or everyone."`
	PeerReadSeq      uint64             `json:"peer_read_seq"`
	PeerDeliveredSeq uint64             `json:"peer_delivered_seq"`
	Muted            bool               `json:"muted"`
	SnoozedUntil     api.Time           `json:"snoozed_until,omitzero" doc:"It is as if muted until then."`
	Notify           string             `json:"notify,omitzero" is:"enum=all|mentions|none" doc:"Which messages are pushed to the caller."`
	Draft            string             `json:"draft,omitzero" doc:"What the caller has yet to send."`
	Following        bool               `json:"following,omitzero" doc:"The caller follows this thread."`
	Pinned           bool               `json:"pinned"`
	Archived         bool               `json:"archived"`
	Request          bool               `json:"request,omitzero" doc:"A stranger has started it, and the caller has yet to accept."`
	MutedUntil       api.Time           `json:"muted_until,omitzero" doc:"An admin has stopped the caller from writing until then."`
	Duplicate        bool               `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`

	users []string // everyone whom it names
}

// isEmptyDirect reports whether it is a direct chat that has never had a message, and so is known only to the viewer.
func (v *view) isEmptyDirect() bool { return v.Peer != "" && v.LastSeq == 0 }

// lastKept returns the last of some messages that a member has not hidden, or zero.
func lastKept(s timeline.Source, a membership.Actor, m membership.Member, among timeline.Spans) uint64 {
	for _, run := range slices.Backward(among) {
		for seq := run.Last; seq >= run.First; seq-- {
			if a.Keeps(s, m, seq) {
				return seq
			}
		}
	}
	return 0
}

// describe returns the conversation as the actor sees it.
func (s *Service) describe(from timeline.Source, a membership.Actor) (*view, error) {
	return s.describeAs(from, a, a.Member)
}

// describeAs is describe with the record that reader returns.
func (s *Service) describeAs(from timeline.Source, a membership.Actor, reader func(timeline.Source) (membership.Member, error)) (*view, error) {
	c := a.Conv
	last := c.Messages().Head(from).Seq
	m, err := reader(from)
	if err != nil {
		return nil, err
	}
	expired := expiry.Expired(from, c)
	readable := expired.Outside(timeline.Span{First: m.Floor() + 1, Last: last})
	v := &view{
		Conv: c.Name, Kind: string(c.Kind), Settings: c.Host(from).Rules(from), Team: c.Team(from), Role: m.Role.String(), MemberCount: membership.Size(from, c),
		FirstSeq: last + 1, LastSeq: last, ReadSeq: m.Read, ClearedSeq: m.Cleared,
		Unread: a.UnreadWithout(from, m, expired), Mentioned: a.HasUnreadMention(from, m, expired) || hasUnreadMentionOfAll(from, a, m),
		Muted: m.Muted, Pinned: m.Pinned, Archived: m.Archived, MutedUntil: m.ActiveMute(),
		SnoozedUntil: m.SnoozedUntil, Notify: a.NotifyLevel(from, m), Draft: m.Draft,
	}
	if len(readable) > 0 {
		v.FirstSeq = readable[0].First
	}
	if seq := lastKept(from, a, m, readable); seq != 0 {
		latest := conv.StoredOf(c.Messages().Event(from, seq))
		v.LastMessage, v.users = render(from, latest, c, a.User), usersIn(from, latest)
	}
	describeKind(from, a, m, v)
	if v.Peer != "" {
		if peer, _ := membership.Find(from, c, v.Peer); s.showsMarks(from, a, v.Peer) {
			v.PeerReadSeq, v.PeerDeliveredSeq = peer.Read, peer.Delivered
		}
	}
	return v, nil
}

func describeKind(s timeline.Source, a membership.Actor, m membership.Member, v *view) {
	switch c := a.Conv; c.Kind {
	case conv.Direct:
		if a.User != conv.Backend {
			v.Peer = c.Peer(a.User)
			v.users = append(v.users, v.Peer)
			v.Request = membership.RequestedOf(s, c) == a.User && v.LastSeq > m.Hidden
		}
	case conv.Thread:
		parent, _ := c.Parent(s)
		v.Parent, v.Following = &parent, slices.Contains(membership.Roster(s, c), a.User)
	default:
		d := c.Details(s)
		v.Name, v.Avatar, v.Custom = &d.Name, &d.Avatar, d.Custom
	}
}

// listedView returns a conversation for a page and its size there, which is 0 if the actor is not a member.
func (s *Service) listedView(from timeline.Source, a membership.Actor) (*view, int) {
	v, err := s.describe(from, a)
	if err != nil {
		return nil, 0
	}
	bytes := 500 + len(v.LastMessage) + len(v.Custom) + len(v.Draft) + account.Size(from, v.users...)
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

func (s *Service) getConversation(ctx context.Context, caller api.Caller, r *convRequest) (*view, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err != nil {
		return nil, err
	}
	return s.viewAs(ctx, who, who.Visitor)
}

func (s *Service) view(ctx context.Context, who membership.Actor) (*view, error) {
	return s.viewAs(ctx, who, who.Member)
}

func (s *Service) viewAs(ctx context.Context, who membership.Actor, reader func(timeline.Source) (membership.Member, error)) (*view, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (described *view, err error) {
		timeline.Map(v, []membership.Actor{who}, func(a membership.Actor) bool { described, err = s.describeAs(v, a, reader); return true })
		return described, err
	})
}

// thenView answers a write with its conversation. That is read after the commit, not in it, so that the
// shard does not wait for the reads.
func (s *Service) thenView(who membership.Actor, write api.Pending) api.Pending {
	return func(ctx context.Context, done func(any, error)) {
		write(ctx, func(_ any, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			go func() { done(s.view(ctx, who)) }()
		})
	}
}

func (view) Schema() api.Schema {
	return api.Schema{Name: "Conversation", Doc: "A direct chat, a group, a channel or a thread, as the caller sees it."}
}
