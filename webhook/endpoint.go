package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
)

// Endpoint is one receiver of events.
type Endpoint struct {
	// Name is what the admin's routes call it. Its waiting events are stored under that name.
	Name string `json:"name"`
	URL  string `json:"url"`
	// Secret is whsec_ and then base64. While it is brought in, OldSecret signs each request too.
	Secret    string `json:"secret"`
	OldSecret string `json:"old_secret,omitzero"`
	// Func, in place of URL and Secret, receives the events in process, several at a time. After an error or
	// a panic it is given the event again, as a URL would be. It must return when ctx ends.
	Func func(ctx context.Context, e Event) error `json:"-"`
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
	// receive makes one attempt to hand over an event, which is JSON. After an error it is made again.
	receive func(ctx context.Context, id string, body []byte) error
}

// newEndpoint returns an endpoint that receives through its Func, or else by HTTP.
func newEndpoint(config Endpoint, signer Signer) *endpoint {
	if config.Func != nil {
		return &endpoint{Endpoint: config, receive: config.call}
	}
	client := &http.Client{
		Timeout:       attemptTimeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxInFlight, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &endpoint{config, func(ctx context.Context, id string, body []byte) error {
		request, err := signer.Request(ctx, config.URL, id, body)
		if err != nil {
			return err
		}
		return post(client, request)
	}}
}

func (s *Sender) add(e Endpoint) error {
	signer, wellFormed := NewSigner(e.Secret, e.OldSecret)
	switch {
	case !endpointName.MatchString(e.Name):
		return errors.New("name must be 1 to 64 letters, digits, - or _")
	case e.Name == mainName || s.endpoint(e.Name) != nil:
		return errors.New("that name is taken")
	case e.Func != nil && e.URL != "":
		return errors.New("it has a URL or a Func, not both")
	case e.Func == nil && !api.IsWebURL(e.URL):
		return errors.New("url must be an http or https URL")
	case e.Func == nil && !wellFormed:
		return errors.New("secret" + secretAdvice)
	case len(e.Events) == 0:
		return errors.New(`events must list the types that it takes, or be ["*"]`)
	}
	for _, pattern := range e.Events {
		if !s.subscribe(e.Name, pattern) {
			return fmt.Errorf("%q matches none of the types %s", pattern, strings.Join(slices.Sorted(maps.Keys(s.types)), ", "))
		}
	}
	s.endpoints = append(s.endpoints, newEndpoint(e, signer))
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

// Event is what an endpoint's Func is given: the body that a URL would be sent.
type Event struct {
	// ID stays the same when the event is given again.
	ID        string          `json:"id"`
	Type      string          `json:"type"`
	CreatedAt time.Time       `json:"created_at"`
	Data      json.RawMessage `json:"data"`
}

// call makes one attempt to hand an event to Func.
func (e Endpoint) call(ctx context.Context, _ string, body []byte) error {
	var event Event
	if err := json.Unmarshal(body, &event); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return e.Func(ctx, event)
}
