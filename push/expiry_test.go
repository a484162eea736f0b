package push_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// expectEnd checks each way in which the next push to "apns", "fcm" and "webpush" says how long it may be kept.
// The pushes were made after began.
func expectEnd(t *testing.T, f *fakes, began, end time.Time) {
	t.Helper()
	apple, google, web := f.alert("apns"), f.alert("fcm"), f.alert("webpush")
	for _, at := range []string{apple.header.Get("Apns-Expiration"), google.body.At("apns", "headers", "apns-expiration").Str()} {
		if at != strconv.FormatInt(end.Unix(), 10) {
			t.Errorf("a push expires at %s, want %d", at, end.Unix())
		}
	}
	for _, ttl := range []string{
		strings.TrimSuffix(google.body.At("android", "ttl").Str(), "s"), google.body.At("webpush", "headers", "TTL").Str(), web.header.Get("TTL"),
	} {
		seconds, _ := strconv.Atoi(ttl)
		if kept := time.Duration(seconds) * time.Second; kept > end.Sub(began) || kept < time.Until(end)-time.Second {
			t.Errorf("a push is kept for %q seconds, and what it shows for %s", ttl, time.Until(end))
		}
	}
}

func TestAPushEndsWithWhatItShows(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option, func(c *Config) { c.MessageRetention = time.Hour })
	ann, ben := s.User("ann"), s.User("ben")
	for _, provider := range []string{"apns", "fcm", "webpush"} {
		f.register(ben, provider, provider)
	}
	timeOf := func(v Value) time.Time { return must(time.Parse(time.RFC3339, v.Str())) }

	sent := timeOf(tell(ann, "ben", "by the server's retention").At("created_at"))
	expectEnd(t, f, sent, sent.Add(time.Hour))

	end := sent.Add(10 * time.Minute)
	s.Admin().Post("/v1/admin/notices", M{"text": "a notice", "push": true, "expires_at": end.Format(time.RFC3339Nano), "audience": M{"users": []string{"ben"}}})
	expectEnd(t, f, sent, end)

	ann.Do("PATCH", "/v1/conversations/conv:ann:ben", M{"settings": M{"retention_seconds": 120}})
	f.plan("webpush", reply{status: 503})
	brief := tell(ann, "ben", "by the conversation's, and tried twice")
	refused := f.alert("webpush")
	end = timeOf(brief.At("expires_at"))
	var repeated []received
	testenv.Eventually(t, "the second attempt", func() bool { repeated = f.all("webpush"); return len(repeated) > 0 })
	if kept := time.Duration(must(strconv.Atoi(repeated[0].header.Get("TTL")))) * time.Second; kept > end.Sub(refused.at) {
		t.Errorf("the second attempt is kept for %s, past the message's end", kept)
	}
	expectEnd(t, f, timeOf(brief.At("created_at")), end)
}

func TestWhatExpiresInTheQueueIsNotPushed(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option)
	ann, ben := s.User("ann"), s.User("ben")
	retain := func(seconds any) {
		ann.Do("PATCH", "/v1/conversations/conv:ann:ben", M{"settings": M{"retention_seconds": seconds}})
	}
	f.register(ben, "apns", "phone")
	release := f.hold("phone")
	tell(ann, "ben", "held")
	f.awaitHeld(1)
	retain(1)
	end := must(time.Parse(time.RFC3339, tell(ann, "ben", "brief").At("expires_at").Str()))
	retain(nil)
	testenv.Eventually(t, "the message to expire", func() bool { return time.Now().After(end) })
	release()
	tell(ann, "ben", "last")
	expectAlerts(t, f, "phone", "held", "last")
}
