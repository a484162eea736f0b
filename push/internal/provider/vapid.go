package provider

import (
	"net/http"
	"strings"
	"time"

	"github.com/imserver/imserver/timeline/recent"
)

// vapidTokenUse is how long a token is sent, of the 12 hours that it is good for.
const vapidTokenUse = 3 * time.Hour

type vapidToken struct {
	header string
	made   time.Time
}

// steadyTokens goes on sending a push service the first token that was made for it. The library signs one for
// each push, and Apple asks for no more than one an hour.
type steadyTokens struct {
	client    *http.Client
	byService *recent.Map[vapidToken]
}

func (s *steadyTokens) Do(r *http.Request) (*http.Response, error) {
	fresh := vapidToken{r.Header.Get("Authorization"), time.Now()}
	_, publicKey, _ := strings.Cut(fresh.header, "k=")
	service := r.URL.Scheme + "://" + r.URL.Host + " " + publicKey
	token := s.byService.Add(service, fresh)
	if time.Since(token.made) > vapidTokenUse {
		s.byService.Remove(service)
		token = s.byService.Add(service, fresh)
	}
	r.Header.Set("Authorization", token.header)
	return s.client.Do(r)
}
