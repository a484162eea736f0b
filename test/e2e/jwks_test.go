package e2e

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// provider publishes a key set, as an OIDC provider does.
type provider struct {
	mu           sync.Mutex
	keys         map[string]crypto.Signer // nil while it is down
	cacheControl string
	fetches      int
}

func (p *provider) publish(keys map[string]crypto.Signer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = keys
}

func (p *provider) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetches++; p.keys == nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	set := []any{M{"kty": "of the future"}}
	for id, key := range p.keys {
		set = append(set, jose.JSONWebKey{KeyID: id, Key: key.Public(), Use: "sig"})
	}
	w.Header().Set("Cache-Control", p.cacheControl)
	_ = json.NewEncoder(w).Encode(M{"keys": set})
}

func (p *provider) serve(t *testing.T) *Server {
	t.Helper()
	web := httptest.NewServer(p)
	t.Cleanup(web.Close)
	return Start(t, func(c *Config) {
		c.Provider = session.Provider{JWKSURL: web.URL, Issuer: "https://id.example", Audience: "chat"}
	})
}

func newECKey(t *testing.T) crypto.Signer {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func providerToken(t *testing.T, method jwt.SigningMethod, id string, key any, changes M) string {
	t.Helper()
	claims := jwt.MapClaims{"sub": "auth0|5f7c", "iss": "https://id.example", "aud": []string{"other", "chat"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(method, claims)
	token.Header["kid"] = id
	signed, err := token.SignedString(key)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

func TestAProvidersTokensWorkBesideTheServersOwn(t *testing.T) {
	t.Parallel()
	ec := newECKey(t)
	rs, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	s := (&provider{keys: map[string]crypto.Signer{"ec": ec, "rs": rs}}).serve(t)
	s.User("alice").Get("/v1/sync")
	s.Bearer(providerToken(t, jwt.SigningMethodRS256, "rs", rs, nil)).Connect("")
	Expect(t, s.Bearer(providerToken(t, jwt.SigningMethodES256, "", ec, nil)).Do("PATCH", "/v1/me", nil), M{"id": "auth0|5f7c"})

	for _, changes := range []M{{"iss": "https://evil.example"}, {"iss": nil}, {"aud": "other"}, {"aud": nil}, {"exp": nil}, {"sub": nil}} {
		s.Bearer(providerToken(t, jwt.SigningMethodES256, "ec", ec, changes)).Fails("unauthorized", "GET", "/v1/sync", nil)
	}
	s.Bearer(providerToken(t, jwt.SigningMethodES256, "ec", ec, M{"exp": 1})).Fails("token_expired", "GET", "/v1/sync", nil)
	for _, forged := range []string{
		providerToken(t, jwt.SigningMethodES256, "ec", newECKey(t), nil),
		providerToken(t, jwt.SigningMethodRS512, "rs", rs, nil),
		providerToken(t, jwt.SigningMethodHS256, "rs", x509.MarshalPKCS1PublicKey(&rs.PublicKey), nil),
		providerToken(t, jwt.SigningMethodNone, "rs", jwt.UnsafeAllowNoneSignatureType, nil),
	} {
		s.Bearer(forged).Fails("unauthorized", "GET", "/v1/sync", nil)
	}
}

func TestANewKeyWorksAtOnceAndUnknownKeysCannotFloodTheProvider(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	old, next := newECKey(t), newECKey(t)
	p := &provider{keys: map[string]crypto.Signer{"old": old}}
	s, began := p.serve(t), time.Now()
	retired := s.Bearer(providerToken(t, jwt.SigningMethodES256, "old", old, nil))
	retired.Get("/v1/sync")
	p.publish(map[string]crypto.Signer{"next": next})
	s.Bearer(providerToken(t, jwt.SigningMethodES256, "next", next, nil)).Get("/v1/sync")
	var crowd sync.WaitGroup
	for range 50 {
		crowd.Go(func() { retired.Fails("unauthorized", "GET", "/v1/sync", nil) })
	}
	crowd.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if took := time.Since(began); p.fetches > int(took.Seconds())+1 {
		t.Fatalf("%d fetches in %s", p.fetches, took)
	}
}

func TestKeysOutlastAnOutageButNotTheirRetirement(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	key := newECKey(t)
	p := &provider{cacheControl: "public, max-age=1"}
	s := p.serve(t)
	user := s.Bearer(providerToken(t, jwt.SigningMethodES256, "a", key, nil))
	user.Fails("unavailable", "GET", "/v1/sync", nil)
	p.publish(map[string]crypto.Signer{"a": key})
	user.Get("/v1/sync")
	p.publish(nil)
	s.Bearer(providerToken(t, jwt.SigningMethodES256, "b", key, nil)).Fails("unavailable", "GET", "/v1/sync", nil)
	user.Get("/v1/sync")
	p.publish(map[string]crypto.Signer{})
	testenv.Eventually(t, "the key to be dropped", func() bool { return user.Try("GET", "/v1/sync", nil).Code() == "unauthorized" })
}

// publishing serves these keys just as they are written, and returns the URL.
func publishing(t *testing.T, keys ...any) string {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(M{"keys": keys}) }))
	t.Cleanup(web.Close)
	return web.URL
}

// negativeSerial returns a certificate that Go refuses to parse, such as WSO2's servers publish.
func negativeSerial(t *testing.T, key *rsa.PrivateKey) []byte {
	t.Helper()
	serial := []byte{0x7a, 0x7b, 0x7c, 0x7d}
	template := &x509.Certificate{SerialNumber: new(big.Int).SetBytes(serial)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(t, err)
	certificate[bytes.Index(certificate, serial)] |= 0x80
	if _, err := x509.ParseCertificate(certificate); err == nil {
		t.Fatal("the certificate is well formed")
	}
	return certificate
}

func TestKeysAreTakenAsProvidersWriteThem(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rs, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	testenv.Must(t, err)
	p384, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	testenv.Must(t, err)
	edPublic, ed, err := ed25519.GenerateKey(rand.Reader)
	testenv.Must(t, err)
	point, err := p384.PublicKey.Bytes()
	testenv.Must(t, err)
	raw := base64.RawURLEncoding.EncodeToString
	signed := func(number []byte) []byte { return append([]byte{0}, number...) }
	watched, logs := observer.New(zap.WarnLevel)
	s := Start(t, func(c *Config) {
		c.Log, c.Provider = zap.New(watched), session.Provider{Issuer: "*", Audience: "chat", JWKSURL: publishing(t,
			M{"kid": "zero", "kty": "RSA", "e": "AQAB", "n": raw(signed(rs.N.Bytes()))},
			M{"kid": "padded", "kty": "RSA", "e": "AAEAAQ==", "n": base64.StdEncoding.EncodeToString(signed(rs.N.Bytes()))},
			M{"kid": "x5c", "kty": "RSA", "e": "AQAB", "n": raw(rs.N.Bytes()), "x5c": [][]byte{negativeSerial(t, rs)}, "x5t": "not a hash"},
			M{"kid": "signed point", "kty": "EC", "crv": "P-384", "x": raw(signed(point[1:49])), "y": raw(point[49:])},
			jose.JSONWebKey{KeyID: "p384", Key: p384.Public(), Algorithm: "ES384"},
			jose.JSONWebKey{KeyID: "ed", Key: edPublic, Algorithm: "EdDSA"},
			jose.JSONWebKey{KeyID: "weak", Key: weak.Public()},
			jose.JSONWebKey{KeyID: "for encryption", Key: rs.Public(), Use: "enc"},
		)}
	})
	for _, token := range []string{
		providerToken(t, jwt.SigningMethodRS256, "zero", rs, nil),
		providerToken(t, jwt.SigningMethodRS256, "padded", rs, nil),
		providerToken(t, jwt.SigningMethodRS256, "x5c", rs, nil),
		providerToken(t, jwt.SigningMethodES384, "signed point", p384, nil),
		providerToken(t, jwt.SigningMethodES384, "p384", p384, nil),
		providerToken(t, jwt.SigningMethodEdDSA, "ed", ed, nil),
	} {
		s.Bearer(token).Get("/v1/sync")
	}
	s.Bearer(providerToken(t, jwt.SigningMethodRS256, "weak", weak, nil)).Fails("unauthorized", "GET", "/v1/sync", nil)
	s.Bearer(providerToken(t, jwt.SigningMethodRS256, "for encryption", rs, nil)).Fails("unauthorized", "GET", "/v1/sync", nil)
	warnings := logs.FilterMessageSnippet("cannot be used").All()
	if len(warnings) != 1 || !regexp.MustCompile(`^\[kid "weak": [^"]*$`).MatchString(fmt.Sprint(warnings[0].ContextMap()["keys"])) {
		t.Errorf("warned %v", warnings)
	}
}

func TestSeveralIssuersAndAudiences(t *testing.T) {
	t.Parallel()
	a, b := newECKey(t), newECKey(t)
	keysOfA, keysOfB := publishing(t, jose.JSONWebKey{Key: a.Public()}), publishing(t, jose.JSONWebKey{Key: b.Public()})
	s := Start(t, func(c *Config) {
		c.Provider = session.Provider{JWKSURL: keysOfA + "?p=x,y", Issuer: "a, b", Audience: "web,phone"}
	})
	expect := func(code string, key crypto.Signer, claims M) {
		t.Helper()
		if got := s.Bearer(providerToken(t, jwt.SigningMethodES256, "", key, claims)).Try("GET", "/v1/sync", nil); got.Code() != code {
			t.Errorf("%v gave %s, want %q", claims, got, code)
		}
	}
	expect("", a, M{"iss": "a", "aud": "web"})
	expect("", a, M{"iss": "b", "aud": []string{"other", "phone"}})
	expect("unauthorized", a, M{"iss": "c", "aud": "web"})
	expect("unauthorized", a, M{"iss": "a", "aud": "we"})
	// Amazon Cognito's access tokens.
	expect("", a, M{"iss": "a", "aud": nil, "client_id": "phone", "token_use": "access"})
	expect("unauthorized", a, M{"iss": "a", "aud": nil, "client_id": "other", "token_use": "access"})
	expect("unauthorized", a, M{"iss": "a", "aud": "another API", "client_id": "phone"})
	expect("forbidden", a, M{"iss": "a", "aud": "web", "im_ops": []string{"message.send"}})

	s.Restart(func(c *Config) { c.Provider.JWKSURL = keysOfA + "," + keysOfB })
	expect("", a, M{"iss": "a", "aud": "web"})
	expect("", b, M{"iss": "b", "aud": "web", "sub": "bob"})
	expect("unauthorized", a, M{"iss": "b", "aud": "web", "sub": "bob"})

	s.Restart(func(c *Config) { c.Provider = session.Provider{JWKSURL: keysOfA, Issuer: "*", Audience: "*"} })
	expect("", a, M{"iss": "c", "aud": "another API"})
	expect("", a, M{"iss": nil, "aud": nil, "sub": "bob"})
}

func TestAProviderNeedsItsIssuerAndAudience(t *testing.T) {
	t.Parallel()
	keys := publishing(t)
	for want, provider := range map[string]session.Provider{
		"needs --jwt-issuer":   {JWKSURL: keys, Audience: "chat"},
		"needs --jwt-audience": {JWKSURL: keys, Issuer: "a"},
		"the issuer of each":   {JWKSURL: keys + "," + keys, Issuer: "a", Audience: "chat"},
		"need --jwks-url":      {SharedUsers: true},
	} {
		var config Config
		config.Data, config.Provider = t.TempDir(), provider
		if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", provider, err, want)
		}
	}
}

// twoProviders have the issuers a and b.
type twoProviders struct {
	t    *testing.T
	keys map[string]crypto.Signer
	urls map[string]string
}

func newTwoProviders(t *testing.T) twoProviders {
	p := twoProviders{t, map[string]crypto.Signer{"a": newECKey(t), "b": newECKey(t)}, map[string]string{}}
	for name, key := range p.keys {
		p.urls[name] = publishing(t, jose.JSONWebKey{Key: key.Public()})
	}
	return p
}

func (p twoProviders) listed(first, second string) func(*Config) {
	return func(c *Config) {
		c.Provider = session.Provider{JWKSURL: p.urls[first] + "," + p.urls[second], Issuer: first + "," + second, Audience: "chat"}
	}
}

func (p twoProviders) token(provider, iss, user string) string {
	return providerToken(p.t, jwt.SigningMethodES256, "", p.keys[provider], M{"iss": iss, "sub": user})
}

// expectOnly fails unless one provider can sign in as the user and the other cannot. It tries that one first.
func (p twoProviders) expectOnly(s *Server, provider, user string) {
	p.t.Helper()
	other := map[string]string{"a": "b", "b": "a"}[provider]
	s.Bearer(p.token(provider, provider, user)).Get("/v1/sync")
	s.Bearer(p.token(other, other, user)).Fails("unauthorized", "GET", "/v1/sync", nil)
}

func TestAUserBelongsToOneProvider(t *testing.T) {
	testenv.OnEveryStore(t)
	p := newTwoProviders(t)
	EachStore(t, func(t *testing.T, s *Server) {
		p := twoProviders{t, p.keys, p.urls}
		admin := client.NewAdmin(s.URL, AdminKey)
		s.User("made by the backend").Get("/v1/sync")
		p.expectOnly(s, "a", "made by the backend")
		p.expectOnly(s, "a", "ann")
		p.expectOnly(s, "b", "bob")
		s.User("bob").Get("/v1/sync")
		Expect(t, s.Admin().Get("/v1/admin/users/bob"), M{"issuer": "b"})
		s.User("bob").Fails("invalid", "PATCH", "/v1/me", M{"issuer": "a"})

		socket := s.Bearer(p.token("a", "a", "ann")).Connect("")
		ann, err := admin.PutUser(t.Context(), "ann", client.UserEdit{Issuer: new("b")})
		if err != nil || ann.Issuer != "b" {
			t.Fatalf("ann is %+v: %v", ann, err)
		}
		if code, _ := socket.Closed(); code != 4401 {
			t.Errorf("the former provider's socket closed with %d", code)
		}
		p.expectOnly(s, "b", "ann")
		s.Admin().Do("PUT", "/v1/admin/users/ann", M{"issuer": nil})
		p.expectOnly(s, "a", "ann")

		for i := range 10 {
			var both sync.WaitGroup
			var admitted atomic.Int32
			for name := range p.keys {
				caller := s.Bearer(p.token(name, name, fmt.Sprint("contested", i)))
				both.Go(func() {
					if caller.Try("GET", "/v1/sync", nil).Code() == "" {
						admitted.Add(1)
					}
				})
			}
			if both.Wait(); admitted.Load() != 1 {
				t.Errorf("%d providers signed in as one new user", admitted.Load())
			}
		}
	}, p.listed("a", "b"))
}

func TestAUsersProviderOutlastsChangesOfTheFlags(t *testing.T) {
	t.Parallel()
	p := newTwoProviders(t)
	s := Start(t, func(c *Config) { c.Provider = session.Provider{JWKSURL: p.urls["a"], Issuer: "a", Audience: "chat"} })
	s.Bearer(p.token("a", "a", "ann")).Get("/v1/sync")
	s.Restart(p.listed("b", "a"))
	p.expectOnly(s, "a", "ann")

	s.Restart(func(c *Config) { c.Provider.Issuer = "*" })
	p.expectOnly(s, "b", "bob")
	s.Bearer(p.token("a", "b", "bob")).Fails("unauthorized", "GET", "/v1/sync", nil)
	s.Bearer(p.token("b", "a", "ann")).Fails("unauthorized", "GET", "/v1/sync", nil)
	s.Restart(p.listed("a", "b"))
	p.expectOnly(s, "b", "bob")

	s.Restart(func(c *Config) { c.Provider.SharedUsers = true })
	s.Bearer(p.token("a", "a", "bob")).Get("/v1/sync")
	s.Bearer(p.token("b", "b", "ann")).Get("/v1/sync")
}
