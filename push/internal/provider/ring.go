package provider

import (
	"strconv"

	"github.com/sideshow/apns2"
)

// Ring makes a push one that wakes an app for a call, and shows nothing by itself. Its Title is the caller's name.
type Ring struct {
	Call, Caller string
	Video        bool
}

func (a *apns) voipNotification(to Address, p Push) *apns2.Notification {
	return &apns2.Notification{
		DeviceToken: to.Token, Topic: a.topic + ".voip", Expiration: p.Expires, PushType: apns2.PushTypeVOIP, Priority: apns2.PriorityHigh,
		Payload: object{"aps": object{}, "call": p.Ring.Call, "conv": p.Conv, "caller": p.Ring.Caller, "name": p.Title, "video": p.Ring.Video},
	}
}

// fcmRing has no notification, so Android hands it to the app at once.
func fcmRing(to Address, p Push) object {
	ttl := strconv.Itoa(p.secondsLeft())
	return object{
		"token":   to.Token,
		"data":    object{"call": p.Ring.Call, "conv": p.Conv, "caller": p.Ring.Caller, "name": p.Title, "video": strconv.FormatBool(p.Ring.Video)},
		"android": object{"priority": "HIGH", "ttl": ttl + "s"},
		"apns":    object{"headers": object{"apns-expiration": strconv.FormatInt(p.Expires.Unix(), 10)}},
		"webpush": object{"headers": object{"TTL": ttl}},
	}
}
