package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A TokenFunc fetches a user's JWT. It is called for the first request, shortly before
// the last token expires, and after the server refuses one; never twice at once.
type TokenFunc func(context.Context) (string, error)

// StaticToken always gives the same token, so a client that uses it stops working when that expires.
func StaticToken(token string) TokenFunc {
	return func(context.Context) (string, error) { return token, nil }
}

type tokenCache struct {
	fetch   TokenFunc
	current chan token // holds one value, except while someone looks at it or replaces it
}

type token struct {
	text    string
	renewAt time.Time
}

func newTokenCache(fetch TokenFunc) *tokenCache {
	c := &tokenCache{fetch: fetch, current: make(chan token, 1)}
	c.current <- token{}
	return c
}

// get returns the cached token, or fetches one if that is due or is the one refused.
func (c *tokenCache) get(ctx context.Context, refused string) (token, error) {
	var t token
	select {
	case t = <-c.current:
	case <-ctx.Done():
		return t, ctx.Err()
	}
	defer func() { c.current <- t }()
	if t.text == refused || !time.Now().Before(t.renewAt) {
		text, err := c.fetch(ctx)
		if err != nil {
			return t, fmt.Errorf("fetching a token: %w", err)
		}
		t = token{text, time.Now().Add(usableFor(text))}
	}
	return t, nil
}

// usableFor is four fifths of the time that a JWT has left. Where this machine cannot
// tell, or thinks that it has expired, the server's refusal prompts the renewal.
func usableFor(jwt string) time.Duration {
	const longest = 24 * time.Hour
	_, rest, _ := strings.Cut(jwt, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	var claims struct{ Exp float64 }
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return longest
	}
	left := time.Until(time.Unix(int64(claims.Exp), 0))
	if left <= 0 {
		return longest
	}
	return min(max(left/5*4, 100*time.Millisecond), longest)
}
