package push

import (
	"cmp"

	"github.com/imserver/imserver/call"
	"github.com/imserver/imserver/push/internal/provider"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// carries reports whether a device's provider takes a type of item. iOS stops an app that is sent a VoIP push
// and shows no call, so such a device gets nothing else.
func (d device) carries(t itemType) bool {
	return d.Provider == fcm || (d.Provider == apnsVoIP) == (t == ringItem)
}

// composeRing is compose for a call, which is worth a push only while it rings.
func composeRing(s timeline.Source, calls *call.Service, user string, it item) (p provider.Push, due bool) {
	c, until, isRinging := calls.Ringing(s, user, timeline.ID(it.Seq))
	if !isRinging {
		return p, false
	}
	caller, _ := account.Get(s, c.From)
	return provider.Push{
		Title: cmp.Or(caller.Name, c.From), Conv: c.Conv, Expires: until, Ring: &provider.Ring{Call: c.ID.String(), Caller: c.From, Video: c.Video},
	}, true
}
