package session

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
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
