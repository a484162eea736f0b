package conversation

import (
	"fmt"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// syncRef returns the reference of the news's sync event.
func syncRef(n conv.News) []byte {
	if n.What == conv.WasRead || n.What == conv.WasDelivered || n.What == conv.WasRequested {
		return codec.Encode(markData{n.Conv, n.Seq, n.User})
	}
	return codec.Encode(conv.SeqRef{Conv: n.Conv, Seq: n.Seq, Version: n.Version})
}

// tell commits the duty to bring news to some of a conversation's members.
func (s *Service) tell(tx *timeline.Tx, c conv.Conv, users []string, n conv.News, preview []byte) {
	if len(users) == 0 {
		return
	}
	if news := encodeNews(tx, c, n); c.Kind == conv.Direct {
		s.toPair.Send(tx, users, news, preview)
	} else {
		s.toMany.SendFrom(tx, c.Owner, s.oweToAbsent(tx, c, users, n.What, news), news, preview)
	}
}

func encodeNews(s timeline.Source, c conv.Conv, n conv.News) []byte {
	n.Conv, n.Team = c.Name, c.Team(s)
	if c.Kind == conv.Direct {
		n.RequestedOf = membership.RequestedOf(s, c)
	}
	return codec.Encode(n)
}

// countsNews sets a member's entry to the conversation's last message and their unread count.
func countsNews(s timeline.Source, who membership.Actor, m membership.Member) conv.News {
	n := conv.News{What: conv.WasImported}
	if head := who.Conv.Messages().Head(s); head.Seq > m.Hidden {
		n.Seq, n.ID, n.Unread = m.ReadThrough(), head.ID, who.Unread(s, m)
	}
	return n
}

func preferencesNews(m membership.Member) conv.News {
	return conv.News{What: conv.WasConfigured, Muted: m.IsMuted(), Pinned: m.Pinned, Archived: m.Archived, Customised: m.IsCustomised()}
}

func (s *Service) land(tx *timeline.Tx, user string, payload, preview []byte) {
	n := codec.Decode[conv.News](payload)
	if rose, fell := s.lists.Update(tx, user, n); (rose || fell) && n.What != conv.WasSent && s.onTotal != nil {
		s.onTotal(tx, user, rose)
	}
	if n.What != conv.WasRemoved && membership.Lacks(tx, user, n.Team) {
		s.startEviction(tx, user)
		return
	}
	if n.What != conv.WasExpired && n.What != conv.WasImported {
		s.events[n.What].Append(tx, user, syncRef(n), preview)
	}
	if tracer := s.options.Tracer; tracer != nil && n.What == conv.WasSent {
		id, began := uint64(n.ID), tx.Now()
		tx.After(func() { tracer.Landed(id, user, began) })
	}
}

// freshPreview is for news that has waited in a backlog. It leaves out those who see their own reactions.
// A thread's has none: a removal from its parent could not take it back.
func freshPreview(s timeline.Source, payload []byte) (preview []byte, except map[string]bool) {
	n := codec.Decode[conv.News](payload)
	c := conv.ParseStored(s, n.Conv)
	if !n.What.CarriesMessage() || c.Kind != conv.Group || n.Seq <= c.Settings(s).Concealed || expiry.HasExpired(s, c, n.Seq) {
		return nil, nil
	}
	m := c.Messages().Event(s, n.Seq).Value
	butForReactions := m
	butForReactions.HasReactions = false
	if !isShownAsStored(butForReactions) || conv.IsSuperseded(s, conv.SeqRef{Conv: n.Conv, Seq: n.Seq, Version: n.Version}) {
		return nil, nil
	}
	if m.HasReactions {
		except = map[string]bool{}
		for row := range timeline.All(s, reactionPartitions(c, n.Seq)[0].Prefix("", 2*membership.MaxMembers)) {
			except[row.Row] = len(row.Value) > 0
		}
	}
	return m.JSON, except
}

// updateEvery is how often a large audience is told of a message that keeps changing.
const updateEvery = 400 * time.Millisecond

// tellChanged tells of a message's new version: a small audience at once, and a large one of the latest.
func (s *Service) tellChanged(tx *timeline.Tx, c conv.Conv, m conv.Stored) {
	if deliveryOf(c).isLarge(tx, c) {
		s.updates.Changed(tx, conv.MessageRef{Conv: c, Seq: m.Seq})
	} else {
		deliveryOf(c).changed(s, tx, c, conv.WasChanged, m)
	}
	s.webhooks.updated.Emit(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: m.Seq})
}

func (s *Service) tellLatest(tx *timeline.Tx, ref conv.MessageRef) (version uint64) {
	m := conv.StoredOf(ref.Conv.Messages().Event(tx, ref.Seq))
	if !isGone(tx, ref.Conv, m.Seq) {
		deliveryOf(ref.Conv).changed(s, tx, ref.Conv, conv.WasChanged, m)
	}
	return m.Version()
}

// What follows fills in chat's references on their way out to sync. Permission is checked then, against the
// conversation as it is.

// syncTypes has the type of the event that each sort of news lands as.
type syncTypes [conv.WasRequested + 1]*imsync.Type

func (s *Service) defineSyncTypes() syncTypes {
	define := s.options.Sync.Define
	created := define(imsync.Type{Name: conv.MessageCreated, Data: shownMessage{}, Fill: fillMessage})
	changed := define(imsync.Type{Name: conv.MessageUpdated, Data: shownMessage{}, Fill: fillMessage, Superseded: func(from timeline.Source, ref []byte) bool {
		return conv.IsSuperseded(from, codec.Decode[conv.SeqRef](ref))
	}})
	updated := define(imsync.Type{Name: "conversation.updated", Data: view{}, Fill: s.fillConversation})
	return syncTypes{
		conv.WasSent: created, conv.WasAnnounced: created, conv.WasChanged: changed, conv.WasRecalled: changed,
		conv.WasConfigured: updated, conv.WasUpdated: updated, conv.WasJoined: updated, conv.WasCleared: updated,
		conv.WasRead:      define(imsync.Type{Name: "conversation.read", Data: markData{}, Fill: s.fillMark}),
		conv.WasDelivered: define(imsync.Type{Name: "conversation.delivered", Data: markData{}, Fill: s.fillMark}),
		conv.WasRemoved:   define(imsync.Type{Name: "conversation.removed", Data: convRequest{}, Fill: fillRemoval}),
		conv.WasHidden:    define(imsync.Type{Name: "message.hidden", Data: conv.MessageRef{}, Fill: fillHidden}),
		conv.WasRequested: define(imsync.Type{Name: "member.requested", Data: membership.Actor{}, Fill: fillRequest}),
	}
}

func fillMessage(s timeline.Source, user string, ref []byte) []byte {
	to := codec.Decode[conv.SeqRef](ref)
	return toldMessage(s, membership.Actor{Conv: conv.ParseStored(s, to.Conv), User: user}, to.Seq)
}

// toldMessage returns a message that the actor was told of, or nil if they are no longer shown it.
func toldMessage(s timeline.Source, a membership.Actor, seq uint64) []byte {
	e := a.Conv.Messages().Event(s, seq)
	if !a.MaySee(s, seq) {
		return nil
	}
	if e.Seq == 0 { // which must not pass for redacted: the cursor would move on without it
		s.Fail(fmt.Errorf("%s lacks message %d", a.Conv.Name, seq))
	}
	return render(s, conv.StoredOf(e), a.Conv, a.User)
}

type markData struct {
	Conv string `json:"conv" is:"as=Conv"`
	Seq  uint64 `json:"seq"`
	User string `json:"user" is:"user"`
}

func (s *Service) fillMark(from timeline.Source, user string, ref []byte) []byte {
	mark := codec.Decode[markData](ref)
	c := conv.ParseStored(from, mark.Conv)
	if m, found := membership.Find(from, c, user); !found || mark.Seq <= m.Hidden || !s.showsMarks(from, membership.Actor{Conv: c, User: user}, mark.User) {
		return nil
	}
	return timeline.EncodeJSON(from, mark)
}

func (s *Service) fillConversation(from timeline.Source, user string, ref []byte) []byte {
	v, err := s.describe(from, membership.Actor{Conv: conv.ParseStored(from, codec.Decode[conv.SeqRef](ref).Conv), User: user})
	if err != nil {
		return nil
	}
	return timeline.EncodeJSON(from, v)
}

func fillRemoval(s timeline.Source, _ string, ref []byte) []byte {
	return timeline.EncodeJSON(s, convRequest{codec.Decode[conv.SeqRef](ref).Conv})
}

func fillHidden(s timeline.Source, _ string, ref []byte) []byte {
	to := codec.Decode[conv.SeqRef](ref)
	return timeline.EncodeJSON(s, conv.MessageRef{Conv: conv.ParseStored(s, to.Conv), Seq: to.Seq})
}

func fillRequest(s timeline.Source, user string, ref []byte) []byte {
	asked := codec.Decode[markData](ref)
	c := conv.ParseStored(s, asked.Conv)
	if m, found := membership.Find(s, c, user); !found || m.Role < membership.RoleAdmin || membership.IsOutsider(s, c, asked.User) {
		return nil
	}
	return timeline.EncodeJSON(s, membership.Actor{Conv: c, User: asked.User})
}
func (markData) Schema() api.Schema { return api.Schema{Name: "Mark"} }
