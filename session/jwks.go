package session

import (
	"context"
	"crypto/ecdsa"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"
)

const (
	// Keys are fetched again when they are this old, or sooner if the provider's max-age says so.
	maxKeyAge = 5 * time.Minute
	// fetchEvery is the most often that tokens can make a node call the provider.
	fetchEvery   = time.Second
	fetchTimeout = 5 * time.Second
	maxKeyBytes  = 1 << 20
	minRSABits   = 2048
)

var maxAge = regexp.MustCompile(`\bmax-age=(\d+)`)

// Provider is an OAuth2 or OIDC provider, whose tokens are accepted beside the server's own.
type Provider struct {
	// JWKSURL is where its keys are. Without it there is no provider.
	JWKSURL string
	// Issuer and Audience, if given, must be in each of its tokens.
	Issuer, Audience string
}

// Check explains what is wrong with the settings, by their flags.
func (p Provider) Check() error {
	link, err := url.Parse(p.JWKSURL)
	switch {
	case p == Provider{}:
		return nil
	case p.JWKSURL == "":
		return errors.New("--jwt-issuer and --jwt-audience need --jwks-url")
	case err != nil || link.Host == "" || link.Scheme != "http" && link.Scheme != "https":
		return errors.New("--jwks-url must be an http or https URL")
	}
	return nil
}

// keyring holds a provider's keys. While the provider is away, the last that it gave stay in force.
type keyring struct {
	url      string
	log      *zap.Logger
	fetching singleflight.Group
	latest   atomic.Pointer[keySet]
}

// keySet is the outcome of one fetch. It never changes.
type keySet struct {
	keys         []jose.JSONWebKey
	asked, stale time.Time
	failed       bool
}

func newKeyring(jwksURL string, log *zap.Logger) *keyring {
	k := &keyring{url: jwksURL, log: log}
	k.latest.Store(&keySet{})
	return k
}

// current waits for fresh keys if they are stale, unless the provider is known to be away.
func (k *keyring) current(ctx context.Context) *keySet {
	set := k.latest.Load()
	switch {
	case time.Now().Before(set.stale):
	case set.failed:
		k.renew(set)
	default:
		return k.after(ctx, set)
	}
	return set
}

// after returns the outcome of a later fetch than that of set.
func (k *keyring) after(ctx context.Context, set *keySet) *keySet {
	select {
	case <-k.renew(set):
		return k.latest.Load()
	case <-ctx.Done():
		return &keySet{failed: true}
	}
}

func (k *keyring) renew(old *keySet) <-chan singleflight.Result {
	return k.fetching.DoChan("", func() (any, error) {
		if k.latest.Load() != old {
			return nil, nil
		}
		time.Sleep(time.Until(old.asked.Add(fetchEvery)))
		set := &keySet{asked: time.Now()}
		keys, life, err := k.fetch()
		if err != nil {
			k.log.Warn("could not fetch --jwks-url; the keys that it last gave stay in force", zap.Error(err))
			keys, set.failed = old.keys, true
		}
		set.keys, set.stale = keys, time.Now().Add(max(life, fetchEvery))
		k.latest.Store(set)
		return nil, nil
	})
}

func (k *keyring) fetch() (keys []jose.JSONWebKey, life time.Duration, err error) {
	response, err := (&http.Client{Timeout: fetchTimeout}).Get(k.url)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	var document struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("it answered %s", response.Status)
	} else if json.UnmarshalRead(io.LimitReader(response.Body, maxKeyBytes), &document) != nil || document.Keys == nil {
		return nil, 0, errors.New(`it is not a JSON Web Key Set; an OIDC provider names its own as "jwks_uri"`)
	}
	for _, text := range document.Keys {
		if key := (jose.JSONWebKey{}); key.UnmarshalJSON(text) == nil { // one of an unknown kind must not spoil the rest
			keys = append(keys, key)
		}
	}
	life = maxKeyAge
	if match := maxAge.FindStringSubmatch(response.Header.Get("Cache-Control")); match != nil {
		if given, err := time.ParseDuration(match[1] + "s"); err == nil {
			life = min(life, given)
		}
	}
	return keys, life, nil
}

// keysFor is a jwt.Keyfunc.
func (set *keySet) keysFor(token *jwt.Token) (any, error) {
	id, _ := token.Header["kid"].(string)
	var found jwt.VerificationKeySet
	for _, key := range set.keys {
		if (id == "" || id == key.KeyID) && signs(key, token.Method.Alg()) {
			found.Keys = append(found.Keys, key.Key)
		}
	}
	if len(found.Keys) == 0 {
		return nil, errors.New("the provider has no key for its kid and alg")
	}
	return found, nil
}

func signs(key jose.JSONWebKey, algorithm string) bool {
	if !slices.Contains([]string{"", "sig"}, key.Use) || !slices.Contains([]string{"", algorithm}, key.Algorithm) {
		return false
	}
	switch public := key.Key.(type) {
	case *rsa.PublicKey:
		return algorithm == "RS256" && public.N.BitLen() >= minRSABits
	case *ecdsa.PublicKey:
		return algorithm == "ES256" && public.Params().BitSize == 256
	}
	return false
}
