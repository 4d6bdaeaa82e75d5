package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// The users that a cluster knows. All may do anything.
const (
	// CertUser logs in with Cluster.CertKubeconfig.
	CertUser = "certificate-user"
	// TokenUser logs in with Cluster.TokenKubeconfig.
	TokenUser = "token-user"
	// adminUser is the test itself, and the controller manager. Its requests are not recorded.
	adminUser = "admin"

	mastersGroup = "system:masters"
)

// credentials are a cluster's keys: all that a client can know it by, apart from its address.
type credentials struct {
	ca, serving, admin, user *keyPair
	// signer signs service account tokens.
	signer *keyPair
	token  string
}

type keyPair struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

func newCredentials() (*credentials, error) {
	ca, err := issue(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "kubernetes"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	client := func(user string) *x509.Certificate {
		return &x509.Certificate{
			Subject:     pkix.Name{CommonName: user, Organization: []string{mastersGroup}},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
	}
	c := &credentials{ca: ca, token: rand.Text()}
	for pair, template := range map[**keyPair]*x509.Certificate{
		&c.admin:  client(adminUser),
		&c.user:   client(CertUser),
		&c.signer: {Subject: pkix.Name{CommonName: "service-accounts"}},
		&c.serving: {
			Subject:     pkix.Name{CommonName: "kube-apiserver"},
			DNSNames:    []string{"localhost"},
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		},
	} {
		if *pair, err = issue(ca, template); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// issue makes a key, and a certificate for it that is good for a year. With no ca, it signs itself.
func issue(ca *keyPair, template *x509.Certificate) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if ca == nil {
		ca = &keyPair{cert: template, key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	pair := &keyPair{key: key, certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
	if pair.cert, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	pair.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}

func (p *keyPair) login() *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{ClientCertificateData: p.certPEM, ClientKeyData: p.keyPEM}
}

// CA returns the PEM certificate that the cluster's server and clients are checked against.
func (c *Cluster) CA() []byte { return c.credentials.ca.certPEM }

// CertKubeconfig returns a kubeconfig that logs in as CertUser with a client certificate.
func (c *Cluster) CertKubeconfig() []byte { return c.Kubeconfig(c.credentials.user.login()) }

// TokenKubeconfig returns a kubeconfig that logs in as TokenUser with a token that does not expire.
func (c *Cluster) TokenKubeconfig() []byte {
	return c.Kubeconfig(&clientcmdapi.AuthInfo{Token: c.credentials.token})
}

// Kubeconfig returns a self-contained kubeconfig for any login. Its one cluster,
// user and context all bear the cluster's name.
func (c *Cluster) Kubeconfig(login *clientcmdapi.AuthInfo) []byte {
	name := c.options.Name
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.Server(), CertificateAuthorityData: c.CA()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: login},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		panic(fmt.Sprintf("encoding a kubeconfig: %v", err)) // only an extension in login can fail to encode
	}
	return data
}
