package push_test

import (
	"strconv"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
)

func TestACallWakesPhonesOnlyWhileItRings(t *testing.T) {
	t.Parallel()
	const ringing = 10 * time.Minute
	f := newFakes(t)
	s := Start(t, Sharded, f.option, func(c *Config) { c.Test.Calls.Ring = ringing })
	ann, ben := s.User("ann"), s.User("ben")
	s.Admin().Do("PUT", "/v1/admin/users/ann", M{"name": "Ann"})
	for _, provider := range []string{"apns-voip", "apns", "fcm"} {
		f.register(ben, provider, provider)
	}
	dial := func() Value { return ann.Post("/v1/calls", M{"to": "ben", "video": true, "device": "phone"}) }
	hangUp := func(call Value) { ann.Do("DELETE", "/v1/calls/"+call.At("id").Str(), nil) }
	anything := func(Value) bool { return true }

	tell(ann, "ben", "before")
	call := dial()
	end := must(time.Parse(time.RFC3339, call.At("created_at").Str())).Add(ringing)
	apple := f.next("apns-voip", anything)
	Expect(t, apple.body, M{"call": call.At("id"), "conv": "conv:ann:ben", "caller": "ann", "name": "Ann", "video": true})
	if h := apple.header; h.Get("Apns-Expiration") != strconv.FormatInt(end.Unix(), 10) || h.Get("Apns-Priority") != "10" {
		t.Errorf("the VoIP push has %v", h)
	}
	google := f.next("fcm", func(body Value) bool { return body.At("data", "call").Exists() }).body
	Expect(t, google, M{"notification": nil, "android": M{"priority": "HIGH"}, "data": M{"call": call.At("id"), "caller": "ann", "video": "true"}})
	if ttl := must(time.ParseDuration(google.At("android", "ttl").Str())); ttl > ringing {
		t.Errorf("the data message is kept for %s", ttl)
	}
	hangUp(call)

	release := f.hold("apns-voip")
	held := dial()
	f.awaitHeld(1)
	hangUp(held)
	hangUp(dial())
	last := dial()
	release()
	for _, call := range []Value{held, last} {
		Expect(t, f.next("apns-voip", anything).body, M{"call": call.At("id")})
	}
	tell(ann, "ben", "after")
	expectAlerts(t, f, "apns", "before", "after")
	Expect(t, s.Admin().Post("/v1/admin/push/test", M{"user": "ben"}), M{"results": []M{{"device": "apns"}, {"device": "fcm"}}})
}
