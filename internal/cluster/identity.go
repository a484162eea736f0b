package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// identity is how nodes know each other: both ends of a TLS 1.3 connection must prove that they hold the
// key derived from one of the cluster's secrets.
type identity struct {
	secret []byte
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
	return identity{secret, public, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{protocol},
		ServerName:             fmt.Sprintf("key-%x", public[:16]), // tells the other end which of its identities to use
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

// identities are a node's, oldest first. It has several while the secrets are being changed, and two nodes
// need only one in common.
type identities []identity

func newIdentities(secrets [][]byte) (all identities, _ error) {
	for _, secret := range secrets {
		one, err := newIdentity(secret)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, nil
}

func (all identities) keys() (keys [][]byte) {
	for _, one := range all {
		keys = append(keys, one.public)
	}
	return keys
}

// sharedWith returns the newest identity that a member holds too, or nil.
func (all identities) sharedWith(m member) *identity {
	for i := range slices.Backward(all) {
		if m.holds(all[i]) {
			return &all[i]
		}
	}
	return nil
}

func (m member) holds(one identity) bool {
	return slices.ContainsFunc(m.Keys, func(key []byte) bool { return bytes.Equal(key, one.public) })
}

// answering returns the TLS settings for whichever identity a caller names.
func (all identities) answering() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		i := slices.IndexFunc(all, func(one identity) bool { return one.tls.ServerName == hello.ServerName })
		if i < 0 {
			return nil, errors.New("the caller names none of this cluster's secrets")
		}
		return all[i].tls, nil
	}}
}

// AllHold reports whether each member has one or another of these secrets, which are among this node's.
func (n *Node) AllHold(secrets [][]byte) bool {
	wanted := slices.DeleteFunc(slices.Clone(n.identities), func(one identity) bool {
		return !slices.ContainsFunc(secrets, func(secret []byte) bool { return bytes.Equal(secret, one.secret) })
	})
	return !slices.ContainsFunc(n.currentView(), func(m member) bool { return !slices.ContainsFunc(wanted, m.holds) })
}
