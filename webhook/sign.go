package webhook

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Signer signs requests as the Standard Webhooks specification says, once with each of its secrets.
type Signer []*standardwebhooks.Webhook

// NewSigner reports whether the secrets are whsec_ and then base64. Old ones may be empty.
func NewSigner(secret string, old ...string) (s Signer, wellFormed bool) {
	for i, text := range append([]string{secret}, old...) {
		if i > 0 && text == "" {
			continue
		}
		key, err := standardwebhooks.NewWebhook(text)
		if err != nil || !strings.HasPrefix(text, "whsec_") {
			return nil, false
		}
		s = append(s, key)
	}
	return s, true
}

// Request returns a signed POST of some JSON.
func (s Signer) Request(ctx context.Context, url, id string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	now, signatures := time.Now(), make([]string, len(s))
	for i, key := range s {
		signatures[i], err = key.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return request, nil
}
