package account

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Footprint is a place outside a user's own rows that may hold something of theirs, kept so that erasure and
// export need not search. It only suggests: what it led to may be long gone.
type Footprint struct {
	// Sort says which feature reads the rest.
	Sort   string `json:"sort"`
	Name   string `json:"name"`
	Number uint64 `json:"number"`
}

// LoneRecords is the sort of the footprints whose Name is the partition of a lookup, which erasure simply deletes.
const LoneRecords = "record"

// footprintParts keeps a partition small for a user who has liked millions of posts.
const footprintParts = 8

func footprintsIn(user string, part byte) timeline.Partition {
	return Owner(user).Part("footprints/" + strconv.Itoa(int(part)))
}

// numberBytes is what follows the name in a footprint's row.
const numberBytes = 1 + 8

func (f Footprint) key(user string) timeline.Key {
	part := byte(xxhash.Sum64String(f.Name) % footprintParts)
	return footprintsIn(user, part).Key(f.Sort + "/" + f.Name + "\x00" + timeline.ID(f.Number).Row())
}

// Footprints returns up to limit of a user's footprints of one sort, and where to go on from. Those of one
// name come together and in order. It returns none only at the end.
func Footprints(ctx context.Context, db timeline.Reader, user, sort, from string, limit int) (found []Footprint, next string, _ error) {
	var part byte
	var after string
	if from != "" {
		part, after = from[0], from[1:]
	}
	for ; part < footprintParts; part, after = part+1, "" {
		rows, err := db.Scan(ctx, footprintsIn(user, part).Prefix(sort+"/", limit).After(after))
		for _, row := range rows {
			name, number := row.Row[len(sort)+1:len(row.Row)-numberBytes], row.Row[len(row.Row)-8:]
			found, next = append(found, Footprint{sort, name, binary.BigEndian.Uint64([]byte(number))}), string([]byte{part})+row.Row
		}
		if err != nil || len(found) > 0 {
			return found, next, err
		}
	}
	return nil, "", nil
}

// DropFootprints ends an erasure that has followed them all.
func DropFootprints(tx *timeline.Tx, user string) {
	for part := range byte(footprintParts) {
		tx.DeleteRange(footprintsIn(user, part), "a", "\xff")
	}
}

// footprintChange is the payload of the fan-out.
type footprintChange struct {
	Footprint
	removed bool
}

func (r *Registry) landFootprint(tx *timeline.Tx, user string, payload, _ []byte) {
	change := codec.Decode[footprintChange](payload)
	if change.removed {
		change.Delete(tx, user)
	} else {
		r.PutFootprint(tx, user, change.Footprint)
	}
}

// Delete is Unnote for a command that holds the user's slot.
func (f Footprint) Delete(tx *timeline.Tx, user string) { tx.Delete(f.key(user)) }

// PutFootprint is Note for a command that holds the user's slot.
func (r *Registry) PutFootprint(tx *timeline.Tx, user string, f Footprint) {
	tx.Put(f.key(user), nil)
	r.Gained(tx, user)
}

// Note commits the duty to record a footprint. A repeat is harmless.
func (r *Registry) Note(tx *timeline.Tx, user string, f Footprint) {
	r.sendFootprint(tx, []string{user}, footprintChange{f, false})
}

// Unnote takes back a footprint that the same slot noted.
func (r *Registry) Unnote(tx *timeline.Tx, users []string, f Footprint) {
	r.sendFootprint(tx, users, footprintChange{f, true})
}

func (r *Registry) sendFootprint(tx *timeline.Tx, users []string, change footprintChange) {
	r.footprints.Send(tx, users, codec.Encode(change), nil)
}

// NoteRecords notes lookups that erasure would not otherwise find, such as that of a client_id.
func (r *Registry) NoteRecords(tx *timeline.Tx, user string, lookups ...timeline.Key) {
	for _, key := range lookups {
		r.Note(tx, user, Footprint{Sort: LoneRecords, Name: string(key.Partition)})
	}
}
