package httpd

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"sync"
)

// certificate follows a pair of PEM files. Reading them costs little beside a handshake, so each handshake does,
// and a renewal needs no signal and no timer.
type certificate struct {
	certFile, keyFile string

	mu        sync.Mutex
	cert, key []byte // what was last read, whether or not it could be used
	current   *tls.Certificate
	failure   error // why the files, as they were last read, are not in use
}

// load returns the last good certificate, even with an error. changed says that the files differ from the last time.
func (c *certificate) load() (_ *tls.Certificate, changed bool, _ error) {
	cert, certErr := os.ReadFile(c.certFile)
	key, keyErr := os.ReadFile(c.keyFile)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && bytes.Equal(cert, c.cert) && bytes.Equal(key, c.key) {
		return c.current, false, c.failure
	}
	c.cert, c.key, c.failure = cert, key, errors.Join(certErr, keyErr)
	var pair tls.Certificate
	if c.failure == nil {
		pair, c.failure = tls.X509KeyPair(cert, key)
	}
	if c.failure == nil {
		c.current = &pair
	} else {
		c.failure = fmt.Errorf("--tls-cert and --tls-key: %w", c.failure)
	}
	return c.current, true, c.failure
}
