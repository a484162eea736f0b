package webhook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Endpoint is one receiver of events.
type Endpoint struct {
	// Name is what the admin's routes call it. Its waiting events are stored under that name.
	Name string `json:"name"`
	URL  string `json:"url"`
	// Secret is whsec_ and then base64. While it is brought in, OldSecret signs each request too.
	Secret    string `json:"secret"`
	OldSecret string `json:"old_secret,omitzero"`
	// Events are the types that it takes. * matches any text, as in "message.*".
	Events []string `json:"events"`
	// OmitRecipients leaves recipients out of message.created.
	OmitRecipients bool `json:"omit_recipients,omitzero"`
}

const (
	// maxEndpoints leaves most of the lane's workers free, since each endpoint may hold one.
	maxEndpoints = 32
	// mainName stands for the main URL among the endpoints.
	mainName     = "webhook-url"
	secretAdvice = " and its old value must be whsec_ and then base64, as from: echo whsec_$(openssl rand -base64 32)"
)

var endpointName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

type endpoint struct {
	Endpoint
	signers []*standardwebhooks.Webhook
	// receive makes one attempt to hand over an event, which is JSON. After an error it is made again.
	receive func(ctx context.Context, id string, body []byte) error
}

// newEndpoint returns an endpoint that receives by HTTP.
func newEndpoint(config Endpoint) *endpoint {
	client := &http.Client{
		Timeout:       attemptTimeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxInFlight, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	e := &endpoint{Endpoint: config}
	e.receive = func(ctx context.Context, id string, body []byte) error { return e.post(ctx, client, id, body) }
	return e
}

func isWebURL(text string) bool {
	link, err := url.Parse(text)
	return err == nil && link.Host != "" && (link.Scheme == "http" || link.Scheme == "https")
}

// signWith reports whether the secrets are well formed. Old ones may be empty.
func (e *endpoint) signWith(secret string, old ...string) bool {
	for i, text := range append([]string{secret}, old...) {
		if i > 0 && text == "" {
			continue
		}
		signer, err := standardwebhooks.NewWebhook(text)
		if err != nil || !strings.HasPrefix(text, "whsec_") {
			return false
		}
		e.signers = append(e.signers, signer)
	}
	return true
}

func (s *Sender) add(e *endpoint) error {
	switch {
	case !endpointName.MatchString(e.Name):
		return errors.New("name must be 1 to 64 letters, digits, - or _")
	case e.Name == mainName || s.endpoint(e.Name) != nil:
		return errors.New("that name is taken")
	case !isWebURL(e.URL):
		return errors.New("url must be an http or https URL")
	case !e.signWith(e.Secret, e.OldSecret):
		return errors.New("secret" + secretAdvice)
	case len(e.Events) == 0:
		return errors.New(`events must list the types that it takes, or be ["*"]`)
	}
	for _, pattern := range e.Events {
		if !s.subscribe(e.Name, pattern) {
			return fmt.Errorf("%q matches none of the types %s", pattern, strings.Join(slices.Sorted(maps.Keys(s.types)), ", "))
		}
	}
	s.endpoints = append(s.endpoints, e)
	return nil
}

func (s *Sender) subscribe(name, pattern string) (matched bool) {
	for _, t := range s.types {
		matches, _ := path.Match(pattern, t.name) // a malformed pattern matches nothing
		if matches && !slices.Contains(t.endpoints, name) {
			t.endpoints = append(t.endpoints, name)
		}
		matched = matched || matches
	}
	return matched
}
