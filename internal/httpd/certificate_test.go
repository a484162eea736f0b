package httpd

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/test/testenv"
)

type idleServer struct{}

func (idleServer) ServeHTTP(http.ResponseWriter, *http.Request) {}
func (idleServer) Drain(context.Context)                        {}
func (idleServer) Close() error                                 { return nil }

func newPair(t *testing.T, serial int64) (cert, key []byte) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	testenv.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
	cert, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	testenv.Must(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	testenv.Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestARenewedCertificateIsUsedAndNoConnectionDropped(t *testing.T) {
	s := Settings{Listen: "127.0.0.1:0", TLSCert: filepath.Join(t.TempDir(), "cert.pem"), TLSKey: filepath.Join(t.TempDir(), "key.pem")}
	write := func(name string, content []byte) { testenv.Must(t, os.WriteFile(name, content, 0o600)) }
	cert, key := newPair(t, 1)
	write(s.TLSCert, cert)
	write(s.TLSKey, key)
	port, err := Listen(s)
	testenv.Must(t, err)
	core, logged := observer.New(zap.ErrorLevel)
	stop, err := port.Serve(func() (Server, error) { return idleServer{}, nil }, zap.New(core))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, stop()) })

	expectSerial := func(want int64) *tls.Conn {
		t.Helper()
		conn, err := tls.Dial("tcp", port.Addr().String(), &tls.Config{InsecureSkipVerify: true})
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		if got := conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64(); got != want {
			t.Fatalf("the server presented certificate %d, not %d", got, want)
		}
		return conn
	}
	early := expectSerial(1)
	cert, key = newPair(t, 2)
	write(s.TLSCert, cert) // half of a renewal
	expectSerial(1)
	expectSerial(1)
	if logged.Len() != 1 {
		t.Errorf("a pair that does not match was logged %d times", logged.Len())
	}
	write(s.TLSKey, key)
	expectSerial(2)

	_, err = early.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
	testenv.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(early), nil)
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
}
