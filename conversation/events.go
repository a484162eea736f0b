package conversation

import (
	"fmt"

	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// This file fills in chat's references on their way out to sync. Permission is checked here, against the
// conversation as it is now.

const (
	messageCreated = "message.created"
	messageUpdated = "message.updated"
)

// syncTypes has the type of the event that each sort of news lands as.
type syncTypes [wasRequested + 1]*imsync.Type

func defineSyncTypes(s *imsync.Service) syncTypes {
	created := s.Define(imsync.Type{Name: messageCreated, Data: shownMessage{}, Fill: fillMessage})
	changed := s.Define(imsync.Type{Name: messageUpdated, Data: shownMessage{}, Fill: fillMessage, Superseded: func(from timeline.Source, ref []byte) bool {
		return isSuperseded(from, codec.Decode[seqRef](ref))
	}})
	updated := s.Define(imsync.Type{Name: "conversation.updated", Data: view{}, Fill: fillConversation})
	return syncTypes{
		wasSent: created, wasAnnounced: created, wasChanged: changed, wasRecalled: changed,
		wasConfigured: updated, wasUpdated: updated, wasJoined: updated, wasCleared: updated,
		wasRead:      s.Define(imsync.Type{Name: "conversation.read", Data: markData{}, Fill: fillMark}),
		wasDelivered: s.Define(imsync.Type{Name: "conversation.delivered", Data: markData{}, Fill: fillMark}),
		wasRemoved:   s.Define(imsync.Type{Name: "conversation.removed", Data: convRequest{}, Fill: fillRemoval}),
		wasHidden:    s.Define(imsync.Type{Name: "message.hidden", Data: messageRef{}, Fill: fillHidden}),
		wasRequested: s.Define(imsync.Type{Name: "member.requested", Data: actor{}, Fill: fillRequest}),
	}
}

// seqRef is the reference of most of chat's sync events.
type seqRef struct {
	conv         string
	seq, version uint64
}

func fillMessage(s timeline.Source, user string, ref []byte) []byte {
	to := codec.Decode[seqRef](ref)
	return actor{storedConv(s, to.conv), user}.toldMessage(s, to.seq)
}

// toldMessage returns a message that the actor was told of, or nil if they are no longer shown it.
func (a actor) toldMessage(s timeline.Source, seq uint64) []byte {
	e := a.Conv.messages().Event(s, seq)
	if !a.maySee(s, seq) {
		return nil
	}
	if e.Seq == 0 { // which must not pass for redacted: the cursor would move on without it
		s.Fail(fmt.Errorf("%s lacks message %d", a.Conv.name, seq))
	}
	return storedOf(e).render(s, a.Conv, a.User)
}

type markData struct {
	Conv string `json:"conv" is:"as=Conv"`
	Seq  uint64 `json:"seq"`
	User string `json:"user" is:"user"`
}

func fillMark(s timeline.Source, user string, ref []byte) []byte {
	mark := codec.Decode[markData](ref)
	if m, found := storedConv(s, mark.Conv).findMember(s, user); !found || mark.Seq <= m.Hidden {
		return nil
	}
	return timeline.EncodeJSON(s, mark)
}

func fillConversation(s timeline.Source, user string, ref []byte) []byte {
	v, err := actor{storedConv(s, codec.Decode[seqRef](ref).conv), user}.describe(s)
	if err != nil {
		return nil
	}
	return timeline.EncodeJSON(s, v)
}

func fillRemoval(s timeline.Source, _ string, ref []byte) []byte {
	return timeline.EncodeJSON(s, convRequest{codec.Decode[seqRef](ref).conv})
}

func fillHidden(s timeline.Source, _ string, ref []byte) []byte {
	to := codec.Decode[seqRef](ref)
	return timeline.EncodeJSON(s, messageRef{storedConv(s, to.conv), to.seq})
}

func fillRequest(s timeline.Source, user string, ref []byte) []byte {
	asked := codec.Decode[markData](ref)
	c := storedConv(s, asked.Conv)
	if m, found := c.findMember(s, user); !found || m.Role < roleAdmin {
		return nil
	}
	return timeline.EncodeJSON(s, actor{c, asked.User})
}
