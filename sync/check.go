package sync

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of sync timelines.
func (s *Service) Rules() check.Rules {
	return check.Rules{Patches: map[string]check.Patch{events.Name: check.Trim}}
}

// Expire ends every cursor of a user, when what they were told or were owed is lost.
func Expire(tx *timeline.Tx, user string) {
	t := events.Of(account.Owner(user))
	check.Trim(tx, check.Hole{Owner: t.Owner(), Kind: events.Name, Last: t.Next(tx).Seq})
}
