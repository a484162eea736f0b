package reach

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imserver/imserver/gateway/api"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// A deployment is a server whose operations are called by name.
type deployment struct {
	*Server
	t *testing.T
	// table has the operations that take a user's token.
	table map[string]api.Operation
	// pool is the side that has no team, if either has none.
	pool    string
	scenes  int
	sockets map[string]*Socket
}

func newDeployment(t *testing.T, s *Server) *deployment {
	d := &deployment{Server: s, t: t, table: map[string]api.Operation{}, sockets: map[string]*Socket{}}
	for _, op := range s.Operations() {
		if forUsers := op.Access == api.ForUsers || op.Access == api.ForUsersOrAdmin; forUsers && nameOf(op) != "" {
			d.table[nameOf(op)] = op
		}
	}
	return d
}

func nameOf(op api.Operation) string { return cmp.Or(op.Name, op.Description.ID, op.Route) }

// as returns a client with a user's own token, since the admin key acting as them may do more.
func (d *deployment) as(user string) *Client {
	return d.Bearer(Token(M{"sub": user, "exp": time.Now().Add(time.Hour).Unix()}))
}

// overHTTP puts each field where the route takes it. The body of an upload is its name.
func (d *deployment) overHTTP(user, name string, fields M) Value {
	d.t.Helper()
	op, known := d.table[name]
	if !known {
		d.t.Fatalf("there is no operation %s", name)
	}
	method, target, _ := strings.Cut(op.Route, " ")
	rest, query := maps.Clone(fields), url.Values{}
	for key, value := range fields {
		if strings.Contains(target, "{"+key+"}") {
			target = strings.Replace(target, "{"+key+"}", url.PathEscape(fmt.Sprint(value)), 1)
			delete(rest, key)
		} else if method == http.MethodGet || op.Raw != nil {
			if list, isList := value.([]any); isList {
				value = list[0]
			}
			query.Set(key, fmt.Sprint(value))
			delete(rest, key)
		}
	}
	var body any
	if op.Description.Uploads != nil {
		body = name
	} else if len(rest) > 0 {
		body = rest
	}
	return d.as(user).Try(method, target+"?"+query.Encode(), body)
}

// overSocket returns the reply's data, or its error as HTTP has it.
func (d *deployment) overSocket(user, name string, fields M) Value {
	d.t.Helper()
	if d.sockets[user] == nil {
		d.sockets[user] = d.as(user).Connect("now")
	}
	id := d.sockets[user].Send(name, fields)
	reply := d.sockets[user].Frame(func(frame Value) bool { return frame.At("id").Int() == id })
	if reply.Code() != "" {
		return Parse(d.t, fmt.Appendf(nil, `{"error":%s}`, reply.At("error")))
	}
	return reply.At("data")
}

func (d *deployment) hangUp(user string) {
	if socket := d.sockets[user]; socket != nil {
		_ = socket.CloseNow() // the server has closed that of an erased user
		delete(d.sockets, user)
	}
}

// settle waits for fan-out and for the search index.
func (d *deployment) settle() {
	d.Settle()
	if d.Config.Search != "" {
		testenv.Eventually(d.t, "the index", func() bool {
			status := d.Admin().Get("/v1/admin/status").At("search")
			return status.At("state").Str() == "ready" && status.At("backlog").Int() == 0
		})
	}
}

// phones stands in for Apple.
type phones struct {
	mu       sync.Mutex
	received map[string]string // by device token
}

func deviceToken(user string) string { return hex.EncodeToString([]byte(user)) }

func newPhones(t *testing.T) (*phones, Option) {
	p := &phones{received: map[string]string{}}
	server := httptest.NewUnstartedServer(p)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(t, err)
	keyFile := filepath.Join(t.TempDir(), "key.p8")
	testenv.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), 0o600))
	return p, func(c *Config) {
		apns := &c.Push.APNs
		apns.KeyFile, apns.KeyID, apns.TeamID, apns.Topic, apns.URL = keyFile, "key", "team", "app", server.URL
		c.Push.Delay = time.Millisecond
	}
}

func (p *phones) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a request that was cut off is sent again
	p.mu.Lock()
	defer p.mu.Unlock()
	p.received[path.Base(r.URL.Path)] += string(body)
}

func (p *phones) of(user string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.received[deviceToken(user)]
}
