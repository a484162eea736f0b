package provider

import (
	"context"
	"crypto/ecdh"
	"encoding/base64"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"code.dny.dev/ssrf"
	webpush "github.com/SherClockHolmes/webpush-go"
	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/recent"
)

const (
	// encryptionBytes is RFC 8291's header, delimiter and tag.
	encryptionBytes = 103
	// paddingStep hides a message's exact length from the push service.
	paddingStep      = 512
	windowsThrottled = http.StatusNotAcceptable
	authBytes        = 16
)

// VAPIDKey is how push services know this server, in URL-safe base64.
type VAPIDKey struct {
	Public  string `json:"public"`
	Private string `json:"private"`
}

// NewVAPIDKey makes a key.
func NewVAPIDKey() (key VAPIDKey, err error) {
	key.Private, key.Public, err = webpush.GenerateVAPIDKeys()
	return key, err
}

// WebPush sends to browsers. Their endpoints are users' input, so it goes through no proxy, follows no
// redirect, and checks each address as it dials it.
type WebPush struct {
	client  *http.Client
	guard   *ssrf.Guardian // nil if private endpoints are allowed
	tokens  steadyTokens
	contact string
	key     func(context.Context) (VAPIDKey, error)
}

// NewWebPush returns a sender that gives push services a contact: an https: or mailto: URL.
func NewWebPush(contact string, allowPrivate bool, key func(context.Context) (VAPIDKey, error)) (*WebPush, error) {
	if !strings.HasPrefix(contact, "https://") && !strings.HasPrefix(contact, "mailto:") {
		return nil, errors.New("--push-contact must be a mailto: or https: URL")
	}
	dialer, guard := api.GuardedDialer(attemptTimeout, allowPrivate)
	w := &WebPush{contact: strings.TrimPrefix(contact, "mailto:"), guard: guard, key: key} // the library puts the prefix back
	w.client = newClient(&http.Transport{DialContext: dialer.DialContext})
	w.tokens = steadyTokens{client: w.client, byService: recent.New[vapidToken](vapidTokenUse)}
	return w, nil
}

// publicName has a dot, and ends in a label that no resolver could take for a number.
var publicName = regexp.MustCompile(`\.[a-z][a-z0-9-]*$`)

// localName ends as the names that are set aside for private networks do.
var localName = regexp.MustCompile(`\.(localhost|local|internal|home\.arpa)$`)

// Check refuses a subscription that is sure to fail. It looks up no name, since the answer could change.
func (w *WebPush) Check(to Address) error {
	if !api.IsWebURL(to.Token) {
		return errors.New("its endpoint must be an https URL")
	}
	endpoint, _ := url.Parse(to.Token) // api.IsWebURL has parsed it
	if w.guard != nil && (endpoint.Scheme != "https" || !w.mayBePublic(endpoint.Hostname())) {
		return errors.New("its endpoint must be an https URL at a public address, unless the server has --push-private-endpoints")
	}
	if _, err := ecdh.P256().NewPublicKey(decodeKey(to.P256DH)); err != nil {
		return errors.New("its keys.p256dh must be a P-256 public key in URL-safe base64")
	}
	if len(decodeKey(to.Auth)) != authBytes {
		return errors.New("its keys.auth must be 16 bytes in URL-safe base64")
	}
	return nil
}

func (w *WebPush) mayBePublic(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return w.guard.SafeAddr(address) == nil
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	return publicName.MatchString(name) && !localName.MatchString(name)
}

func decodeKey(text string) []byte {
	key, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	return key
}

// Close implements Sender.
func (w *WebPush) Close() { w.client.CloseIdleConnections() }

// Send implements Sender.
func (w *WebPush) Send(ctx context.Context, to Address, p Push) Answer {
	if w.guard != nil && !strings.HasPrefix(strings.ToLower(to.Token), "https:") { // registered while it was allowed
		return Answer{Outcome: Refused, Reason: "the endpoint is plain HTTP, which needs --push-private-endpoints"}
	}
	key, err := w.key(ctx)
	if err != nil {
		return unreached(err)
	}
	message, err := json.Marshal(p.fitted())
	if err != nil {
		return Answer{Outcome: Refused, Reason: reason(err.Error())}
	}
	subscription := &webpush.Subscription{Endpoint: to.Token, Keys: webpush.Keys{P256dh: to.P256DH, Auth: to.Auth}}
	response, err := webpush.SendNotificationWithContext(ctx, message, subscription, &webpush.Options{
		HTTPClient: &w.tokens, Subscriber: w.contact, VAPIDPublicKey: key.Public, VAPIDPrivateKey: key.Private,
		TTL: p.secondsLeft(), Topic: p.thread(), Urgency: webpush.UrgencyHigh,
		RecordSize: uint32((len(message) + encryptionBytes + paddingStep - 1) / paddingStep * paddingStep),
	})
	if errors.Is(err, ssrf.ErrProhibitedIP) {
		return Answer{Outcome: Refused, Reason: "the endpoint has a private address, which needs --push-private-endpoints"}
	}
	if err != nil {
		return unreached(err)
	}
	answer := Answer{Outcome: Refused, Status: response.StatusCode, Reason: reason(string(drain(response)))}
	if answer.Reason == "" { // Windows gives it in headers
		answer.Reason = reason(response.Header.Get("X-WNS-Error-Description") + " " + response.Header.Get("X-WNS-Status"))
	}
	switch status := response.StatusCode; {
	case status/100 == 2:
		answer.Outcome, answer.Reason = Sent, ""
	case status == http.StatusNotFound || status == http.StatusGone:
		answer.Outcome = Gone
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError || status == windowsThrottled:
		answer.Outcome, answer.DeviceWait = Retry, retryAfter(response, 0)
	}
	return answer
}
