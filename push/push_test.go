package push_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// eachStore is EachStore with providers of each server's own. A connected user's pushes wait for an hour.
func eachStore(t *testing.T, test func(*testing.T, *Server, *fakes)) {
	t.Parallel()
	for name, store := range map[string]func(testing.TB) Option{
		"embedded": func(testing.TB) Option { return func(*Config) {} },
		"sharded":  func(testing.TB) Option { return Sharded },
		"postgres": OnPostgres,
		"cluster":  Clustered,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFakes(t)
			test(t, Start(t, store(t), f.option), f)
		})
	}
}

func tell(from *Client, to, text string) Value {
	return from.Post("/v1/messages", M{"to": to, "text": text})
}

func expectAlerts(t *testing.T, f *fakes, token string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		Expect(t, f.alert(token).body, M{"aps": M{"alert": M{"body": body}}})
	}
}

func awaitBadge(f *fakes, token string, badge int) received {
	f.t.Helper()
	return f.next(token, func(body Value) bool {
		shown := body.At("aps", "badge")
		return shown.Exists() && shown.Int() == badge || body.At("data", "badge").Str() == fmt.Sprint(badge)
	})
}

func deviceNames(user *Client) string {
	var names []string
	for _, d := range user.All("/v1/devices?limit=7") {
		names = append(names, d.At("device").Str())
	}
	return strings.Join(names, " ")
}

func TestPushOnEachStore(t *testing.T) {
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, s *Server, f *fakes) {
		for _, part := range []func(*testing.T, *Server, *fakes){
			alertsAndBadges, whatIsNotPushed, messageRequests, whatIsTakenBack, notices, tokensChangeHands, failures,
		} {
			part(t, s, f)
		}
	})
}

func alertsAndBadges(t *testing.T, s *Server, f *fakes) {
	ann, ben := s.User("ann"), s.User("ben")
	s.Admin().Do("PUT", "/v1/admin/users/ann", M{"name": "Ann"})
	f.register(ben, "apns", "iphone")
	tell(ann, "ben", "at once") // after the very first registration
	Expect(t, f.alert("iphone").body, M{"aps": M{"alert": M{"title": "Ann", "body": "at once"}}, "conv": "conv:ann:ben", "seq": 1})

	f.register(ben, "fcm", "pixel")
	f.register(ben, "webpush", "firefox")
	ben.Do("PUT", "/v1/devices/ipad", M{"provider": "apns", "token": "ipad", "preview": false})
	tell(ann, "ben", "secret")
	expectAlerts(t, f, "iphone", "secret")
	Expect(t, f.alert("pixel").body, M{"notification": M{"title": "Ann", "body": "secret"}, "data": M{"conv": "conv:ann:ben", "seq": "2"}})
	if hidden := f.alert("ipad").body; strings.Contains(hidden.String(), "secret") || hidden.At("aps", "alert", "title").Str() != "Ann" {
		t.Errorf("without a preview: %s", hidden)
	}
	key := At(t, cmp.Or(s.Peer, s).URL).Bearer(ben.Token).Get("/v1/push/key").At("public_key").Str()
	if used := f.alert("firefox").header.Get("Authorization"); !strings.HasSuffix(used, "k="+key) {
		t.Errorf("the key is %s, but Web Push had %s", key, used)
	}

	ben.Post("/v1/conversations/conv:ann:ben/read", M{"seq": 2})
	Expect(t, awaitBadge(f, "iphone", 0).body, M{"aps": M{"alert": nil, "sound": nil}})
	Expect(t, awaitBadge(f, "pixel", 0).body, M{"notification": nil})
	if got := f.all("firefox"); len(got) > 0 {
		t.Errorf("a browser was sent %d badges", len(got))
	}

	var burst []string
	for i := range 30 {
		burst = append(burst, fmt.Sprint("burst ", i))
		tell(ann, "ben", burst[i])
	}
	expectAlerts(t, f, "iphone", burst[:29]...)
	awaitBadge(f, "iphone", 30)
	tell(ben, "ann", "a reply reads the rest")
	awaitBadge(f, "iphone", 0)
}

// One conversation's pushes keep their order, so the next alert shows that those before it were left out.
func whatIsNotPushed(t *testing.T, s *Server, f *fakes) {
	cat, dan, eve := s.User("cat"), s.User("dan"), s.User("eve")
	f.register(dan, "apns", "dans")
	group := cat.Post("/v1/groups", M{"name": "Crew", "members": []string{"dan", "eve"}}).At("conv").Str()
	say := func(from *Client, text string, mentions ...string) {
		from.Post("/v1/messages", M{"conv": group, "text": text, "mentions": mentions})
	}
	say(cat, "first") // after the system message that made the group
	Expect(t, f.alert("dans").body, M{"aps": M{"alert": M{"title": "Crew", "body": "cat: first"}}})

	dan.Do("PUT", "/v1/blocks/eve", nil)
	say(dan, "his own")
	say(eve, "blocked")
	cat.Post("/v1/messages", M{"conv": group, "attachments": []M{{"url": "https://example.com/1", "name": "map.png"}}})
	expectAlerts(t, f, "dans", "cat: map.png")

	dan.Do("PATCH", "/v1/conversations/"+group, M{"muted": true})
	say(cat, "muted")
	say(cat, "mentioned", "dan")
	expectAlerts(t, f, "dans", "cat: mentioned")

	socket := dan.Connect("now")
	say(cat, "while connected", "dan")
	f.register(eve, "apns", "eves")
	say(cat, "sorted after it")
	f.next("eves", func(body Value) bool { return body.At("aps", "alert", "body").Str() == "cat: sorted after it" })
	_ = socket.CloseNow()
	testenv.Eventually(t, "dan to go", func() bool {
		return !s.Admin().Get("/v1/admin/users/dan").At("online").Bool()
	})
	say(cat, "while away", "dan")
	expectAlerts(t, f, "dans", "cat: while away")
}

func whatIsTakenBack(t *testing.T, s *Server, f *fakes) {
	fay, gus := s.User("fay"), s.User("gus")
	f.register(gus, "apns", "guss")
	group := fay.Post("/v1/groups", M{"name": "Club", "members": []string{"gus"}}).At("conv").Str()
	release := f.hold("guss")
	tell(fay, "gus", "held")
	f.awaitHeld(1)
	for _, text := range []string{"delivered", "recalled", "edited"} {
		tell(fay, "gus", text)
	}
	fay.Post("/v1/messages", M{"conv": group, "text": "left"})
	s.Settle()
	gus.Post("/v1/conversations/conv:fay:gus/delivered", M{"seq": 2})
	fay.Do("DELETE", "/v1/conversations/conv:fay:gus/messages/3", nil)
	fay.Do("PATCH", "/v1/conversations/conv:fay:gus/messages/4", M{"text": "as it is now"})
	fay.Do("DELETE", "/v1/conversations/"+group+"/members/gus", nil)
	release()
	tell(fay, "gus", "last")
	expectAlerts(t, f, "guss", "held", "as it is now", "last")
}

func notices(t *testing.T, s *Server, f *fakes) {
	hal, admin := s.User("hal"), s.Admin()
	f.register(hal, "apns", "hals")
	hal.Do("PUT", "/v1/devices/shy", M{"provider": "fcm", "token": "shy", "preview": false})
	broadcast := func(text string, push bool) Value {
		defer s.Settle()
		return admin.Post("/v1/admin/notices", M{"title": "News", "text": text, "push": push, "audience": M{"users": []string{"hal"}}})
	}
	Expect(t, broadcast("quiet", false), M{"push": nil})
	loud := broadcast("loud", true)
	Expect(t, loud, M{"push": true})
	Expect(t, f.alert("hals").body, M{"aps": M{"alert": M{"title": "News", "body": "loud"}}, "notice": loud.At("id")})
	Expect(t, f.alert("shy").body, M{"notification": M{"title": "New notice", "body": ""}})

	release := f.hold("hals")
	broadcast("held", true)
	f.awaitHeld(1)
	admin.Do("DELETE", "/v1/admin/notices/"+broadcast("withdrawn", true).At("id").Str(), nil)
	release()
	broadcast("after it", true)
	expectAlerts(t, f, "hals", "held", "after it")

	admin.Do("PUT", "/v1/admin/users/hal", M{"banned": true})
	admin.Fails("forbidden", "POST", "/v1/admin/push/test", M{"user": "hal"})
	broadcast("banned", true)
	admin.Do("PUT", "/v1/admin/users/hal", M{"banned": false})
	broadcast("pardoned", true)
	expectAlerts(t, f, "hals", "pardoned")
}

func tokensChangeHands(t *testing.T, s *Server, f *fakes) {
	ivy, jon, kim := s.User("ivy"), s.User("jon"), s.User("kim")
	expectDevices := func(user *Client, want string) {
		t.Helper()
		if got := deviceNames(user); got != want {
			t.Fatalf("%s has the devices %q, want %q", user.ID, got, want)
		}
	}
	f.register(ivy, "apns", "shared")
	f.register(jon, "apns", "shared")
	expectDevices(ivy, "")
	tell(kim, "ivy", "for ivy")
	s.Settle()
	tell(kim, "jon", "for jon")
	expectAlerts(t, f, "shared", "for jon")
	jon.Do("PUT", "/v1/devices/renamed", M{"provider": "apns", "token": "SHARED"})
	expectDevices(jon, "renamed")

	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprintf("d%02d", i))
		f.register(ivy, "fcm", names[i])
	}
	f.register(ivy, "fcm", "d00")
	ivy.Fails("invalid", "PUT", "/v1/devices/extra", f.registration("apns", "shared"))
	expectDevices(jon, "renamed")
	expectDevices(ivy, strings.Join(names, " "))
	ivy.Do("DELETE", "/v1/devices/d00", nil)
	ivy.Do("DELETE", "/v1/devices/d00", nil)
	expectDevices(ivy, strings.Join(names[1:], " "))

	s.Admin().Post("/v1/admin/users/ivy/revoke", nil)
	ivy = s.Admin()
	ivy.Header.Set("X-Act-As", "ivy")
	expectDevices(ivy, "")
	tell(kim, "ivy", "revoked")
	s.Settle()
	f.register(ivy, "apns", "new1")
	f.register(ivy, "apns", "new2")
	expectDevices(ivy, "new1 new2")
	if got := f.all("d01"); len(got) > 0 {
		t.Errorf("a revoked device got %s", got[0].body)
	}

	for _, bad := range []M{
		{}, {"provider": "sms", "token": "a"}, {"provider": "apns"}, {"provider": "apns", "token": "../x"}, {"provider": "webpush", "token": "a"},
		{"provider": "webpush", "subscription": M{"endpoint": f.url, "keys": M{"p256dh": "AAAA", "auth": browserKeys()["auth"]}}},
		{"provider": "webpush", "subscription": M{"endpoint": f.url, "keys": M{"p256dh": browserKeys()["p256dh"], "auth": "AAAA"}}},
	} {
		jon.Fails("invalid", "PUT", "/v1/devices/renamed", bad)
	}
	expectDevices(jon, "renamed")
}

func failures(t *testing.T, s *Server, f *fakes) {
	lea, mo := s.User("lea"), s.User("mo")
	f.register(mo, "apns", "dead")
	f.register(mo, "fcm", "busy")
	dead := reply{status: 410, body: `{"reason":"Unregistered"}`}
	f.plan("dead", dead, dead)
	Expect(t, s.Admin().Post("/v1/admin/push/test", M{"user": "mo"}), M{"results": []M{
		{"device": "busy", "provider": "fcm", "outcome": "sent", "status": 200},
		{"device": "dead", "provider": "apns", "outcome": "gone", "status": 410, "reason": "Unregistered"},
	}})
	s.Admin().Fails("not_found", "POST", "/v1/admin/push/test", M{"user": "nobody"})
	f.alert("busy")
	if got := deviceNames(mo); got != "busy dead" {
		t.Fatalf("a test push left the devices %q", got)
	}

	f.plan("busy", reply{status: 503, header: http.Header{"Retry-After": {"2"}}})
	tell(lea, "mo", "one")
	tell(lea, "mo", "two")
	refused, repeated := f.alert("busy"), f.alert("busy")
	Expect(t, repeated.body, M{"notification": M{"body": "one"}, "android": M{"notification": M{"tag": refused.body.At("android", "notification", "tag")}}})
	Expect(t, f.alert("busy").body, M{"notification": M{"body": "two"}})
	if waited := repeated.at.Sub(refused.at); waited < 1990*time.Millisecond {
		t.Errorf("it was repeated after %s", waited)
	}
	testenv.Eventually(t, "the dead device to be dropped", func() bool { return deviceNames(mo) == "busy" })
	if s.Peer == nil {
		_, metrics := s.Admin().Raw("GET", "/metrics", nil)
		for _, want := range []string{`failures_total{outcome="gone",provider="apns"} 2`, `failures_total{outcome="retry",provider="fcm"} 1`} {
			if !strings.Contains(string(metrics), "imserver_push_"+want+"\n") {
				t.Errorf("the metrics lack %s", want)
			}
		}
	}
}

func TestAConnectedUserIsPushedAfterTheDelay(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	f.config.Delay = 700 * time.Millisecond
	s := Start(t, f.option)
	ann, ben := s.User("ann"), s.User("ben")
	f.register(ben, "apns", "phone")
	ben.Connect("now")
	sent := time.Now()
	tell(ann, "ben", "unheard")
	if waited := f.alert("phone").at.Sub(sent); waited < f.config.Delay-10*time.Millisecond {
		t.Errorf("it came after %s", waited)
	}
}

func TestAProviderThatHangsHoldsUpNoOtherAndLosesNothingInARestart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := newFakes(t)
	s := Start(t, Sharded, f.option)
	ann := s.User("ann")
	var users, tokens []string
	for i := range 8 { // with twice as many devices as the lane has workers
		user := s.User(fmt.Sprint("user", i))
		users = append(users, user.ID)
		for j := range 16 {
			tokens = append(tokens, fmt.Sprintf("hung%d-%d", i, j))
			f.register(user, "webpush", tokens[len(tokens)-1])
		}
	}
	f.register(s.User("ben"), "apns", "phone")
	release := f.hold(tokens...)
	for _, user := range users {
		tell(ann, user, "stuck")
	}
	f.awaitHeld(len(tokens))
	tell(ann, "ben", "through")
	expectAlerts(t, f, "phone", "through")

	s.Stop()
	f.awaitHeld(0)
	release()
	s.Restart()
	for _, token := range tokens {
		f.alert(token)
	}
}
