package push_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/push"
	"github.com/imserver/imserver/push/internal/provider"
	. "github.com/imserver/imserver/test/servertest"
)

func webPush(allowPrivate bool) *provider.WebPush {
	key := must(provider.NewVAPIDKey())
	return must(provider.NewWebPush("mailto:ops@example.com", allowPrivate, func(context.Context) (provider.VAPIDKey, error) { return key, nil }))
}

func browserAt(endpoint string) provider.Address {
	keys := browserKeys()
	return provider.Address{Token: endpoint, P256DH: keys["p256dh"].(string), Auth: keys["auth"].(string)}
}

// senders returns a way to push to the token "t" through each provider.
func (f *fakes) senders() func(name string, p provider.Push) provider.Answer {
	all := map[string]provider.Sender{"apns": must(provider.NewAPNs(f.config.APNs)), "fcm": must(provider.NewFCM(f.config.FCM)), "webpush": webPush(true)}
	return func(name string, p provider.Push) provider.Answer {
		to := provider.Address{Token: "t", Registered: time.Unix(2000, 0)}
		if name == "webpush" {
			to = browserAt(f.url + "/web/t")
		}
		p.Expires = time.Now().Add(time.Hour)
		return all[name].Send(f.t.Context(), to, p)
	}
}

func TestEachAnswerIsTakenAsItsProviderDocuments(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	send := f.senders()
	apple := func(status int, reason string) reply {
		return reply{status: status, body: `{"reason":"` + reason + `"}`}
	}
	google := func(status int, code, message string) reply {
		return reply{status: status, body: fmt.Sprintf(`{"error":{"status":"GENERAL","message":%q,"details":[{"errorCode":%q}]}}`, message, code)}
	}
	after := func(r reply, wait string) reply { r.header = http.Header{"Retry-After": {wait}}; return r }
	for _, c := range []struct {
		provider string
		reply    reply
		want     string // the outcome, the device's wait and the push's
	}{
		{"apns", reply{status: 200}, "sent 0s 0s"},
		{"apns", reply{status: 410, body: `{"reason":"Unregistered","timestamp":3000000}`}, "gone 0s 0s"},
		{"apns", reply{status: 410, body: `{"reason":"Unregistered","timestamp":1000000}`}, "refused 0s 0s"},
		{"apns", apple(400, "BadDeviceToken"), "gone 0s 0s"},
		{"apns", apple(400, "DeviceTokenNotForTopic"), "refused 0s 0s"},
		{"apns", apple(403, "Forbidden"), "refused 0s 0s"},
		{"apns", apple(403, "ExpiredProviderToken"), "retry 0s 0s"},
		{"apns", apple(403, "InvalidProviderToken"), "retry 0s 0s"},
		{"apns", apple(429, "TooManyRequests"), "retry 0s 0s"},
		{"apns", apple(503, "ServiceUnavailable"), "retry 0s 15m0s"},
		{"fcm", reply{status: 200}, "sent 0s 0s"},
		{"fcm", google(404, "UNREGISTERED", ""), "gone 0s 0s"},
		{"fcm", google(404, "", "no such project"), "refused 0s 0s"},
		{"fcm", google(400, "INVALID_ARGUMENT", "not a valid FCM registration token"), "gone 0s 0s"},
		{"fcm", google(400, "INVALID_ARGUMENT", "a bad ttl"), "refused 0s 0s"},
		{"fcm", google(403, "SENDER_ID_MISMATCH", ""), "refused 0s 0s"},
		{"fcm", google(401, "", ""), "retry 0s 0s"},
		{"fcm", google(429, "QUOTA_EXCEEDED", ""), "retry 1m0s 0s"},
		{"fcm", after(google(503, "UNAVAILABLE", ""), "120"), "retry 2m0s 0s"},
		{"fcm", reply{status: 502, body: "<html>"}, "retry 10s 0s"},
		{"webpush", reply{status: 201}, "sent 0s 0s"},
		{"webpush", reply{status: 404}, "gone 0s 0s"},
		{"webpush", reply{status: 410}, "gone 0s 0s"},
		{"webpush", reply{status: 403}, "refused 0s 0s"},
		{"webpush", reply{status: 307, header: http.Header{"Location": {f.url + "/elsewhere"}}}, "refused 0s 0s"},
		{"webpush", after(reply{status: 406}, "40"), "retry 40s 0s"},
		{"webpush", after(reply{status: 429}, "30"), "retry 30s 0s"},
		{"webpush", after(reply{status: 503}, time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat)), "retry 24h0m0s 0s"},
	} {
		f.plan("t", c.reply)
		a := send(c.provider, provider.Push{Title: "Ann", Body: "hi"})
		if got := fmt.Sprint(a.Outcome, " ", a.DeviceWait, " ", a.PushWait); got != c.want || a.Status != c.reply.status {
			t.Errorf("%s answering %v gave %+v, want %s", c.provider, c.reply, a, c.want)
		}
	}
	// Apple refuses a token that is renewed within 20 minutes, and Google's must be renewed after the 401.
	credentials := map[string]bool{}
	for _, r := range f.all("t") {
		if r.body.Exists() {
			credentials[r.header.Get("Authorization")] = true
		}
	}
	if len(credentials) != 3 || !credentials["Bearer granted-1"] || !credentials["Bearer granted-2"] {
		t.Errorf("the credentials were %v", credentials)
	}
}

func TestABurstSharesConnectionsAndAToken(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	send := f.senders()
	burst := func(name string, size int) {
		var all sync.WaitGroup
		for range size {
			all.Go(func() {
				if a := send(name, provider.Push{Title: "Ann", Body: "hi", Badge: 5}); a.Outcome != provider.Sent {
					t.Errorf("%s: %+v", name, a)
				}
			})
		}
		all.Wait()
	}
	burst("apns", 90)
	if n := f.connections.Load(); n > 8 {
		t.Errorf("a burst made %d connections to APNs", n)
	}
	burst("webpush", 5)
	tokens := map[string]bool{}
	for _, r := range f.all("t")[90:] {
		tokens[r.header.Get("Authorization")] = true
	}
	if len(tokens) != 1 {
		t.Errorf("5 pushes had %d VAPID tokens", len(tokens))
	}
	burst("fcm", 1)

	f.plan("t", reply{status: 400, header: http.Header{"X-Wns-Error-Description": {"Channel URL incompatible"}}})
	if a := send("webpush", provider.Push{Title: "Ann"}); a.Reason != "Channel URL incompatible" {
		t.Errorf("Windows' reason reads %q", a.Reason)
	}
}

func TestALongPreviewFitsAndIsCutBetweenWholeCharacters(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	send := f.senders()
	longestConv := "conv:" + strings.Repeat("<", 128) + ":" + strings.Repeat(">", 128)
	for _, character := range []string{"a", "<", "\x01", `"`, "字", "e\u0301", "🇳🇿", "👨‍👩‍👧‍👦", "👍🏽"} {
		text := strings.Repeat(character, 5000)
		for name, path := range map[string][]any{"apns": {"aps", "alert"}, "fcm": {"notification"}, "webpush": nil} {
			if a := send(name, provider.Push{Title: text, Body: text, Conv: longestConv, Seq: 1 << 62, Badge: 1 << 30}); a.Outcome != provider.Sent {
				t.Fatalf("%s of %q: %+v", name, character, a)
			}
			alert := f.alert("t").body.At(path...)
			for _, field := range []string{"title", "body"} {
				kept, marked := strings.CutSuffix(alert.At(field).Str(), "…")
				if name != "webpush" && (!marked || kept == "" || strings.ReplaceAll(kept, character, "") != "") {
					t.Errorf("%s has the %s %q", name, field, alert.At(field).Str())
				}
			}
		}
	}
}

// Check dials nothing and looks up no name.
func TestOnlyPublicEndpointsMayBeRegistered(t *testing.T) {
	t.Parallel()
	guarded, open := webPush(false), webPush(true)
	for _, host := range []string{
		"127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1:8443", "169.254.1.1", "100.64.0.1", "224.0.0.1",
		"[::1]", "[::]", "[fd00::1]", "[fe80::1%25eth0]", "[::ffff:10.0.0.1]", "[64:ff9b::a00:1]", "[2002:a00:1::]",
		"localhost", "LOCALHOST.", "a.localhost", "db", "db.internal", "2130706433", "127.1", "0x7f.0x1",
	} {
		if to := browserAt("https://" + host + "/x"); guarded.Check(to) == nil || open.Check(to) != nil {
			t.Errorf("%s: %v with the guard, and %v without", host, guarded.Check(to), open.Check(to))
		}
	}
	for endpoint, allowed := range map[string]bool{
		"https://push.example.com/x": true, "https://1.2.3.4:8443/x": true, "https://[2600::1]/x": true,
		"http://push.example.com/x": false, "ftp://push.example.com/x": false, "https:///x": false, "": false,
	} {
		if err := guarded.Check(browserAt(endpoint)); (err == nil) != allowed {
			t.Errorf("%q: %v", endpoint, err)
		}
	}
}

func TestTheAddressThatIsDialledIsChecked(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	own := httptest.NewUnstartedServer(http.NotFoundHandler())
	own.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	own.Start()
	defer own.Close()
	secure := strings.Replace(own.URL, "http:", "https:", 1)
	for _, endpoint := range []string{own.URL, secure, strings.Replace(secure, "127.0.0.1", "localhost", 1)} {
		a := webPush(false).Send(t.Context(), browserAt(endpoint), provider.Push{})
		if a.Outcome != provider.Refused || !strings.Contains(a.Reason, "--push-private-endpoints") || connections.Load() != 0 {
			t.Errorf("%s gave %+v and %d connections", endpoint, a, connections.Load())
		}
	}
	if a := webPush(true).Send(t.Context(), browserAt(own.URL), provider.Push{}); a.Status != http.StatusNotFound || connections.Load() != 1 {
		t.Errorf("without the guard: %+v and %d connections", a, connections.Load())
	}
}

func TestBadSettingsStopTheStartAndNameTheirFlag(t *testing.T) {
	t.Parallel()
	f, junk := newFakes(t), fileOf(t, []byte("{}"))
	for flag, spoil := range map[string]func(*push.Config){
		"--push-apns-topic":      func(c *push.Config) { c.APNs.Topic = "" },
		"--push-apns-key:":       func(c *push.Config) { c.APNs.KeyFile = junk },
		"--push-apns-url":        func(c *push.Config) { c.APNs.URL = "127.0.0.1" },
		"--push-fcm-credentials": func(c *push.Config) { c.FCM.CredentialsFile = junk },
		"--push-contact":         func(c *push.Config) { c.Contact = "ops" },
	} {
		var c Config
		c.Listen, c.Push = "127.0.0.1:0", f.config
		spoil(&c.Push)
		if err := c.Refusal(t); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("want an error that names %s, got %v", flag, err)
		}
	}
}
