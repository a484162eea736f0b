package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sideshow/apns2"
	"github.com/sideshow/apns2/payload"
	"github.com/sideshow/apns2/token"

	"github.com/imserver/imserver/gateway/api"
)

// Apple's rules for a provider.
const (
	apnsWaitAfterFault = 15 * time.Minute // before a payload that met a 5xx is sent again
	// apnsConnections bounds those that are dialled at once. Apple takes a burst of them for an attack.
	apnsConnections  = 4
	apnsMinTokenLife = 20 * time.Minute
)

// APNsConfig has an app's credentials for Apple.
type APNsConfig struct {
	// KeyFile is a signing key's .p8 file, and Topic the app's bundle ID.
	KeyFile, KeyID, TeamID, Topic string
	// Sandbox is for the tokens of development builds.
	Sandbox bool
	// URL takes the place of Apple's.
	URL string
}

type apns struct {
	client *apns2.Client
	topic  string
}

// NewAPNs returns a sender to Apple's devices.
func NewAPNs(c APNsConfig) (Sender, error) {
	if c.KeyFile == "" || c.KeyID == "" || c.TeamID == "" || c.Topic == "" {
		return nil, errors.New("APNs needs all of --push-apns-key, --push-apns-key-id, --push-apns-team-id and --push-apns-topic")
	}
	key, err := token.AuthKeyFromFile(c.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--push-apns-key: %w", err)
	}
	signer := &token.Token{AuthKey: key, KeyID: c.KeyID, TeamID: c.TeamID}
	if _, err := signer.Generate(); err != nil {
		return nil, fmt.Errorf("--push-apns-key cannot sign with ES256: %w", err)
	}
	host := apns2.HostProduction
	if c.Sandbox {
		host = apns2.HostDevelopment
	}
	host = strings.TrimRight(cmp.Or(c.URL, host), "/")
	if !api.IsWebURL(host) {
		return nil, errors.New("--push-apns-url must be an http or https URL")
	}
	var onlyHTTP2 http.Protocols
	onlyHTTP2.SetHTTP2(true)
	onlyHTTP2.SetUnencryptedHTTP2(true)
	client := newClient(&http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: &onlyHTTP2, MaxConnsPerHost: apnsConnections})
	client.Transport = neverStored{client.Transport.(*http.Transport)}
	return &apns{&apns2.Client{Host: host, Token: signer, HTTPClient: client}, c.Topic}, nil
}

// neverStored gives a push with no expiry the expiry 0, which the library leaves out. Apple then keeps no copy.
type neverStored struct{ *http.Transport }

func (t neverStored) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("apns-expiration") == "" {
		r = r.Clone(r.Context())
		r.Header.Set("apns-expiration", "0")
	}
	return t.Transport.RoundTrip(r)
}

func (a *apns) Close() { a.client.HTTPClient.CloseIdleConnections() }

func (a *apns) Send(ctx context.Context, to Address, p Push) Answer {
	response, err := a.client.PushWithContext(ctx, a.notification(to, p.fitted()))
	if err != nil {
		return unreached(err)
	}
	answer := Answer{Outcome: Refused, Status: response.StatusCode, Reason: reason(response.Reason)}
	switch status := response.StatusCode; {
	case response.Sent():
		answer.Outcome = Sent
	case status == http.StatusGone:
		// A token that was registered again after Apple saw it die is alive. The library keeps whole seconds.
		if died := response.Timestamp.Time; died.IsZero() || died.Unix() >= to.Registered.Unix() {
			answer.Outcome = Gone
		}
	case response.Reason == apns2.ReasonBadDeviceToken:
		answer.Outcome = Gone
	case response.Reason == apns2.ReasonExpiredProviderToken:
		a.expireToken()
		answer.Outcome = Retry
	case status >= http.StatusInternalServerError:
		answer.Outcome, answer.PushWait = Retry, apnsWaitAfterFault
	case status == http.StatusTooManyRequests, response.Reason == apns2.ReasonIdleTimeout,
		status == http.StatusForbidden && response.Reason != apns2.ReasonForbidden:
		answer.Outcome = Retry
	}
	return answer
}

// expireToken is for a clock that differs from Apple's: the library renews a token after 50 minutes by itself.
func (a *apns) expireToken() {
	signer := a.client.Token
	signer.Lock()
	defer signer.Unlock()
	if time.Since(time.Unix(signer.IssuedAt, 0)) >= apnsMinTokenLife {
		signer.IssuedAt = 0
	}
}

func (a *apns) notification(to Address, p Push) *apns2.Notification {
	if p.Ring != nil {
		return a.voipNotification(to, p)
	}
	body := payload.NewPayload().Badge(int(p.Badge))
	n := &apns2.Notification{
		DeviceToken: to.Token, Topic: a.topic, CollapseID: p.identity(), Expiration: p.Expires,
		PushType: apns2.PushTypeAlert, Priority: apns2.PriorityLow, Payload: body,
	}
	if p.BadgeOnly {
		n.Expiration = time.Time{} // Apple keeps one push for a phone that is away, and that must be an alert
		return n
	}
	n.Priority = apns2.PriorityHigh
	body.AlertTitle(p.Title).AlertBody(p.Body).Sound("default").ThreadID(p.thread()).MutableContent()
	if p.Conv != "" {
		body.Custom("conv", p.Conv).Custom("seq", p.Seq)
	}
	for name, value := range p.subject() {
		body.Custom(name, value)
	}
	return n
}
