package conversation

import (
	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/timeline"
	imsync "github.com/imserver/imserver/sync"
)

// happening is a kind of news. The numbers are stored.
type happening uint8

const (
	wasSent happening = iota + 1
	wasAnnounced
	wasChanged
	wasRecalled
	wasRead
	wasDelivered
	wasConfigured // the member's own settings
	wasUpdated    // the group, or the member's role in it
	wasRemoved
)

// news is what flows from a conversation to a member. It reaches each in order and exactly once, which
// is what lets a member's entry count unread messages by itself.
type news struct {
	what happening
	conv string
	seq  uint64
	user string      // the message's author, or whose mark it is
	id   timeline.ID // of a new message

	unread        uint64 // after a read mark
	muted, pinned bool
}

func (n news) encode() []byte {
	return codec.New(len(n.conv) + len(n.user) + 24).Text(n.conv).Uint(n.seq).Text(n.user).
		Uint(uint64(n.what)).Uint(uint64(n.id)).Uint(n.unread).Bool(n.muted).Bool(n.pinned)
}

// decodeNews also returns the front of the payload, which serves as the reference of a sync event.
func decodeNews(payload []byte) (n news, ref []byte) {
	r := codec.Reader(payload)
	n.conv, n.seq = r.Text(), r.Uint()
	ref = payload[:len(payload)-len(r)]
	n.user = r.Text()
	withUser := payload[:len(payload)-len(r)]
	n.what, n.id, n.unread, n.muted, n.pinned = happening(r.Uint()), timeline.ID(r.Uint()), r.Uint(), r.Bool(), r.Bool()
	if n.what == wasRead || n.what == wasDelivered {
		return n, withUser
	}
	return n, ref
}

func (s *Service) strategy(name string, inline bool) dispatch.Strategy {
	return dispatch.Strategy{
		Name: name, Lane: timeline.Live, Inline: inline, Owner: account.Owner, Land: s.land,
		Needs: func(keys []timeline.Key, user string, payload []byte) []timeline.Key {
			r := codec.Reader(payload)
			return append(needsToLand(keys, user, r.Text()), entryCountKey(user))
		},
	}
}

// tell commits the duty to bring news to some of a conversation's members.
func (s *Service) tell(tx *timeline.Tx, c conv, users []string, n news, preview []byte) {
	route := s.toPair
	if n.conv = c.name; c.isGroup() {
		route = s.toGroup
	}
	route.Send(tx, users, dispatch.Parcel{Payload: n.encode(), Preview: preview})
}

// needsToLand appends the rows that land always reads.
func needsToLand(keys []timeline.Key, user, conv string) []timeline.Key {
	return append(keys, imsync.Needs(user), entryKey(user, conv))
}

func (s *Service) land(tx *timeline.Tx, user string, p dispatch.Parcel) {
	n, ref := decodeNews(p.Payload)
	updateEntry(tx, user, n)
	s.events.of(n.what).Append(tx, user, ref, p.Preview)
}
