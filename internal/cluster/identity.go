package cluster

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// identity is how nodes know each other: both ends of a TLS 1.3 connection must prove that they hold the
// key derived from the cluster's secret.
type identity struct {
	public ed25519.PublicKey
	tls    *tls.Config
}

func newIdentity(secret []byte) (identity, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, protocol, ed25519.SeedSize)
	if err != nil {
		return identity{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	return identity{public, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{protocol},
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // there is no chain or name to verify: the key itself is pinned
		VerifyConnection: func(state tls.ConnectionState) error {
			if !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer does not hold this cluster's secret")
			}
			return nil
		},
	}}, err
}
