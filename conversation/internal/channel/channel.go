// Package channel serves the changes of channels. Beside its messages a channel has a timeline of changes, which
// is to it what sync is to a user, and each change goes once to each node that has a member connected.
package channel

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

func topicOf(c conv.Conv) string { return c.Name }

// hint is the data of a bus message on a channel's topic, whose Seq is that of the latest change.
type hint struct {
	conv.Change
	// body is a Message as nobody in particular sees it, or the frame of a chunk. It is empty if it must be read.
	body []byte
}

// Service serves the changes of channels.
type Service struct {
	db       *timeline.DB
	declared *timeline.Timelines[conv.Change]
	show     func(timeline.Source, membership.Actor, uint64) []byte
}

// New keeps changes for as long as retention. show returns a message as a member sees it now, or nil if they do not.
func New(db *timeline.DB, retention time.Duration, show func(s timeline.Source, who membership.Actor, seq uint64) []byte) *Service {
	kept := conv.ChangeKind
	kept.Retention = retention
	return &Service{db, timeline.Declare(db, kept), show}
}

// Emit appends a change, and publishes it for the members who are connected.
func Emit(tx *timeline.Tx, c conv.Conv, what conv.Change, m conv.Stored) {
	what.Stale = string(membership.TakeStale(tx, c))
	tx.Publish(hintOf(c, c.Changes().Append(tx, what), m))
}

func hintOf(c conv.Conv, e timeline.Event[conv.Change], m conv.Stored) bus.Message {
	hint := hint{e.Value, m.JSON}
	if m.Is(conv.IsStreaming) && (hint.Version != 0 || m.Version() > 1) {
		hint.body = nil
	}
	return bus.Message{Topic: topicOf(c), Kind: bus.Event, Seq: e.Seq, ID: uint64(e.ID), Data: codec.Encode(hint)}
}

// EmitChunk publishes the frame of a chunk of a streamed message.
func EmitChunk(tx *timeline.Tx, c conv.Conv, seq uint64, frame []byte) {
	hint := hint{conv.Change{Seq: seq, Stale: string(membership.ChannelStateOf(tx, c).Stale)}, frame}
	tx.Publish(bus.Message{Topic: topicOf(c), Kind: bus.Frame, Seq: c.Changes().Head(tx).Seq, Data: codec.Encode(hint)})
}

type event struct {
	Seq  uint64         `json:"seq" doc:"1, 2, 3… within the channel's changes."`
	Type string         `json:"type" is:"enum=message.created|message.updated|superseded|redacted"`
	Data jsontext.Value `json:"data" doc:"A Message, or for the last two types, an empty object."`
}

func eventType(what conv.Change) string {
	if what.Version == 0 {
		return conv.MessageCreated
	}
	return conv.MessageUpdated
}

type Page struct {
	Conv conv.Conv `json:"conv"`
	api.List[event]
}

const Push api.Push[Page] = "channel"

// cursorsOf are the same for every member, so that one frame can serve them all.
func cursorsOf(c conv.Conv) api.Cursors[timeline.Position] {
	return api.CursorsOf[timeline.Position]("changes", c.Name)
}

// read returns the changes after a position as a member sees them now, and the position of the last.
func (cs *Service) read(s timeline.Source, a membership.Actor, after timeline.Position, limit int) (Page, timeline.Position) {
	c, window := a.Conv, timeline.After(after.Seq)
	window.Last = after
	found := timeline.Paginate(s, c.Changes(), window, limit, func(e timeline.Event[conv.Change]) (event, int) {
		filled := event{e.Seq, imsync.Superseded, jsontext.Value("{}")}
		if conv.IsSuperseded(s, conv.SeqRef{Conv: c.Name, Seq: e.Value.Seq, Version: e.Value.Version}) {
			return filled, 64
		}
		filled.Type = imsync.Redacted
		if data := cs.show(s, a, e.Value.Seq); data != nil {
			filled.Type, filled.Data = eventType(e.Value), data
		}
		return filled, 64 + len(filled.Data)
	})
	return Page{c, api.List[event]{Items: found.Items, NextCursor: cursorsOf(c).At(found.Rest.Last), HasMore: found.More}}, found.Rest.Last
}

var errChannelExpired = problem.CursorExpired.Errorf("changes after this cursor are gone: take cursor=now and list the messages again")

// Sync returns a member the changes after a cursor, and may wait for some.
func (cs *Service) Sync(ctx context.Context, who membership.Actor, r api.Page, wait api.Wait) (Page, error) {
	var from *timeline.Position // fixed by the first look, or "now" would move on
	return api.LongPoll(ctx, cs.db.Hub(), topicOf(who.Conv), wait, func(ctx context.Context) (Page, bool, error) {
		page, err := timeline.Read(ctx, cs.db, func(v *timeline.View) (page Page, _ error) {
			who.Conv.Changes().Head(v) // before the member, so that nothing after a removal is read
			if _, err := who.Member(v); err != nil {
				return page, err
			}
			if from == nil {
				at, err := api.Locate(v, cs.declared.Of(who.Conv.Name), cursorsOf(who.Conv), r.Cursor, errChannelExpired)
				if err != nil {
					return page, err
				}
				from = &at
			}
			page, _ = cs.read(v, who, *from, r.Size())
			return page, nil
		})
		return page, len(page.Items) > 0, err
	})
}
func (event) Schema() api.Schema { return api.Schema{Name: "ChannelEvent"} }
func (Page) Schema() api.Schema  { return api.Schema{Name: "ChannelPage"} }
