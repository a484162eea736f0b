package push_test

import (
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/imserver/imserver/push"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// fakes is all three providers on one loopback port. A request that breaks a documented rule fails the test.
type fakes struct {
	t      *testing.T
	url    string
	config push.Config
	apple  *ecdsa.PrivateKey

	mu      sync.Mutex
	got     map[string][]received // by token
	replies map[string][]reply    // by token, in place of the next successes
	gates   map[string]chan struct{}
	waiting int // requests at a gate
	grants  int // of access tokens

	connections atomic.Int64
}

type received struct {
	header http.Header
	body   Value
	at     time.Time
}

type reply struct {
	status int
	body   string
	header http.Header
}

var googleKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pemOf(key any) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

func fileOf(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "key")
	testenv.Must(t, os.WriteFile(name, content, 0o600))
	return name
}

func newFakes(t *testing.T) *fakes {
	f := &fakes{
		t: t, apple: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		got: map[string][]received{}, replies: map[string][]reply{}, gates: map[string]chan struct{}{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /3/device/{token}", f.serve(f.checkAPNs, http.StatusOK))
	mux.HandleFunc("POST /v1/projects/chat-app/messages:send", f.serve(f.checkFCM, http.StatusOK))
	mux.HandleFunc("POST /web/{token}", f.serve(f.checkWebPush, http.StatusCreated))
	mux.HandleFunc("POST /token", f.grant)
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a request for %s %s", r.Method, r.URL) })
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			f.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	f.url = server.URL
	account := M{"project_id": "chat-app", "client_email": "push@chat-app.example", "private_key": string(pemOf(googleKey())), "token_uri": f.url + "/token"}
	f.config = push.Config{
		Delay: time.Hour, PrivateEndpoints: true, Contact: "mailto:ops@example.com",
		APNs: push.APNsConfig{KeyFile: fileOf(t, pemOf(f.apple)), KeyID: "KEY4567890", TeamID: "TEAM567890", Topic: "com.example.chat", URL: f.url},
		FCM:  push.FCMConfig{CredentialsFile: fileOf(t, must(json.Marshal(account))), URL: f.url},
	}
	return f
}

func (f *fakes) option(c *Config) { c.Push = f.config }

// serve answers for one provider. check runs under mu, and returns the device's token and the JSON, if any.
func (f *fakes) serve(check func(*http.Request, []byte) (string, Value, error), success int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		raw, err := io.ReadAll(r.Body)
		if err != nil {
			return // a server is stopping
		}
		f.mu.Lock()
		token, body, err := check(r, raw)
		gate := f.gates[token]
		f.mu.Unlock()
		if err != nil {
			f.t.Errorf("%s: %v\n%v\n%.300q", r.URL, err, r.Header, raw)
		}
		if gate != nil && !f.pass(gate, r) {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.got[token] = append(f.got[token], received{r.Header, body, time.Now()})
		answer := reply{status: success}
		if planned := f.replies[token]; len(planned) > 0 {
			answer, f.replies[token] = planned[0], planned[1:]
		}
		for name, values := range answer.header {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.status)
		_, _ = io.WriteString(w, answer.body)
	}
}

func (f *fakes) pass(gate chan struct{}, r *http.Request) bool {
	count := func(change int) { f.mu.Lock(); f.waiting += change; f.mu.Unlock() }
	count(+1)
	defer count(-1)
	select {
	case <-gate:
		return true
	case <-r.Context().Done():
		return false
	}
}

// hold leaves the requests for some tokens unanswered until release.
func (f *fakes) hold(tokens ...string) (release func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	gate := make(chan struct{})
	for _, token := range tokens {
		f.gates[token] = gate
	}
	return func() { close(gate) }
}

func (f *fakes) awaitHeld(n int) {
	f.t.Helper()
	testenv.Eventually(f.t, fmt.Sprint(n, " requests to be held"), func() bool { f.mu.Lock(); defer f.mu.Unlock(); return f.waiting == n })
}

func (f *fakes) plan(token string, replies ...reply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replies[token] = replies
}

func (f *fakes) all(token string) []received {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.got[token])
}

// next takes the first request for a token that matches.
func (f *fakes) next(token string, matches func(Value) bool) (found received) {
	f.t.Helper()
	testenv.Eventually(f.t, "a push to "+token, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		i := slices.IndexFunc(f.got[token], func(r received) bool { return matches(r.body) })
		if i >= 0 {
			found, f.got[token] = f.got[token][i], f.got[token][i+1:]
		}
		return i >= 0
	})
	return found
}

// alert takes a token's next push that does more than correct a badge.
func (f *fakes) alert(token string) received {
	f.t.Helper()
	return f.next(token, func(body Value) bool {
		return !body.Exists() || body.At("aps", "alert").Exists() || body.At("notification").Exists()
	})
}

func broken(rules map[string]bool) (err error) {
	for rule, kept := range rules {
		if !kept {
			err = errors.Join(err, errors.New(rule))
		}
	}
	return err
}

func verify(token, method string, key any, options ...jwt.ParserOption) (*jwt.Token, jwt.MapClaims, error) {
	claims := jwt.MapClaims{}
	parsed, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return key, nil }, append(options, jwt.WithValidMethods([]string{method}))...)
	return parsed, claims, err
}

func (f *fakes) checkAPNs(r *http.Request, raw []byte) (string, Value, error) {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "bearer ")
	token, claims, err := verify(bearer, "ES256", &f.apple.PublicKey, jwt.WithIssuer("TEAM567890"), jwt.WithIssuedAt())
	if err != nil {
		return "", Value{}, err
	}
	issued, _ := claims["iat"].(float64)
	expires, _ := strconv.ParseInt(r.Header.Get("Apns-Expiration"), 10, 64)
	body, topic, pushType := Parse(f.t, raw), "com.example.chat", "alert"
	if r.PathValue("token") == "apns-voip" {
		topic, pushType = topic+".voip", "voip"
	}
	badgeOnly := body.At("aps", "badge").Exists() && !body.At("aps", "alert").Exists()
	return r.PathValue("token"), body, broken(map[string]bool{
		"a badge alone displaces no alert":      !badgeOnly || r.Header.Get("Apns-Expiration") == "0",
		"APNs speaks only HTTP/2":               r.ProtoMajor == 2,
		"the token names its key":               token.Header["kid"] == "KEY4567890",
		"the token is under an hour old":        time.Since(time.Unix(int64(issued), 0)) < time.Hour,
		"the topic is the app's":                r.Header.Get("Apns-Topic") == topic,
		"the type is that of the token":         r.Header.Get("Apns-Push-Type") == pushType,
		"the priority is 5 or 10":               slices.Contains([]string{"5", "10"}, r.Header.Get("Apns-Priority")),
		"a collapse ID has at most 64 bytes":    len(r.Header.Get("Apns-Collapse-Id")) <= 64,
		"it expires within the 30 days allowed": (expires > time.Now().Unix() || badgeOnly) && expires < time.Now().AddDate(0, 0, 30).Unix(),
		"a payload has at most 4,096 bytes":     len(raw) <= 4096,
		"it has aps":                            body.At("aps").Exists(),
	})
}

func (f *fakes) grant(w http.ResponseWriter, r *http.Request) {
	_, claims, err := verify(r.FormValue("assertion"), "RS256", &googleKey().PublicKey,
		jwt.WithIssuer("push@chat-app.example"), jwt.WithAudience(f.url+"/token"), jwt.WithExpirationRequired())
	err = errors.Join(err, broken(map[string]bool{
		"the grant is a JWT": r.FormValue("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer",
		"the scope is FCM's": claims["scope"] == "https://www.googleapis.com/auth/firebase.messaging",
	}))
	if err != nil {
		f.t.Error(err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.grants++
	_, _ = fmt.Fprintf(w, `{"access_token": "granted-%d", "token_type": "Bearer", "expires_in": 3599}`, f.grants)
}

func (f *fakes) checkFCM(r *http.Request, raw []byte) (string, Value, error) {
	var request struct {
		Message struct {
			Token        string
			Data         map[string]string
			Notification struct{ Title, Body string }
			Android      struct {
				TTL, Priority string
				CollapseKey   string `json:"collapse_key"`
				Notification  struct {
					Tag   string
					Count int `json:"notification_count"`
				}
			}
			APNs struct {
				Headers map[string]string
				Payload M
			}
			WebPush struct{ Headers map[string]string }
		}
	}
	decoder := json.NewDecoder(strings.NewReader(string(raw)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&request)
	m := request.Message
	payload, reserved := must(json.Marshal([]any{m.Data, m.Notification})), false
	for key := range m.Data {
		reserved = reserved || regexp.MustCompile(`^(from$|message_type$|google|gcm)`).MatchString(key)
	}
	ttl, badTTL := time.ParseDuration(m.Android.TTL)
	badgeOnly := m.Data["badge"] != "" && m.Android.Priority == "NORMAL"
	return m.Token, Parse(f.t, raw).At("message"), errors.Join(err, badTTL, broken(map[string]bool{
		"the access token was granted":      strings.HasPrefix(r.Header.Get("Authorization"), "Bearer granted-"),
		"a payload has at most 4,096 bytes": len(payload) <= 4096,
		"launchers add up the counts":       m.Android.Notification.Count <= 1,
		"a badge alone is never stored":     !badgeOnly || ttl == 0 && m.Android.CollapseKey == "" && m.APNs.Headers["apns-expiration"] == "0",
		"no key of data is reserved":        !reserved,
		"ttl is seconds, up to four weeks":  strings.HasSuffix(m.Android.TTL, "s") && (ttl > 0 || badgeOnly) && ttl <= 28*24*time.Hour,
		"the priority is NORMAL or HIGH":    m.Android.Priority == "NORMAL" || m.Android.Priority == "HIGH",
	}))
}

var vapidHeader = regexp.MustCompile(`^vapid t=([\w.-]+), ?k=([\w-]+)$`)

func (f *fakes) checkWebPush(r *http.Request, raw []byte) (string, Value, error) {
	parts := vapidHeader.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return "", Value{}, errors.New("it has no VAPID credentials")
	}
	key := must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), must(base64.RawURLEncoding.DecodeString(parts[2]))))
	_, claims, err := verify(parts[1], "ES256", key, jwt.WithAudience(f.url), jwt.WithExpirationRequired(), jwt.WithSubject("mailto:ops@example.com"))
	expires, _ := claims["exp"].(float64)
	_, badTTL := strconv.ParseUint(r.Header.Get("TTL"), 10, 31)
	return path.Base(r.URL.Path), Value{}, errors.Join(err, badTTL, broken(map[string]bool{
		"the token expires within a day":      time.Until(time.Unix(int64(expires), 0)) <= 24*time.Hour,
		"the coding is aes128gcm":             r.Header.Get("Content-Encoding") == "aes128gcm",
		"a body has at most 4,096 bytes":      len(raw) <= 4096,
		"a topic is up to 32 of URL's base64": regexp.MustCompile(`^[\w-]{1,32}$`).MatchString(r.Header.Get("Topic")),
	}))
}

func browserKeys() M {
	public := must(ecdh.P256().GenerateKey(rand.Reader)).PublicKey().Bytes()
	return M{"p256dh": base64.RawURLEncoding.EncodeToString(public), "auth": base64.RawURLEncoding.EncodeToString([]byte("sixteen bytes ok"))}
}

// registration is the body of a device.put.
func (f *fakes) registration(provider, token string) M {
	if provider == "webpush" {
		return M{"provider": provider, "subscription": M{"endpoint": f.url + "/web/" + token, "expirationTime": nil, "keys": browserKeys()}}
	}
	return M{"provider": provider, "token": token}
}

// register names a device after its token.
func (f *fakes) register(user *Client, provider, token string) {
	f.t.Helper()
	user.Do("PUT", "/v1/devices/"+token, f.registration(provider, token))
}
