package crowding

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const upgrade = "GET /v1/ws HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// unfinishedHeaders is a request of about size bytes, in the lines that cost the most for their length.
func unfinishedHeaders(size int) []byte {
	request := []byte("GET /healthz HTTP/1.1\r\nHost: h\r\n")
	for i := int64(0); len(request) < size; i++ {
		request = append(strconv.AppendInt(request, i, 36), ":\n"...)
	}
	return request
}

// unfinishedFrame opens a WebSocket, and sends all but the last of a frame's 255,000 bytes.
func unfinishedFrame() []byte {
	const size, maskBytes = 255_000, 4
	return append(binary.BigEndian.AppendUint64([]byte(upgrade+"\x81\xff"), size), make([]byte, maskBytes+size-1)...)
}

func dial(t testing.TB, url string) net.Conn {
	scheme, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial("tcp", address)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if scheme == "https" {
		return tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	return conn
}

// crowd is connections that each send something and then wait. open counts those that the server has not closed.
type crowd struct{ open atomic.Int64 }

func (c *crowd) add(t testing.TB, url string, sent []byte) {
	conn := dial(t, url)
	c.open.Add(1)
	_, _ = conn.Write(sent) // the server may close it midway
	go func() {
		defer c.open.Add(-1)
		for answer, err := make([]byte, 256), error(nil); err == nil; {
			_, err = conn.Read(answer)
		}
	}()
}

func withTLS(t *testing.T) Option {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	pair, file := donor.TLS.Certificates[0], filepath.Join(t.TempDir(), "pair.pem")
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testenv.Must(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	testenv.Must(t, os.WriteFile(file, both, 0o600))
	return func(c *Config) { c.TLSCert, c.TLSKey = file, file }
}

// patient leaves the budget as the only thing that closes a WebSocket, or a download that stalls.
func patient(c *Config) { c.Test.Timing.Connect, c.Test.Timing.SlowHTTP = time.Hour, time.Hour }

func longToken(user string) string {
	return Token(M{"sub": user, "exp": time.Now().Add(time.Hour).Unix(), "padding": strings.Repeat("x", 12<<10)})
}

func get(t testing.TB, conn net.Conn, path, token string) *http.Response {
	t.Helper()
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\n\r\n", path, token)
	testenv.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testenv.Must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%.40s answers %s", path, response.Status)
	}
	return response
}

func finish(t testing.TB, response *http.Response) {
	t.Helper()
	_, err := io.Copy(io.Discard, response.Body)
	testenv.Must(t, err)
}

// connect sends a request right behind connect, and expects both to succeed.
func connect(t testing.TB, url, token string) *websocket.Conn {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	socket, _, err := websocket.Dial(t.Context(), url+"/v1/ws", &websocket.DialOptions{HTTPClient: client})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	testenv.Must(t, socket.Write(t.Context(), websocket.MessageText, fmt.Appendf(nil, `{"id":1,"op":"connect","data":{"token":%q}}`, token)))
	ping(t, socket)
	return socket
}

func ping(t testing.TB, socket *websocket.Conn) {
	t.Helper()
	testenv.Must(t, socket.Write(t.Context(), websocket.MessageText, []byte(`{"id":2,"op":"ping"}`+strings.Repeat(" ", 200<<10))))
	for {
		_, frame, err := socket.Read(t.Context())
		testenv.Must(t, err)
		if string(frame) == `{"id":2,"data":{}}` {
			return
		}
	}
}

func liveBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// It measures the heap, so it runs beside no other test.
func TestAllWhoHaveNotAuthenticatedShareOneBudget(t *testing.T) {
	testenv.Slow(t)
	for name, security := range map[string]Option{"plain": func(*Config) {}, "TLS": withTLS(t)} {
		t.Run(name, func(t *testing.T) {
			s := Start(t, patient, security, func(c *Config) { c.AdminListen = "127.0.0.1:0" })
			token := longToken("ann")
			socket, kept := connect(t, s.URL, token), dial(t, s.URL)
			finish(t, get(t, kept, "/v1/me", token))

			before, headers, frame := liveBytes(), unfinishedHeaders(179_000), unfinishedFrame()
			var strangers crowd
			for range 16 {
				strangers.add(t, s.URL, frame)
				strangers.add(t, s.URL, headers)
				strangers.add(t, s.AdminURL, headers)
			}
			testenv.Eventually(t, "all but seven to be closed", func() bool { return strangers.open.Load() <= 7 })
			if grown := liveBytes() - before; grown > 40<<20 {
				t.Errorf("they hold %d MiB", grown>>20)
			}

			ping(t, socket)
			finish(t, get(t, kept, "/v1/me", token))
			connect(t, s.URL, token)
			finish(t, get(t, dial(t, s.URL), "/v1/me", token))
			finish(t, get(t, dial(t, s.URL), "/healthz?token="+token, ""))
			finish(t, get(t, dial(t, s.AdminURL), "/v1/admin/status", AdminKey))
		})
	}
}

func TestSocketsShareABudgetOnAProgramsOwnPort(t *testing.T) {
	t.Parallel()
	s := Start(t, patient)
	own := httptest.NewServer(s.Server)
	t.Cleanup(own.Close)
	var strangers crowd
	for range 12 {
		strangers.add(t, own.URL, unfinishedFrame())
	}
	testenv.Eventually(t, "all but five to be closed", func() bool { return strangers.open.Load() <= 5 })
	connect(t, own.URL, longToken("ann"))
	testenv.Eventually(t, "the cause to be counted", func() bool {
		_, metrics := s.Admin().Raw(http.MethodGet, "/metrics", nil)
		return strings.Contains(string(metrics), `cause="too many anonymous"`)
	})
}

func TestAnEarlierRequestOrARefusedConnectBuysNoRoom(t *testing.T) {
	t.Parallel()
	s := Start(t, patient)
	token := s.User("ann").Token
	var sockets crowd
	badCursor := fmt.Sprintf(`{"op":"connect","data":{"token":%q,"cursor":"nonsense"}}`, token)
	frame := binary.BigEndian.AppendUint16([]byte(upgrade+"\x81\xfe"), uint16(len(badCursor)))
	frame = append(append(frame, "\x00\x00\x00\x00"+badCursor...), unfinishedFrame()[len(upgrade):]...)
	for range 8 {
		sockets.add(t, s.URL, frame)
	}
	testenv.Eventually(t, "all but five to be closed", func() bool { return sockets.open.Load() <= 5 })

	var requests crowd
	for range 10 {
		requests.add(t, s.URL, fmt.Appendf(nil, "GET /v1/me HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\n\r\n"+
			"GET /v1/ws HTTP/1.1\r\nPadding: %s\r\n%s", token, strings.Repeat("x", 250_000), strings.TrimPrefix(upgrade, "GET /v1/ws HTTP/1.1\r\n")))
	}
	testenv.Eventually(t, "all but five to be closed", func() bool { return requests.open.Load() <= 5 })
}

func TestADownloadThatStallsGivesWay(t *testing.T) {
	t.Parallel()
	s := Start(t, patient)
	link := s.User("ann").Post("/v1/files", make([]byte, 16<<20)).At("url").Str() // more than the kernel buffers
	var downloads []*http.Response
	for range 6 {
		downloads = append(downloads, get(t, dial(t, s.URL), link, strings.Repeat("x", 250_000)))
	}
	whole := 0
	for _, download := range downloads {
		if _, err := io.Copy(io.Discard, download.Body); err == nil {
			whole++
		}
	}
	if whole != 5 {
		t.Errorf("%d downloads were finished, where the budget holds 5", whole)
	}
}

func TestAnAnsweredRequestCostsNothing(t *testing.T) {
	t.Parallel()
	conn := dial(t, Start(t).URL)
	for range 20 { // four times the budget
		finish(t, get(t, conn, "/healthz", strings.Repeat("x", 250_000)))
	}
}

func TestOneUsersIdleConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	const free, inBudget = 32, (40 << 20) / (24 << 10)
	s := Start(t)
	ann, ben := s.User("ann").Token, s.User("ben").Token
	anns, bens := dial(t, s.URL), dial(t, s.URL)
	finish(t, get(t, bens, "/v1/me", ben))
	for range 2 * free { // which is one connection, however often it is idle
		finish(t, get(t, anns, "/v1/me", ann))
	}
	var closed atomic.Int64
	for range free + inBudget + 10 {
		conn := dial(t, s.URL)
		finish(t, get(t, conn, "/v1/me", ann))
		go func() { _, _ = conn.Read(make([]byte, 1)); closed.Add(1) }()
	}
	testenv.Eventually(t, "those past the budget to be closed", func() bool { return closed.Load() >= 10 })
	finish(t, get(t, anns, "/v1/me", ann))
	finish(t, get(t, bens, "/v1/me", ben))
	finish(t, get(t, dial(t, s.URL), "/v1/me", ben))
}
