package expiry

import (
	"encoding/binary"
	"sort"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Every send and most reads decode a conversation's settings, so those keep only its latest periods. Once there
// are that many, a row of their own has all of them, at a fixed width so that one can be found without decoding
// the rest. Settings that an earlier format stored may have any number, until they are next written.
//
// A read may get the two rows from different commits. So the row of periods repeats the latest ones, carries
// Expiry.Through for those that it no longer has, and lasts as long as the settings.

const (
	periodsInSettings = 4
	periodBytes       = 4 * 8
)

// PeriodsKey names the row of periods.
func PeriodsKey(c conv.Conv) timeline.Key { return c.Owner.Key("periods") }

// period is a run of messages that were sent under one retention_seconds. That is zero only in a period that
// began because the clock was put back.
type period struct {
	// last is zero until a message is sent under another setting.
	first, last uint64
	// setting has the seconds in its low 32 bits, and above them the side that chose them.
	setting uint64
	// dropped is the last that has been dropped, or the one before first.
	dropped uint64
}

func settingOf(seconds uint64, by conv.Side) uint64 { return uint64(by)<<32 | seconds }

func (p period) seconds() uint64 { return uint64(uint32(p.setting)) }

func (p period) side() conv.Side { return conv.Side(p.setting >> 32) }

func (p period) holds(seq uint64) bool { return p.first <= seq && (seq <= p.last || p.last == 0) }

// life is that of its messages, given the server's retention.
func (p period) life(retention time.Duration) time.Duration {
	own := time.Duration(p.seconds()) * time.Second
	if retention == 0 || own == 0 {
		return max(own, retention)
	}
	return min(own, retention)
}

func latestPeriods(x conv.Expiry) (latest []period) {
	for rest := []byte(x.Periods); len(rest) > 0; {
		var p period
		p, rest = codec.DecodeFront[period](rest)
		latest = append(latest, p)
	}
	return latest
}

// periodRow is the periods of that row.
type periodRow []byte

func (row periodRow) at(i int) period {
	word := func(n int) uint64 { return binary.BigEndian.Uint64(row[i*periodBytes+8*n:]) }
	return period{word(0), word(1), word(2), word(3)}
}

// before counts the periods that begin before a message.
func (row periodRow) before(seq uint64) int {
	return sort.Search(len(row)/periodBytes, func(i int) bool { return row.at(i).first >= seq })
}

// periodsOf returns all of a conversation's periods, and its Expiry.Through.
func periodsOf(s timeline.Source, c conv.Conv) (all []period, through uint64) {
	x := c.Settings(s).Expiry
	latest := latestPeriods(x)
	if len(latest) < periodsInSettings {
		return latest, x.Through
	}
	through, row := codec.DecodeFront[uint64](s.Get(PeriodsKey(c)))
	for i := range periodRow(row).before(latest[0].first) {
		all = append(all, periodRow(row).at(i))
	}
	return append(all, latest...), max(through, x.Through)
}

// periodAt is periodsOf for one message. It returns the zero period if none holds it.
func periodAt(s timeline.Source, c conv.Conv, seq uint64) (_ period, through uint64) {
	x := c.Settings(s).Expiry
	candidates := latestPeriods(x)
	if len(candidates) >= periodsInSettings && seq < candidates[0].first {
		var row periodRow
		through, row = codec.DecodeFront[uint64](s.Get(PeriodsKey(c)))
		if n := row.before(seq + 1); n > 0 {
			candidates = []period{row.at(n - 1)}
		}
	}
	through = max(through, x.Through)
	for _, p := range candidates {
		if p.holds(seq) {
			return p, through
		}
	}
	return period{}, through
}

func putPeriods(tx *timeline.Tx, c conv.Conv, all []period, through uint64) {
	if max(len(all), len(latestPeriods(c.Settings(tx).Expiry))) >= periodsInSettings {
		row := codec.Encode(through)
		for _, p := range all {
			for _, word := range [...]uint64{p.first, p.last, p.setting, p.dropped} {
				row = binary.BigEndian.AppendUint64(row, word)
			}
		}
		tx.Put(PeriodsKey(c), row)
	}
	var latest []byte
	for _, p := range all[max(len(all)-periodsInSettings, 0):] {
		latest = append(latest, codec.Encode(p)...)
	}
	c.ChangeSettings(tx, func(set *conv.Settings) { set.Expiry.Periods, set.Expiry.Through = string(latest), through })
}
