package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"
)

// pinned returns the frames that the gateway's test holds the server to: those sent, or those received.
func pinned(t *testing.T, direction string) (frames []json.RawMessage) {
	t.Helper()
	fixture, err := os.ReadFile("../gateway/testdata/frames.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(fixture) {
		var step map[string]json.RawMessage
		if err := json.Unmarshal(line, &step); err != nil {
			t.Fatal(err)
		}
		if frame := step[direction]; frame != nil {
			frames = append(frames, frame)
		}
	}
	return frames
}

// A recorder keeps the frame that a link would send as its request after lastID.
type recorder struct {
	link
	frame []byte
}

func (r *recorder) roundTrip(_ context.Context, op operation, data []byte) ([]byte, error) {
	_, r.frame = r.encode(op.name, data)
	return nil, ErrClosed
}

func TestRequestsAreThePinnedFrames(t *testing.T) {
	ctx, r := t.Context(), new(recorder)
	c := &Client{transport: r}
	only := func(_ any, err error) error { return err }
	for _, request := range []struct {
		id   uint64
		make func() error
	}{
		{2, func() error { return only(c.Send(ctx, Draft{To: "bob", ClientID: "c1", Text: "在吗？"})) }},
		{5, func() error { return c.SendTyping(ctx, DirectConv("bob", "alice")) }},
		{2, func() error { return only(watchPresence(ctx, r, []string{"alice"})) }},
		{4, func() error { return c.Follow(ctx, "alice") }},
		{5, func() error { return only(c.Feed(ctx, Home, Paging{})) }},
		{6, func() error { return only(c.CreatePost(ctx, PostDraft{Feed: Home, ClientID: "p1", Text: "news"})) }},
	} {
		r.lastID.Store(request.id - 1)
		if err := request.make(); !errors.Is(err, ErrClosed) {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(pinned(t, "send"), func(f json.RawMessage) bool { return bytes.Equal(f, r.frame) }) {
			t.Errorf("%s is not a pinned frame", r.frame)
		}
	}
}

func TestPinnedPushesBecomeUpdates(t *testing.T) {
	in := newInbox("start")
	for _, text := range pinned(t, "receive") {
		var f frame
		if json.Unmarshal(text, &f) != nil || f.Push == "" {
			continue
		}
		if err := in.push(f); err != nil {
			t.Fatal(err)
		}
	}
	for _, update := range in.queue {
		for i := range update.Events {
			update.Events[i].Data = nil
		}
	}
	at := time.Date(2030, 1, 31, 9, 0, 0, 125e6, time.UTC)
	message := &Message{ID: "1873000000000000001", Conv: "conv:alice:bob", Seq: 1, Version: 1, From: "alice", CreatedAt: at, ClientID: "c1", Text: "在吗？"}
	want := []Update{
		{Cursor: "start", CaughtUp: true, Events: []Event{}},
		{Cursor: "start", CaughtUp: true, Events: []Event{}},
		{Cursor: "<B1>", CaughtUp: true, Events: []Event{{Seq: 1, Type: "message.created", Message: message}}},
		{Cursor: "<B1>", Typing: &Typing{Conv: "conv:alice:bob", User: "alice"}},
		{Cursor: "<B1>", Feed: Home},
		{Cursor: "<B1>", Presence: []Presence{{User: "alice", LastSeen: at.Add(5 * time.Second)}}},
		{Cursor: "<B1>", CaughtUp: true, Events: []Event{}},
	}
	if !reflect.DeepEqual(in.queue, want) {
		t.Errorf("got  %+v\nwant %+v", in.queue, want)
	}
}

func TestWhatALaterServerAddsIsTolerated(t *testing.T) {
	in := newInbox("")
	for _, f := range []frame{
		{Push: "weather", Data: json.RawMessage(`[1]`)},
		{Push: "sync", Data: json.RawMessage(`{"items":[{"seq":7,"type":"call.started","data":{"id":3},"new":1}],"next_cursor":"c","new":1}`)},
	} {
		if err := in.push(f); err != nil {
			t.Fatal(err)
		}
	}
	if len(in.queue) != 1 || string(in.queue[0].Events[0].Data) != `{"id":3}` {
		t.Errorf("got %+v", in.queue)
	}
}
