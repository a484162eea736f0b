package session

import (
	"encoding/base64"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

func FuzzPublishedKey(f *testing.F) {
	const zeros = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	f.Add(`{"kty":"OKP","crv":"Ed25519","kid":"a","x":"M` + zeros + `="}`)
	f.Add(`{"kty":"EC","crv":"P-256","alg":"ES256","x":"AQ","y":"` + zeros + `AA"}`)
	f.Add(`{"kty":"RSA","use":"sig","n":"+/8","e":"AQAB"}`)
	f.Fuzz(func(t *testing.T, text string) {
		keys, dropped := parseKeys([]jsontext.Value{[]byte(text)})
		if len(keys)+len(dropped) > 1 {
			t.Errorf("it gave %v and also %q", keys, dropped)
		}
		for _, key := range keys {
			if key.key == nil || !slices.Contains(providedAlgorithms, key.algorithm) {
				t.Errorf("%+v can check no token", key)
			}
		}
	})
}

func FuzzTokenClaims(f *testing.F) {
	f.Add(`{"sub":"ann","exp":99999999999,"iat":1,"im_teams":["a",7],"im_ops":["read","message.*"]}`)
	f.Add(`{"sub":"a\u0000","exp":99999999999,"im_teams":"a","im_ops":{}}`)
	f.Add(`{"sub":"ann","exp":null}`)
	secret, encode := []byte("the secret of a test"), base64.RawURLEncoding.EncodeToString
	s := &Service{options: Options{Secret: secret, UserClaim: "sub"}}
	f.Fuzz(func(t *testing.T, claims string) {
		signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
		signature, err := jwt.SigningMethodHS256.Sign(signed, secret)
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		switch id, err := s.Verify(t.Context(), signed+"."+encode(signature)); {
		case err != nil && !problem.Unauthorized.Is(err) && !problem.TokenExpired.Is(err):
			t.Errorf("the refusal is not one for a client: %v", err)
		case err == nil && (api.CheckID("user", id.User) != nil || id.Expires.Before(began)):
			t.Errorf("%s let in %+v", claims, id)
		}
	})
}
