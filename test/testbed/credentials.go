package testbed

import (
	"crypto/rand"
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/test/pki"
)

// The users that every cluster has. All are in the group system:masters.
const (
	// CertUser logs in with Cluster.CertKubeconfig.
	CertUser = "certificate-user"
	// TokenUser logs in with Cluster.TokenKubeconfig.
	TokenUser = "token-user"
	// adminUser is the test itself, and the controller manager. Its requests are not recorded.
	adminUser = "admin"

	mastersGroup = "system:masters"
)

// credentials are a cluster's certificates, keys and static token.
type credentials struct {
	ca, serving, admin, user pki.Pair
	// signer signs service account tokens.
	signer pki.Pair
	token  string
}

func newCredentials() *credentials {
	ca := pki.NewCA("kubernetes")
	return &credentials{
		ca:      ca.Pair,
		serving: ca.Server("127.0.0.1", "localhost"),
		admin:   ca.Client(adminUser, mastersGroup),
		user:    ca.Client(CertUser, mastersGroup),
		signer:  pki.NewCA("service-accounts").Pair,
		token:   rand.Text(),
	}
}

func loginWith(pair pki.Pair) *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}
}

// CA returns the PEM certificate that the cluster's server and clients are checked against.
func (c *Cluster) CA() []byte { return c.credentials.ca.Cert }

// CAPair returns the CA with its key, for a program that issues client certificates for the cluster.
func (c *Cluster) CAPair() pki.Pair { return c.credentials.ca }

// CertKubeconfig returns a kubeconfig that logs in as CertUser with a client certificate.
func (c *Cluster) CertKubeconfig() []byte { return c.Kubeconfig(loginWith(c.credentials.user)) }

// TokenKubeconfig returns a kubeconfig that logs in as TokenUser with a token that does not expire.
func (c *Cluster) TokenKubeconfig() []byte {
	return c.Kubeconfig(&clientcmdapi.AuthInfo{Token: c.credentials.token})
}

// Kubeconfig returns a self-contained kubeconfig with the given credentials. Its one cluster, user and context are all named
// after the cluster.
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
