package timeline

import (
	"strconv"
	"time"

	"github.com/bwmarrin/snowflake"

	"github.com/imserver/imserver/timeline/codec"
)

// An imported item gets an ID of its original time, so that it sorts and ages as if it had been made then.
//
// Snowflakes begin in 2010, and no server issued one before 2016. So those years' IDs stand for all the time
// from 1970: eight milliseconds to each of their own, which the top of the step tells apart. From then on,
// such an ID has a step above any that a writer reaches. The rest of the step is a number that makes it unique.

const (
	squeeze      = 8
	numberBits   = stepBits - 3
	pastNumbers  = 1 << numberBits
	highestSteps = stepMask + 1 - pastNumbers
)

// squeezedIDs is where the IDs that stand for early times end, in their own milliseconds.
func squeezedIDs() int64 { return snowflake.Epoch/(squeeze-1) + 1 }

func isSqueezed(unixMilli int64) bool { return unixMilli < squeezedIDs()*squeeze }

// FirstID is the lowest ID that can be issued at time t.
func FirstID(t time.Time) ID {
	at := max(t.UnixMilli(), 0)
	if isSqueezed(at) {
		return ID(at/squeeze)<<timeShift | ID(at%squeeze)<<numberBits
	}
	return ID(at-snowflake.Epoch) << timeShift
}

// Time returns when the ID was issued, or the original time of what was imported under it.
func (id ID) Time() time.Time {
	own := int64(id >> timeShift)
	if own < squeezedIDs() {
		return time.UnixMilli(own*squeeze + int64(id&stepMask>>numberBits))
	}
	return time.UnixMilli(own + snowflake.Epoch)
}

// pastID issues an ID of a time that is not in the future, and above another of the slot. Where a slot has
// hundreds in one millisecond, they spill into the next.
func (tx *Tx) pastID(slot Slot, at time.Time, above ID) ID {
	for milli := max(at.UnixMilli(), above.Time().UnixMilli()); ; milli++ {
		number, free := tx.takeNumber(slot, milli)
		id := FirstID(time.UnixMilli(milli)) | number
		if !isSqueezed(milli) {
			id |= highestSteps
		}
		if free && id|ID(slot)<<stepBits > above {
			tx.mint.newest = max(tx.mint.newest, id)
			return id | ID(slot)<<stepBits
		}
	}
}

// numbering is how many IDs a slot has issued of one millisecond.
type numbering struct {
	milli int64
	taken ID
}

// takeNumber costs one row for a slot while times only rise, as they do in a sorted import. Those have the
// lower half of the numbers. An earlier time takes from the upper half, and leaves a row of its own.
func (tx *Tx) takeNumber(slot Slot, milli int64) (number ID, free bool) {
	const half = pastNumbers / 2
	owner := slot.Owner("past")
	key, first := owner.Key("latest"), ID(0)
	count := codec.Decode[numbering](tx.Get(key))
	if milli < count.milli {
		key, first = owner.Lookup(strconv.FormatInt(milli, 10)), half
		count = codec.Decode[numbering](tx.Get(key))
	}
	if count.milli != milli {
		count = numbering{milli: milli}
	}
	if count.taken == half {
		return 0, false
	}
	tx.Put(key, codec.Encode(numbering{milli, count.taken + 1}))
	return first + count.taken, true
}
