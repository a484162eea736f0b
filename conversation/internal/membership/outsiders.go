package membership

import (
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

const MaxBans = 100_000

// Bans has a row for each user who is kept out, until the ban is removed.
func Bans(c conv.Conv) timeline.Partition { return c.Owner.Part("bans") }

type Ban struct {
	Until   api.Time // 0 for good
	Unknown codec.Rest
}

func (b Ban) Holds(now time.Time) bool { return b.Until == 0 || b.Until > api.TimeOf(now) }

func IsBanned(tx *timeline.Tx, c conv.Conv, user string) bool {
	if c.Settings(tx).Bans == 0 {
		return false
	}
	record := tx.Get(Bans(c).Key(user))
	return record != nil && codec.Decode[Ban](record).Holds(tx.Now())
}

func DropBan(tx *timeline.Tx, c conv.Conv, user string) {
	if key := Bans(c).Key(user); c.Settings(tx).Bans > 0 && tx.Get(key) != nil {
		tx.Delete(key)
		c.ChangeSettings(tx, func(set *conv.Settings) { set.Bans-- })
	}
}

const (
	// Pending is the role of one who has asked to join, and has no access.
	Pending     = "pending"
	MaxRequests = 10_000
)

// Requests has an empty row for each user who has asked to join.
func Requests(c conv.Conv) timeline.Partition { return c.Owner.Part("requests") }

func HasAsked(s timeline.Source, c conv.Conv, user string) bool {
	return c.Settings(s).Requests > 0 && s.Get(Requests(c).Key(user)) != nil
}

// DropRequest reports whether there was one.
func DropRequest(tx *timeline.Tx, c conv.Conv, user string) bool {
	if !HasAsked(tx, c, user) {
		return false
	}
	tx.Delete(Requests(c).Key(user))
	c.ChangeSettings(tx, func(set *conv.Settings) { set.Requests-- })
	return true
}
