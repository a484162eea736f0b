package sync

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of sync timelines.
func (s *Service) Rules() check.Rules {
	return check.Rules{Patches: map[string]check.Patch{events.Name: expireThrough}}
}

// Expire ends every cursor of a user, for a repair that takes back what they were told.
func Expire(tx *timeline.Tx, user string) {
	t := events.Of(account.Owner(user))
	expireThrough(tx, check.Hole{Owner: t.Owner(), Kind: events.Name, Last: t.Next(tx).Seq})
}

// expireThrough treats a hole as retention would, so a client that would miss an event is told to list again.
func expireThrough(tx *timeline.Tx, h check.Hole) {
	for floor := uint64(0); floor < h.Last && !tx.Failed(); {
		floor = events.Of(h.Owner).Trim(tx, h.Last)
	}
}
