package control

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/imserver/imserver/gateway/api"
)

const maxIdleConnections = 256

// receiver is a hook at a URL.
type receiver struct {
	url       string
	signers   []*standardwebhooks.Webhook
	transport *http.Transport // which, unlike a client, follows no redirect and keeps the URL out of its errors
}

func newReceiver(o HookOptions) (*receiver, error) {
	link, err := url.Parse(o.URL)
	if err != nil || link.Host == "" || link.Scheme != "http" && link.Scheme != "https" {
		return nil, errors.New("--hook-url must be an http or https URL")
	}
	r := &receiver{url: o.URL, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute,
		// A dial outlives the call that began it.
		DialContext: (&net.Dialer{Timeout: o.Timeout}).DialContext, TLSHandshakeTimeout: o.Timeout,
	}}
	secrets := []string{o.Secret}
	if o.OldSecret != "" {
		secrets = append(secrets, o.OldSecret)
	}
	for _, secret := range secrets {
		signer, err := standardwebhooks.NewWebhook(secret)
		if err != nil || !strings.HasPrefix(secret, "whsec_") {
			return nil, errors.New("--hook-url needs --webhook-secret, which like its old value is whsec_ and then base64")
		}
		r.signers = append(r.signers, signer)
	}
	return r, nil
}

func (r *receiver) ask(ctx context.Context, write HookRequest) (HookAnswer, error) {
	request, err := r.signed(ctx, write)
	if err != nil {
		return HookAnswer{}, err
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return HookAnswer{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return HookAnswer{}, fmt.Errorf("its status was %d", response.StatusCode)
	}
	return readAnswer(response.Body)
}

func (r *receiver) signed(ctx context.Context, write HookRequest) (*http.Request, error) {
	body, err := json.Marshal(write)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	id, now := rand.Text(), time.Now()
	signatures := make([]string, len(r.signers))
	for i, signer := range r.signers {
		signatures[i], err = signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	request.Header["Idempotency-Key"] = nil // not sent, but net/http then tries again if an idle connection had closed
	return request, nil
}

func readAnswer(body io.Reader) (HookAnswer, error) {
	var answer *struct {
		Refuse *string `json:"refuse"`
		Data   struct {
			Text   *string        `json:"text"`
			Custom jsontext.Value `json:"custom"`
		} `json:"data"`
	}
	err := json.UnmarshalRead(io.LimitReader(api.Text(body), api.MaxJSONBytes), &answer)
	switch {
	case err != nil:
		return HookAnswer{}, fmt.Errorf("its answer cannot be read: %w", err)
	case answer == nil:
		return HookAnswer{}, errors.New("its answer was null")
	case answer.Refuse != nil:
		return HookAnswer{Refuse: cmp.Or(*answer.Refuse, "the application refused this")}, nil
	}
	return HookAnswer{Text: answer.Data.Text, Custom: []byte(answer.Data.Custom)}, nil
}
