// Package pki makes throwaway certificate authorities and certificates for tests.
// It panics if the system gives no randomness, so that it can be used outside a test function.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Pair is a certificate and its private key, as PEM.
type Pair struct {
	Cert, Key []byte
}

// CA is a self-signed certificate authority.
type CA struct {
	Pair
	// NotAfter is when the certificates issued from now on expire. It starts a year ahead.
	NotAfter time.Time

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewCA returns an authority with a new key.
func NewCA(name string) *CA {
	ca := &CA{
		NotAfter: time.Now().AddDate(1, 0, 0).UTC().Truncate(time.Second),
		key:      newKey(),
		certificate: &x509.Certificate{
			Subject:               pkix.Name{CommonName: name},
			IsCA:                  true,
			BasicConstraintsValid: true,
			KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		},
	}
	ca.Pair = ca.sign(ca.certificate, ca.key)
	return ca
}

// Client issues a certificate that Kubernetes takes for this user in these groups.
func (ca *CA) Client(user string, groups ...string) Pair {
	return ca.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, newKey())
}

// Server issues a certificate for these names and IP addresses.
func (ca *CA) Server(hosts ...string) Pair {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "server"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return ca.sign(template, newKey())
}

func (ca *CA) sign(template *x509.Certificate, key *ecdsa.PrivateKey) Pair {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), ca.NotAfter
	certificate := must(x509.CreateCertificate(rand.Reader, template, ca.certificate, key.Public(), ca.key))
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

func newKey() *ecdsa.PrivateKey {
	return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
