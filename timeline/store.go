package timeline

import "github.com/imserver/imserver/internal/core"

// Slots is how many slots there are. It is part of the stored format and of every ID.
const Slots = core.Slots

// Where things are stored.
type (
	// Slot is the unit of ownership: all that one slot holds can change in one commit.
	Slot = core.Slot
	// Owner is whoever some timelines and records belong to, such as a user or a conversation.
	Owner = core.Owner
	// Partition is a run of an owner's rows that can be scanned in order. Its size must be bounded.
	Partition = core.Partition
	// Key names one row of a partition.
	Key = core.Key
	// Range is some rows of a partition.
	Range = core.Range
	// Row is one result of a scan.
	Row = core.Row
	// ID is a snowflake, unique in a store. It gives the time and the slot that it was issued in.
	ID = core.ID
)

// NewOwner returns the owner of this name, in the slot that the name hashes to. The name has no NUL.
func NewOwner(name string) Owner { return core.NewOwner(name) }

// SlotOf returns the slot that a name hashes to.
func SlotOf(name string) Slot { return core.SlotOf(name) }

// The port that storage/pebble and storage/cassandra implement. A later release may add methods to it, so a
// program's own Store should embed one of theirs.
type (
	// Store is sorted rows in partitions, with atomic commits for each shard.
	Store = core.Store
	// Reader reads what is durable. It sees every commit that was acknowledged before the read began.
	Reader = core.Reader
	// Sharding is how a store's slots are divided into shards.
	Sharding = core.Sharding
	// Journal commits for one shard, until another claims it.
	Journal = core.Journal
	// Write is one change in a commit.
	Write = core.Write
)

// The two ways in which a commit is known not to have been made.
var (
	ErrRefused = core.ErrRefused
	ErrFenced  = core.ErrFenced
)
