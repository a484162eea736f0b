package provider

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"
	"golang.org/x/sync/singleflight"

	"github.com/imserver/imserver/gateway/api"
)

// Google's waits, for an answer with no Retry-After.
const (
	fcmQuotaWait = time.Minute
	fcmFaultWait = 10 * time.Second
)

// FCMConfig has an app's credentials for Google.
type FCMConfig struct {
	// CredentialsFile is a service account's JSON key, which names the project and where tokens come from.
	CredentialsFile string
	// URL takes the place of Google's.
	URL string
}

type fcm struct {
	client  *http.Client
	url     string
	account jwt.Config

	// The library's own cache can neither be emptied after a 401 nor be left while it waits.
	token    atomic.Pointer[oauth2.Token]
	renewing singleflight.Group
}

// NewFCM returns a sender that uses Firebase's HTTP v1 API.
func NewFCM(c FCMConfig) (Sender, error) {
	file, err := os.ReadFile(c.CredentialsFile)
	if err != nil {
		return nil, fmt.Errorf("--push-fcm-credentials: %w", err)
	}
	var key struct {
		Project  string `json:"project_id"`
		Email    string `json:"client_email"`
		ID       string `json:"private_key_id"`
		PEM      string `json:"private_key"`
		TokenURL string `json:"token_uri"`
	}
	if json.Unmarshal(file, &key) != nil || key.Project == "" || key.Email == "" || key.PEM == "" || !api.IsWebURL(key.TokenURL) {
		return nil, errors.New("--push-fcm-credentials must be a service account's JSON key, with project_id, client_email, private_key and token_uri")
	}
	host := strings.TrimRight(cmp.Or(c.URL, "https://fcm.googleapis.com"), "/")
	if !api.IsWebURL(host) {
		return nil, errors.New("--push-fcm-url must be an http or https URL")
	}
	return &fcm{
		client: newClient(&http.Transport{Proxy: http.ProxyFromEnvironment}),
		url:    host + "/v1/projects/" + url.PathEscape(key.Project) + "/messages:send",
		account: jwt.Config{
			Email: key.Email, PrivateKey: []byte(key.PEM), PrivateKeyID: key.ID, TokenURL: key.TokenURL,
			Scopes: []string{"https://www.googleapis.com/auth/firebase.messaging"},
		},
	}, nil
}

func (f *fcm) Close() { f.client.CloseIdleConnections() }

func (f *fcm) accessToken(ctx context.Context) (*oauth2.Token, error) {
	if token := f.token.Load(); token.Valid() {
		return token, nil
	}
	renewed := f.renewing.DoChan("", func() (any, error) {
		token, err := f.account.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, f.client)).Token()
		f.token.Store(token)
		return token, err
	})
	select {
	case result := <-renewed:
		return result.Val.(*oauth2.Token), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *fcm) Send(ctx context.Context, to Address, p Push) Answer {
	token, err := f.accessToken(ctx)
	if err != nil {
		return unreached(err)
	}
	body, err := json.Marshal(object{"message": fcmMessage(to, p.fitted())})
	if err != nil {
		return Answer{Outcome: Refused, Reason: reason(err.Error())}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.url, bytes.NewReader(body))
	if err != nil {
		return unreached(err)
	}
	request.Header.Set("Content-Type", "application/json")
	token.SetAuthHeader(request)
	response, err := f.client.Do(request)
	if err != nil {
		return unreached(err)
	}
	if response.StatusCode == http.StatusUnauthorized {
		f.token.CompareAndSwap(token, nil)
	}
	return fcmAnswer(response)
}

type object = map[string]any

// fcmMessage speaks to Android, and to an Apple device or a browser that is reached through Firebase.
// Each has an expiry of its own, which is weeks unless it is given.
func fcmMessage(to Address, p Push) object {
	if p.Ring != nil {
		return fcmRing(to, p)
	}
	data := map[string]string{"badge": strconv.FormatUint(p.Badge, 10)}
	android := object{"ttl": strconv.Itoa(p.secondsLeft()) + "s"}
	aps := object{"badge": p.Badge}
	headers := object{"apns-collapse-id": p.identity(), "apns-expiration": strconv.FormatInt(p.Expires.Unix(), 10), "apns-push-type": "alert"}
	message := object{"token": to.Token, "data": data, "android": android, "apns": object{"headers": headers, "payload": object{"aps": aps}}}
	message["webpush"] = object{"headers": object{"TTL": strconv.Itoa(p.secondsLeft())}}
	if p.BadgeOnly {
		// Now or never: a stored one would displace an alert, or use up FCM's allowance of collapsible messages.
		android["priority"], android["ttl"], headers["apns-priority"], headers["apns-expiration"] = "NORMAL", "0s", "5", "0"
		return message
	}
	message["notification"] = object{"title": p.Title, "body": p.Body}
	android["priority"], android["notification"] = "HIGH", object{"tag": p.identity()} // no count, since launchers add up those of all notifications
	aps["sound"], aps["thread-id"], aps["mutable-content"] = "default", p.thread(), 1
	if p.Conv != "" {
		data["conv"], data["seq"] = p.Conv, strconv.FormatUint(p.Seq, 10)
	}
	for name, value := range p.subject() {
		data[name] = value
	}
	return message
}

type fcmError struct {
	Status  string `json:"status"`
	Message string `json:"message"`
	Details []struct {
		Code       string         `json:"errorCode"`
		Violations []fcmViolation `json:"fieldViolations"`
	} `json:"details"`
}

type fcmViolation struct {
	Field string `json:"field"`
}

// code returns FCM's own code, or else that of Google's APIs in general.
func (e fcmError) code() string {
	for _, detail := range e.Details {
		if detail.Code != "" {
			return detail.Code
		}
	}
	return e.Status
}

// blamesToken tells a token that is no good from a fault in the rest of a request, which has the same code.
func (e fcmError) blamesToken() bool {
	for _, detail := range e.Details {
		if slices.Contains(detail.Violations, fcmViolation{"message.token"}) {
			return true
		}
	}
	return e.code() == "INVALID_ARGUMENT" && strings.Contains(e.Message, "registration token")
}

func fcmAnswer(response *http.Response) Answer {
	body, status := drain(response), response.StatusCode
	if status == http.StatusOK {
		return Answer{Outcome: Sent, Status: status}
	}
	var said struct {
		Error fcmError `json:"error"`
	}
	answer := Answer{Outcome: Refused, Status: status, Reason: reason(string(body))}
	if json.Unmarshal(body, &said) == nil {
		answer.Reason = reason(said.Error.code() + ": " + said.Error.Message)
	}
	switch code := said.Error.code(); {
	case code == "UNREGISTERED" || said.Error.blamesToken():
		answer.Outcome = Gone
	case status == http.StatusUnauthorized && code != "THIRD_PARTY_AUTH_ERROR":
		answer.Outcome = Retry // with a new access token
	case status == http.StatusTooManyRequests:
		answer.Outcome, answer.DeviceWait = Retry, retryAfter(response, fcmQuotaWait)
	case status >= http.StatusInternalServerError:
		answer.Outcome, answer.DeviceWait = Retry, retryAfter(response, fcmFaultWait)
	}
	return answer
}
