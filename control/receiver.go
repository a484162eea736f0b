package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/webhook"
)

const maxIdleConnections = 256

// receiver is a hook at a URL.
type receiver struct {
	url       string
	signer    webhook.Signer
	transport *http.Transport // which, unlike a client, follows no redirect and keeps the URL out of its errors
}

func newReceiver(o HookOptions) (*receiver, error) {
	if !api.IsWebURL(o.URL) {
		return nil, errors.New("--hook-url must be an http or https URL")
	}
	signer, wellFormed := webhook.NewSigner(o.Secret, o.OldSecret)
	if !wellFormed {
		return nil, errors.New("--hook-url needs --webhook-secret, which like its old value is whsec_ and then base64")
	}
	return &receiver{url: o.URL, signer: signer, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute,
		// A dial outlives the call that began it.
		DialContext: (&net.Dialer{Timeout: o.Timeout}).DialContext, TLSHandshakeTimeout: o.Timeout,
	}}, nil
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
	request, err := r.signer.Request(ctx, r.url, rand.Text(), body)
	if err != nil {
		return nil, err
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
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
