package redis

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
	"github.com/imserver/imserver/timeline/bus"
)

// ear is a listener that a test can wait on.
type ear struct {
	messages chan bus.Message
	missed   bus.Bell
}

func (e ear) Receive(m bus.Message) { e.messages <- m }
func (e ear) Missed()               { e.missed.Ring() }

func listenTo(t *testing.T, hub *bus.Hub, topic string) ear {
	e := ear{make(chan bus.Message, 4096), bus.NewBell()}
	hub.Subscribe(t.Context(), topic, e)
	return e
}

func next[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(30 * time.Second):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// awaitQuiet returns once the catch-ups of starting or of a fault are over.
func (e ear) awaitQuiet(t *testing.T) {
	t.Helper()
	for range 20 {
		select {
		case <-e.missed:
		case <-time.After(silence):
			return
		}
	}
	t.Fatal("the listener is sent to the store without end")
}

// awaitFlow publishes until a message gets through.
func (e ear) awaitFlow(t *testing.T, from *bus.Hub, topic string) {
	t.Helper()
	for range 600 {
		from.Publish(bus.Message{Topic: topic, Kind: bus.Event})
		select {
		case <-e.messages:
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
	t.Fatal("no message gets through")
}

// farPeer is another node, to which there is no fallback.
type farPeer string

func (p farPeer) Peers() []string                          { return []string{string(p)} }
func (farPeer) SubscribeTo(context.Context, string) string { return "" }
func (farPeer) SendTopic(string)                           {}
func (farPeer) OnTopic(func(string))                       {}

func relayed(t *testing.T, url, keyspace, node, peer string) *bus.Hub {
	t.Helper()
	client, err := Open(t.Context(), Options{URL: url, Keyspace: keyspace, Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	hub := bus.NewHub()
	stop := client.Relay(hub, node, farPeer(peer))
	t.Cleanup(func() { stop(); _ = client.Close() })
	return hub
}

func twoHubs(t *testing.T, urlA, urlB string) (a, b *bus.Hub) {
	keyspace := testenv.Keyspace(t)
	return relayed(t, urlA, keyspace, "a", "b"), relayed(t, urlB, keyspace, "b", "a")
}

func TestRelayCarriesMessagesOnceAndInOrder(t *testing.T) {
	t.Parallel()
	a, b := twoHubs(t, testenv.Redis(t), testenv.Redis(t))
	b.Unsubscribe("张三", listenTo(t, b, "张三"))
	here, there := listenTo(t, a, "张三"), listenTo(t, b, "张三")
	var sent []bus.Message
	for seq := range uint64(1000) {
		sent = append(sent, bus.Message{Topic: "张三", Kind: bus.Event, Seq: seq, ID: 1 << 62, Type: "type", Data: fmt.Append(nil, seq)})
	}
	sent = append(sent, bus.Message{Topic: "张三", Kind: bus.Recheck})
	for _, m := range sent {
		a.Publish(bus.Message{Topic: "another", Kind: bus.Frame})
		a.Publish(m)
	}
	for _, want := range sent {
		for _, e := range []ear{here, there} {
			if got := next(t, "a message", e.messages); !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	}
	there.awaitQuiet(t)
	if len(here.messages) > 0 {
		t.Error("a node heard its own message again")
	}
	a.Interrupt()
	next(t, "the interrupt", there.missed)
}

func TestRelayReportsALostLastMessage(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	proxy := testproxy.Start(t, server.Address)
	a, b := twoHubs(t, "redis://"+proxy.Address(), "redis://"+server.Address)
	e := listenTo(t, b, "topic")
	e.awaitQuiet(t)
	proxy.SetFilter(func(_ bool, piece []byte) testproxy.Verdict {
		if bytes.Contains(piece, []byte("doomed")) {
			return testproxy.Reset
		}
		return testproxy.Pass
	})
	a.Publish(bus.Message{Topic: "topic", Kind: bus.Event, Data: []byte("doomed")})
	next(t, "word of the loss", e.missed)
}

func TestRelayOutlivesRedis(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a, b := twoHubs(t, "redis://"+server.Address, "redis://"+server.Address)
	early := listenTo(t, b, "early")
	early.awaitQuiet(t)
	server.Kill()
	for range 2 {
		next(t, "a catch-up while Redis is away", early.missed)
	}
	late := listenTo(t, b, "late")
	server.Start()
	early.awaitFlow(t, a, "early")
	late.awaitFlow(t, a, "late")
	next(t, "a catch-up after subscribing blind", late.missed)
	late.awaitQuiet(t)
}

func TestRelayFollowsSentinel(t *testing.T) {
	t.Parallel()
	withPassword := []string{"--requirepass", "p@ss", "--masterauth", "p@ss", "--repl-diskless-sync-delay", "0"}
	master := testenv.StartRedis(t, withPassword...)
	testenv.StartRedis(t, append(withPassword, "--replicaof", "127.0.0.1", fmt.Sprint(master.Port()))...)
	awaitInfo(t, "redis://:p%40ss@"+master.Address, "state=online")
	config := writeFile(t, "sentinel.conf", fmt.Appendf(nil,
		"sentinel monitor chat 127.0.0.1 %d 1\nsentinel auth-pass chat p@ss\nsentinel down-after-milliseconds chat 1000\nsentinel failover-timeout chat 3000\n", master.Port()))
	sentinel := testenv.StartRedis(t, config, "--sentinel")
	awaitInfo(t, "redis://"+sentinel.Address, "slaves=1")

	url := "redis://" + sentinel.Address + "?master_name=chat&password=p%40ss"
	a, b := twoHubs(t, url, url)
	listenTo(t, b, "before").awaitFlow(t, a, "before")
	master.Kill()
	listenTo(t, b, "after").awaitFlow(t, a, "after")
}

func awaitInfo(t *testing.T, url, want string) {
	t.Helper()
	rdb, err := connectToServer(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer rdb.Close()
	for deadline := time.Now().Add(30 * time.Second); !strings.Contains(rdb.Info(t.Context()).Val(), want); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("INFO never said %s", want)
		}
	}
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// secured returns the flags of a server that takes TLS at an address, and a client's settings. They share one certificate, for 127.0.0.1.
func secured(t *testing.T, address string) (flags []string, client *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, Subject: pkix.Name{CommonName: "test"}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testenv.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testenv.Must(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	client = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: private}}}
	client.RootCAs.AppendCertsFromPEM(certificate)
	file := writeFile(t, "cert.pem", certificate)
	return []string{
		"--tls-port", strings.TrimPrefix(address, "127.0.0.1:"), "--tls-cert-file", file, "--tls-ca-cert-file", file,
		"--tls-key-file", writeFile(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}, client
}

func TestAClientCertificateIsShown(t *testing.T) {
	t.Parallel()
	address := testenv.FreeAddress(t)
	flags, identified := secured(t, address)
	testenv.StartRedis(t, flags...)
	for settings, want := range map[*tls.Config]bool{identified: true, {RootCAs: identified.RootCAs}: false} {
		client, err := Open(t.Context(), Options{URL: "rediss://" + address, TLS: settings, Log: zap.NewNop()})
		testenv.Must(t, err)
		if client.Answers(t.Context()) != want {
			t.Errorf("with %d certificates, answered: %t", len(settings.Certificates), !want)
		}
		testenv.Must(t, client.Close())
	}
}

func TestAMasterIsNotExpectedToHaveItsSentinelsName(t *testing.T) {
	rdb, err := connectThroughSentinel("rediss://localhost:1?master_name=chat", nil)
	testenv.Must(t, err)
	defer rdb.Close()
	if name := rdb.Options().TLSConfig.ServerName; name != "" {
		t.Errorf("every server must be %s", name)
	}
}

func TestOpenChecksThePasswordAndTheCertificate(t *testing.T) {
	t.Parallel()
	address := testenv.FreeAddress(t)
	flags, identified := secured(t, address)
	testenv.StartRedis(t, append(flags, "--requirepass", "right", "--tls-auth-clients", "optional")...)
	trusting := &tls.Config{RootCAs: identified.RootCAs}

	for _, c := range []struct {
		url     string
		tls     *tls.Config
		refusal string
	}{
		{"rediss://:right@" + address, trusting, ""},
		{"rediss://:wrong@" + address, trusting, "WRONGPASS"},
		{"rediss://:right@" + address, nil, "certificate"},
		{"redis://:right%@" + address, nil, "must look like"},
		{"redis://:right@" + address, trusting, "rediss://"},
	} {
		client, err := Open(t.Context(), Options{URL: c.url, TLS: c.tls, Log: zap.NewNop()})
		if err == nil {
			err = client.rdb.Ping(t.Context()).Err()
			_ = client.Close()
		}
		if said := fmt.Sprint(err); (err == nil) != (c.refusal == "") || !strings.Contains(said, c.refusal) || strings.Contains(said, "right") {
			t.Errorf("%s: got %v, want %q", c.url, err, c.refusal)
		}
	}
}

func TestABodyForManyTopicsCrossesOnce(t *testing.T) {
	t.Parallel()
	body, p := bytes.Repeat([]byte("x"), 32<<10), newPublisher(&Client{}, "a")
	for i := range 2000 {
		p.Publish(bus.Message{Topic: fmt.Sprint("user", i), Kind: bus.Event, Seq: 1, Type: "message.created", Data: body})
	}
	if p.token != 1 || p.bytes > 3*len(body)+2000*200 {
		t.Fatalf("%d bytes are queued, and %d were dropped", p.bytes, p.token-1)
	}

	a, b := twoHubs(t, testenv.Redis(t), testenv.Redis(t))
	there := listenTo(t, b, "topic")
	for seq := range uint64(10) {
		a.Publish(bus.Message{Topic: "topic", Kind: bus.Event, Seq: seq, Type: "message.created", Data: bytes.Clone(body)})
	}
	for seq := range uint64(10) {
		if m := next(t, "a message", there.messages); m.Seq != seq || m.Type != "message.created" || !bytes.Equal(m.Data, body) {
			t.Fatalf("message %d came as %d, a %q of %d bytes", seq, m.Seq, m.Type, len(m.Data))
		}
	}
}
