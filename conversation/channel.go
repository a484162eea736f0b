package conversation

import (
	"context"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A channel is pulled. Beside its messages it has a timeline of changes, which is to it what sync is to a
// user, and each change goes once to each node that has a member connected.

// change is a new message, or with a version, a changed one.
type change struct{ seq, version uint64 }

var changeKind = timeline.Kind[change]{Name: "changes", Author: timeline.Nobody[change], Layout: &timeline.Layout[change]{
	Encode: codec.Encode[change], Decode: codec.Decode[change], Directory: channelsIn,
	Owner: func(name string) timeline.Owner {
		c, _ := parseConv(name) // channelsIn holds only names that were checked
		return c.owner
	},
}}

func (c conv) changes() timeline.Timeline[change] { return changeKind.Of(c.owner) }

// channelsIn has an empty row for each channel of a slot.
func channelsIn(slot timeline.Slot) timeline.Partition { return slot.Owner("channels").Home() }

func (c conv) topic() string { return c.name }

type channelState struct {
	members int64
	// unsettled is those whose standing has changed since the last change, and goes out with the next.
	unsettled userSet
	Later     codec.Rest
}

func (c conv) channelStateKey() timeline.Key { return c.owner.Key("channel") }

func (c conv) channelState(s timeline.Source) channelState {
	return codec.Decode[channelState](s.Get(c.channelStateKey()))
}

func (c conv) changeChannelState(tx *timeline.Tx, change func(*channelState)) {
	state := c.channelState(tx)
	change(&state)
	tx.Put(c.channelStateKey(), codec.Encode(state))
}

func (c conv) resize(tx *timeline.Tx, by int) {
	c.changeChannelState(tx, func(state *channelState) { state.members += int64(by) })
}

// unsettle makes a user's connections read their standing again before they are pushed anything more.
func (c conv) unsettle(tx *timeline.Tx, user string) {
	if before := c.channelState(tx).unsettled; before != everyone {
		c.changeChannelState(tx, func(state *channelState) { state.unsettled = before.with(user) })
	}
}

// userSet is four bytes of hash for each of some users. It may seem to hold others too, but lacks none.
type userSet string

const everyone userSet = "*"

const (
	maxUserSet  = 4096
	userSetHash = 4
)

func hashOf(user string) uint32 { return uint32(xxhash.Sum64String(user)) }

func (set userSet) with(user string) userSet {
	if len(set) >= maxUserSet*userSetHash {
		return everyone
	}
	return userSet(binary.BigEndian.AppendUint32([]byte(set), hashOf(user)))
}

// test returns a function that says whether the set holds a hash.
func (set userSet) test() func(hash uint32) bool {
	hashes := make(map[uint32]bool, len(set)/userSetHash)
	for rest := []byte(set); len(rest) >= userSetHash; rest = rest[userSetHash:] {
		hashes[binary.BigEndian.Uint32(rest)] = true
	}
	return func(hash uint32) bool { return set == everyone || hashes[hash] }
}

// channelHint is the data of a bus message on a channel's topic, whose Seq is that of the latest change.
type channelHint struct {
	change
	unsettled userSet
	// body is a Message as nobody in particular sees it, or the frame of a part. It is empty if it must be read.
	body []byte
}

// channels serves the changes of channels.
type channels struct {
	db       *timeline.DB
	hub      *bus.Hub
	declared *timeline.Timelines[change]
}

func newChannels(o Options) *channels {
	kept := changeKind
	kept.Retention = o.Retention
	timeline.Declare(o.DB, seatKind)
	return &channels{o.DB, o.Hub, timeline.Declare(o.DB, kept)}
}

func (cs *channels) emit(tx *timeline.Tx, c conv, what change, m stored) {
	e, hint := c.changes().Append(tx, what), channelHint{what, c.channelState(tx).unsettled, m.json}
	if what.version != 0 && m.is(isStreaming) {
		hint.body = nil
	}
	if hint.unsettled != "" {
		c.changeChannelState(tx, func(state *channelState) { state.unsettled = "" })
	}
	tx.Publish(bus.Message{Topic: c.topic(), Kind: bus.Event, Seq: e.Seq, ID: uint64(e.ID), Data: codec.Encode(hint)})
}

func (cs *channels) emitPart(tx *timeline.Tx, c conv, seq uint64, frame []byte) {
	hint := channelHint{change{seq: seq}, c.channelState(tx).unsettled, frame}
	tx.Publish(bus.Message{Topic: c.topic(), Kind: bus.Frame, Seq: c.changes().Head(tx).Seq, Data: codec.Encode(hint)})
}

type channelEvent struct {
	Seq  uint64         `json:"seq" doc:"1, 2, 3… within the channel's changes."`
	Type string         `json:"type" is:"enum=message.created|message.updated|superseded|redacted"`
	Data jsontext.Value `json:"data" doc:"A Message, or for the last two types, an empty object."`
}

func (what change) eventType() string {
	if what.version == 0 {
		return messageCreated
	}
	return messageUpdated
}

type channelPage struct {
	Conv conv `json:"conv"`
	api.List[channelEvent]
}

const channelPush api.Push[channelPage] = "channel"

// cursors are the same for every member, so that one frame can serve them all.
func (c conv) cursors() api.Cursors[timeline.Position] {
	return api.CursorsOf[timeline.Position]("changes", c.name)
}

// read returns the changes after a position as a member sees them now, and the position of the last.
func (cs *channels) read(s timeline.Source, a actor, after timeline.Position, limit int) (channelPage, timeline.Position) {
	c, window := a.Conv, timeline.After(after.Seq)
	window.Last = after
	found := timeline.Paginate(s, c.changes(), window, limit, func(e timeline.Event[change]) (channelEvent, int) {
		filled := channelEvent{e.Seq, imsync.Superseded, jsontext.Value("{}")}
		if isSuperseded(s, seqRef{c.name, e.Value.seq, e.Value.version}) {
			return filled, 64
		}
		filled.Type = imsync.Redacted
		if data := a.toldMessage(s, e.Value.seq); data != nil {
			filled.Type, filled.Data = e.Value.eventType(), data
		}
		return filled, 64 + len(filled.Data)
	})
	return channelPage{c, api.List[channelEvent]{Items: found.Items, NextCursor: c.cursors().At(found.Rest.Last), HasMore: found.More}}, found.Rest.Last
}

type channelSyncRequest struct {
	convRequest
	api.Page
	api.Wait
}

var errChannelExpired = problem.CursorExpired.Errorf("changes after this cursor are gone: take cursor=now and list the messages again")

func (s *Service) syncChannel(ctx context.Context, caller api.Caller, r *channelSyncRequest) (channelPage, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err == nil && who.Conv.kind != channel {
		err = problem.Invalid.Errorf("only a channel has a sync of its own")
	}
	if err != nil {
		return channelPage{}, err
	}
	var from *timeline.Position // fixed by the first look, or "now" would move on
	return api.LongPoll(ctx, s.options.Hub, who.Conv.topic(), r.Wait, func(ctx context.Context) (channelPage, bool, error) {
		page, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (page channelPage, _ error) {
			who.Conv.changes().Head(v) // before the member, so that nothing after a removal is read
			if _, err := who.member(v); err != nil {
				return page, err
			}
			if from == nil {
				at, err := api.Locate(v, s.channels.declared.Of(who.Conv.name), who.Conv.cursors(), r.Cursor, errChannelExpired)
				if err != nil {
					return page, err
				}
				from = &at
			}
			page, _ = s.channels.read(v, who, *from, r.Size())
			return page, nil
		})
		return page, len(page.Items) > 0, err
	})
}
