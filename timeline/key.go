package timeline

import (
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Slots is how many slots there are. It is part of the stored format and of every ID.
const Slots = 1024

// Slot is the unit of ownership: all that one slot holds can change in one commit.
type Slot uint16

// Shard returns the shard that holds the slot.
func (s Slot) Shard(shards int) int { return int(s) % shards }

const slotDigits = "0123456789abcdefghijklmnopqrstuv"

// Owner is whoever a timeline or record belongs to, such as a user or a conversation.
// It is two base-32 digits of slot and then a name with no NUL in it.
type Owner string

// NewOwner returns the owner of this name, in the slot that the name hashes to.
func NewOwner(name string) Owner { return SlotOf(name).Owner(name) }

// SlotOf returns the slot that a name hashes to.
func SlotOf(name string) Slot { return Slot(xxhash.Sum64String(name) % Slots) }

// Owner returns the owner of this name in this slot.
func (s Slot) Owner(name string) Owner {
	return Owner(append(append(make([]byte, 0, 64), slotDigits[s>>5], slotDigits[s&31]), name...))
}

// Slot returns the owner's slot.
func (o Owner) Slot() Slot { return Partition(o).Slot() }

// Name returns the name that the owner was made from.
func (o Owner) Name() string { return string(o[2:]) }

// Home is the owner's first partition, for its heads and for records whose number is limited.
func (o Owner) Home() Partition { return Partition(o) }

// Key names a record in the owner's home partition.
func (o Owner) Key(row string) Key { return Key{Partition(o), row} }

// Part names a further partition of the owner, for what would let its home grow without limit.
func (o Owner) Part(name string) Partition { return Partition(string(o) + "\x00" + name) }

// Lookup names a record that has a partition to itself, such as an idempotency key.
// An owner may have any number of them. Writers do not cache them.
func (o Owner) Lookup(name string) Key { return Key{Partition: o.Part(name)} }

// Partition is a run of rows that can be scanned in order. Its size must be bounded.
type Partition string

// Valid reports whether the partition begins with a slot, as all do that an Owner has named.
func (p Partition) Valid() bool { return len(p) >= 2 && strings.Trim(string(p[:2]), slotDigits) == "" }

// Slot returns the slot of the partition's owner.
func (p Partition) Slot() Slot {
	return digitValue(p[0])<<5 | digitValue(p[1])
}

func digitValue(digit byte) Slot {
	if digit >= 'a' {
		return Slot(digit-'a'+10) & 31
	}
	return Slot(digit-'0') & 31
}

// Owner returns the partition's owner.
func (p Partition) Owner() Owner {
	owner, _, _ := strings.Cut(string(p), "\x00")
	return Owner(owner)
}

// Key names a row of the partition.
func (p Partition) Key(row string) Key { return Key{p, row} }

// Prefix is the range of the rows that start with prefix.
func (p Partition) Prefix(prefix string, limit int) Range {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return Range{Partition: p, From: prefix, Until: string(end), Limit: limit}
}

// Key names one row. Both halves are arbitrary bytes.
type Key struct {
	Partition Partition
	Row       string
}

// IsLookup reports whether the key came from Owner.Lookup.
func (k Key) IsLookup() bool { return k.Row == "" }

// Range is the first Limit rows of a partition in [From, Until), or with Reverse the last, last first.
// An empty Until means the partition's end.
type Range struct {
	Partition   Partition
	From, Until string
	Reverse     bool
	Limit       int
}

// After narrows the range to what follows row in its direction. An empty row changes nothing.
func (r Range) After(row string) Range {
	switch {
	case row == "":
	case !r.Reverse:
		r.From = max(r.From, row+"\x00")
	case r.Until == "" || row < r.Until:
		r.Until = row
	}
	return r
}

func (r Range) holds(k Key) bool {
	return k.Partition == r.Partition && k.Row >= r.From && (r.Until == "" || k.Row < r.Until)
}
