package operations

import (
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/webhook"
)

// outlets stand in for Apple and for a backend. Both take nothing until they are opened, so the pushes and
// webhooks of all that was written wait in the server while it ends.
type outlets struct {
	made   time.Time
	opened chan struct{}

	mu       sync.Mutex
	received map[string]string // by "push" or "webhook"
}

func newOutlets(t *testing.T) (*outlets, Option) {
	o := &outlets{made: time.Now(), opened: make(chan struct{}), received: map[string]string{}}
	server := httptest.NewUnstartedServer(o)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(t, err)
	keyFile := filepath.Join(t.TempDir(), "key.p8")
	testenv.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), 0o600))
	return o, func(c *Config) {
		apns := &c.Push.APNs
		apns.KeyFile, apns.KeyID, apns.TeamID, apns.Topic, apns.URL = keyFile, "key", "team", "app", server.URL
		c.Webhooks = []webhook.Endpoint{{Name: "backend", URL: server.URL + "/webhook", Secret: "whsec_c3R1Y2s=", Events: []string{"*"}}}
	}
}

func (o *outlets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a request that was cut off is sent again
	outlet := "webhook"
	if r.URL.Path != "/webhook" {
		outlet = "push"
		select { // a device's later pushes wait behind this one
		case <-o.opened:
		case <-r.Context().Done():
			return
		}
	}
	select {
	case <-o.opened:
		o.mu.Lock()
		defer o.mu.Unlock()
		o.received[outlet] += string(body)
	default:
		w.WriteHeader(http.StatusGone) // which disables the endpoint
	}
}

func (o *outlets) got(outlet string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.received[outlet]
}

// filesIn returns the content of each file under a directory, from which the server may be deleting.
func filesIn(t *testing.T, dir string) (contents [][]byte) {
	testenv.Must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(name)
			contents = append(contents, content)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return contents
}

func (w *world) archived() string {
	decoder, err := zstd.NewReader(nil)
	testenv.Must(w.t, err)
	defer decoder.Close()
	var all strings.Builder
	for _, packed := range filesIn(w.t, w.s.Config.Archive) {
		plain, _ := decoder.DecodeAll(packed, nil) // one that is still being written gives what it has
		all.Write(plain)
	}
	return all.String()
}

// backedUp returns all that a new backup holds. A cluster's is a copy of its rows, its files and its archive.
func (w *world) backedUp() string {
	if w.s.Peer != nil {
		return storedRows(w.t, w.s.Config) + string(bytes.Join(filesIn(w.t, w.s.Config.Files), nil)) + w.archived()
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(download(w.t, w.s)))
	testenv.Must(w.t, err)
	plain, err := io.ReadAll(unpacked)
	testenv.Must(w.t, err)
	return string(plain)
}
