package erasure

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// This file is the part for the kinds that a program declares. A footprint is a run of one timeline's events.

const (
	eventsSort   = "events"
	eventsPerRun = 128
)

func timelineAt(f account.Footprint) timeline.RawTimeline {
	owner, name, _ := strings.Cut(f.Name, "\x00")
	return timeline.RawTimeline{Owner: timeline.Owner(owner), Name: name}
}

// notedKey names the last run in which an author's footprint was noted.
func notedKey(t timeline.RawTimeline, author string) timeline.Key {
	return t.Owner.Part("author/" + author).Key(t.Name)
}

type exportedEvent struct {
	Kind string      `json:"kind"`
	Key  string      `json:"key"`
	Seq  uint64      `json:"seq"`
	ID   timeline.ID `json:"id"`
	// Value is the event's JSON, or the bytes of a kind that has a layout of its own.
	Value any `json:"value"`
}

type kinds struct {
	db     *timeline.DB
	remove *timeline.Command[userFootprint, api.Empty]
}

func ownKinds(db *timeline.DB, accounts *account.Registry) personal.Part {
	k := &kinds{db: db}
	k.db.OnAuthored(func(tx *timeline.Tx, t timeline.RawTimeline, seq uint64, author string) {
		run := seq / eventsPerRun
		if api.CheckID("author", author) == nil && codec.Decode[uint64](tx.Get(notedKey(t, author))) != run+1 {
			tx.Put(notedKey(t, author), codec.Encode(run+1))
			accounts.Note(tx, author, account.Footprint{Sort: eventsSort, Name: string(t.Owner) + "\x00" + t.Name, Number: run})
		}
	})
	k.remove = timeline.Define(db, "user.erase_events", func(in *userFootprint) timeline.Plan {
		return personal.Plan(timelineAt(in.Footprint).Owner.Slot(), eventsPerRun)
	}, k.runRemove)
	return personal.Part{Name: "events", Export: personal.ExportAt(db, eventsSort, k.export), Erase: personal.EraseAt(db, eventsSort,
		func(ctx context.Context, user string, f account.Footprint) error {
			_, err := k.remove.Do(ctx, &userFootprint{User: user, Footprint: f})
			return err
		})}
}

// authored returns the user's events in a run.
func (k *kinds) authored(s timeline.Source, user string, f account.Footprint) []timeline.RawEvent {
	t := timelineAt(f)
	kind, declared := k.db.KindOf(t)
	if !declared {
		s.Fail(fmt.Errorf("the user wrote events of the kind %s, which this program does not declare", t.Name))
		return nil
	}
	first, head := f.Number*eventsPerRun, t.Head(s)
	return slices.DeleteFunc(t.Events(s, max(first, head.Floor+1), min(first+eventsPerRun-1, head.Seq)), func(e timeline.RawEvent) bool {
		return len(e.Body) == 0 || kind.Author(s, t.Owner, e) != user
	})
}

func (k *kinds) runRemove(tx *timeline.Tx, in *userFootprint) (api.Empty, error) {
	t := timelineAt(in.Footprint)
	for _, e := range k.authored(tx, in.User, in.Footprint) {
		t.Put(tx, timeline.RawEvent{Seq: e.Seq, ID: e.ID})
	}
	tx.Delete(notedKey(t, in.User))
	return api.Empty{}, nil
}

func (k *kinds) export(s timeline.Source, user string, f account.Footprint, write personal.Writer) error {
	t := timelineAt(f)
	for _, e := range k.authored(s, user, f) {
		exported := exportedEvent{t.Name, strings.TrimPrefix(t.Owner.Name(), timeline.KeyedPrefix), e.Seq, e.ID, e.Body}
		if jsontext.Value(e.Body).IsValid() {
			exported.Value = jsontext.Value(e.Body)
		}
		if err := write("event", exported); err != nil {
			return err
		}
	}
	return nil
}
