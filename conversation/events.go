package conversation

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
	imsync "github.com/imserver/imserver/sync"
)

// This file fills in chat's references on their way out, to sync and to webhooks. Permission is checked
// here, against the conversation as it is now.

type syncTypes struct{ created, changed, read, delivered, updated, removed *imsync.Type }

func defineSyncTypes(s *imsync.Service) syncTypes {
	return syncTypes{
		created:   s.Define(imsync.Type{Name: "message.created", Needs: messageNeeds, Fill: fillMessage}),
		changed:   s.Define(imsync.Type{Name: "message.updated", Needs: messageNeeds, Fill: fillMessage}),
		read:      s.Define(imsync.Type{Name: "conversation.read", Needs: memberNeeds, Fill: fillMark}),
		delivered: s.Define(imsync.Type{Name: "conversation.delivered", Needs: memberNeeds, Fill: fillMark}),
		updated:   s.Define(imsync.Type{Name: "conversation.updated", Needs: memberNeeds, Fill: fillConversation}),
		removed:   s.Define(imsync.Type{Name: "conversation.removed", Fill: fillRemoval}),
	}
}

func (t syncTypes) of(what happening) *imsync.Type {
	switch what {
	case wasSent, wasAnnounced:
		return t.created
	case wasChanged, wasRecalled:
		return t.changed
	case wasRead:
		return t.read
	case wasDelivered:
		return t.delivered
	case wasRemoved:
		return t.removed
	default:
		return t.updated
	}
}

func memberNeeds(keys []timeline.Key, user string, ref []byte) []timeline.Key {
	r := codec.Reader(ref)
	if c, err := parseConv(r.Text()); err == nil && c.isGroup() {
		return append(keys, c.memberKey(user))
	}
	return keys
}

func messageNeeds(keys []timeline.Key, user string, ref []byte) []timeline.Key {
	r := codec.Reader(ref)
	c, err := parseConv(r.Text())
	if err != nil {
		return keys
	}
	if c.isGroup() {
		keys = append(keys, c.memberKey(user))
	}
	return append(keys, c.messages().EventKey(r.Uint()))
}

// maySee reports whether a user who was sent news of a message may still see it.
func (c conv) maySee(s timeline.Source, user string, seq uint64) bool {
	if !c.isGroup() {
		return true
	}
	m, found := c.findMember(s, user)
	return found && seq > m.Hidden
}

func fillMessage(s timeline.Source, user string, ref []byte) []byte {
	r := codec.Reader(ref)
	c, seq := storedConv(s, r.Text()), r.Uint()
	if !c.maySee(s, user, seq) {
		return nil
	}
	e := c.messages().Event(s, seq)
	if e.Seq == 0 { // which must not pass for redacted: the cursor would move on without it
		s.Fail(fmt.Errorf("%s lacks message %d", c.name, seq))
	}
	return decodeStored(e).render(s, c, user)
}

type markData struct {
	Conv string `json:"conv"`
	User string `json:"user"`
	Seq  uint64 `json:"seq"`
}

func fillMark(s timeline.Source, user string, ref []byte) []byte {
	r := codec.Reader(ref)
	mark := markData{Conv: r.Text(), Seq: r.Uint(), User: r.Text()}
	if !storedConv(s, mark.Conv).maySee(s, user, mark.Seq) {
		return nil
	}
	return timeline.EncodeJSON(s, mark)
}

func fillConversation(s timeline.Source, user string, ref []byte) []byte {
	r := codec.Reader(ref)
	views := describe(s, user, []conv{storedConv(s, r.Text())})
	if views[0] == nil {
		return nil
	}
	return timeline.EncodeJSON(s, views[0])
}

func fillRemoval(s timeline.Source, _ string, ref []byte) []byte {
	r := codec.Reader(ref)
	return timeline.EncodeJSON(s, map[string]string{"conv": r.Text()})
}

type messageRef struct {
	Conv conv   `json:"conv"`
	Seq  uint64 `json:"seq"`
}

type createdWebhook struct {
	Message    jsontext.Value `json:"message"`
	Recipients []recipient    `json:"recipients"`
}

type recipient struct {
	User      string `json:"user"`
	Online    bool   `json:"online"`
	Muted     bool   `json:"muted"`
	Mentioned bool   `json:"mentioned"`
}

func (s *Service) fillCreatedWebhook(ctx context.Context, ref messageRef) (any, error) {
	return timeline.Read(ctx, s.options.Engine, func(v *timeline.View) (any, error) {
		c := ref.Conv
		m := decodeStored(c.messages().Event(v, ref.Seq))
		mentions := m.parse(v).Mentions
		users := slices.DeleteFunc(c.audience(v, ref.Seq), func(user string) bool { return user == m.from })
		c.prefetchMembers(v, users)
		data, online := createdWebhook{Message: m.json}, s.options.Online(ctx, users)
		for i, user := range users {
			if settings, found := c.findMember(v, user); found {
				data.Recipients = append(data.Recipients, recipient{user, online[i], settings.Muted, slices.Contains(mentions, user)})
			}
		}
		return data, nil
	})
}

func (s *Service) fillUpdatedWebhook(ctx context.Context, ref messageRef) (any, error) {
	return timeline.Read(ctx, s.options.Engine, func(v *timeline.View) (any, error) {
		return jsontext.Value(decodeStored(ref.Conv.messages().Event(v, ref.Seq)).json), nil
	})
}
