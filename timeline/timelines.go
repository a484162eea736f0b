package timeline

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	maxKeyBytes   = 512
	maxEventBytes = 96 << 10 // a partition holds 512 events, and should stay under 50 MB
)

// Timelines is all the timelines of a declared kind. Each is named by a key, such as a user's ID or a
// room's: up to 512 bytes of UTF-8 without NUL. One exists from its first event.
type Timelines[E any] struct {
	db     *DB
	kind   *Kind[E]
	spread func(tx *Tx, key string, seq uint64) // nil without a strategy

	watchTurns Turns

	append *Command[appending, appended]
	remove *Command[removal, struct{}]
}

type appending struct {
	Key      string         `json:"key"`
	ClientID string         `json:"client_id"`
	Value    jsontext.Value `json:"value"`
}

type appended struct {
	Seq       uint64 `json:"seq"`
	ID        ID     `json:"id"`
	Duplicate bool   `json:"duplicate"`
}

type removal struct {
	Key string `json:"key"`
	Seq uint64 `json:"seq"`
}

func (ts *Timelines[E]) defineCommands() {
	name := "kind:" + ts.kind.qualifiedName()
	ts.append = Define(ts.db, name+".append", func(in *appending) Plan {
		return Plan{Slot: ts.Owner(in.Key).Slot(), Weight: 1 + len(in.Value)>>10}
	}, ts.runAppend)
	ts.remove = Define(ts.db, name+".remove", func(in *removal) Plan {
		return Plan{Slot: ts.Owner(in.Key).Slot()}
	}, func(tx *Tx, in *removal) (struct{}, error) {
		ts.Of(in.Key).Remove(tx, in.Seq)
		return struct{}{}, nil
	})
}

func checkKey(field, key string) error {
	if len(key) > maxKeyBytes || !utf8.ValidString(key) || strings.ContainsRune(key, 0) {
		return problem.Invalid.Errorf("a %s must be at most %d bytes of UTF-8, without NUL", field, maxKeyBytes)
	}
	return nil
}

// Append adds an event of up to 96 KiB as JSON, and returns once it is durable. The kind's strategy follows.
//
// A repeat with the same clientID stores nothing, and returns the first event as a Duplicate; with another
// value it is an [ErrConflict]. An empty clientID gives no such safety.
func (ts *Timelines[E]) Append(ctx context.Context, key, clientID string, value E) (Event[E], error) {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err == nil && len(encoded) > maxEventBytes {
		err = problem.Invalid.Errorf("an event may be at most %d KiB as JSON", maxEventBytes>>10)
	}
	if err := cmp.Or(checkKey("key", key), checkKey("client ID", clientID), err); err != nil {
		return Event[E]{}, err
	}
	out, err := ts.append.Do(ctx, &appending{key, clientID, encoded})
	if err != nil {
		return Event[E]{}, err
	}
	cursor := ts.cursor(key, Position{Seq: out.Seq, ID: out.ID})
	return Event[E]{Seq: out.Seq, ID: out.ID, Key: key, Value: value, Cursor: cursor, Duplicate: out.Duplicate}, nil
}

func (ts *Timelines[E]) runAppend(tx *Tx, in *appending) (appended, error) {
	seq, duplicate, err := ts.Owner(in.Key).Once(ts.kind.Name, in.ClientID).Do(tx, DigestOf(in.Value), func() (uint64, error) {
		return ts.Add(tx, in.Key, DecodeJSON[E](tx, in.Value)).Seq, nil
	})
	return appended{seq, ts.Of(in.Key).raw.Event(tx, seq).ID, duplicate}, err
}

// Add is Append within a command of the caller's own, which holds the slot of the key's Owner.
func (ts *Timelines[E]) Add(tx *Tx, key string, value E) Event[E] {
	tx.Fail(checkKey("key", key))
	e := ts.Of(key).Append(tx, value)
	ts.grew(tx, key, e.Seq)
	if author := ts.kind.Author(e); author != "" && ts.db.onAuthored != nil {
		ts.db.onAuthored(tx, ts.Of(key).raw, e.Seq, author)
	}
	if ts.spread != nil {
		ts.spread(tx, key, e.Seq)
	}
	return e
}

func (ts *Timelines[E]) grew(tx *Tx, key string, seq uint64) {
	if seq == 1 {
		tx.Put(ts.kind.directory(ts.Owner(key).Slot()).Key(key), nil)
	}
	tx.Publish(bus.Message{Topic: ts.topic(key), Kind: bus.Event, Seq: seq})
}

// Remove takes back the event at seq, there and wherever it was pushed. Its client ID stays used.
func (ts *Timelines[E]) Remove(ctx context.Context, key string, seq uint64) error {
	if err := checkKey("key", key); err != nil {
		return err
	}
	_, err := ts.remove.Do(ctx, &removal{key, seq})
	return err
}

// Of returns the timeline of a key.
func (ts *Timelines[E]) Of(key string) Timeline[E] { return ts.kind.Of(ts.Owner(key)) }

// Owner returns the owner of a key's timeline. The timelines of one key share it, whatever their kinds.
func (ts *Timelines[E]) Owner(key string) Owner { return ts.kind.ownerOf(key) }

// Land implements [Destination].
func (ts *Timelines[E]) Land(tx *Tx, key string, r Reference[E]) {
	ts.grew(tx, key, ts.Of(key).raw.Append(tx, r).Seq)
}

func (ts *Timelines[E]) topic(key string) string {
	return "kind:" + ts.kind.qualifiedName() + ":" + key
}

func (ts *Timelines[E]) authorOf(s Source, owner Owner, stored RawEvent) string {
	e := ts.kind.Of(owner).decode(s, stored)
	if e.reference != nil {
		return "" // it holds nothing of theirs
	}
	return ts.kind.Author(e)
}
