// Package cluster describes a Kubernetes cluster as a plain value. Package argocd encodes it as Argo CD's cluster Secret.
package cluster

import "strings"

// Cluster is a cluster's name and labels, and everything that is needed to connect to it.
type Cluster struct {
	Name                string
	Labels, Annotations map[string]string
	Endpoint
	Credential Credential

	// Project is the Argo CD AppProject that the cluster is scoped to, if any.
	Project string
	// Namespaces limits access to these namespaces. ClusterResources then allows cluster-scoped objects as well.
	Namespaces       []string
	ClusterResources bool
	// Shard is the Argo CD controller shard. Nil leaves the choice to Argo CD, and zero is a valid shard.
	Shard *int64
}

// Endpoint is the address of an API server, and the settings to reach and verify it.
type Endpoint struct {
	Server string
	// CA is a PEM bundle. If it is empty, the system's roots are trusted.
	CA []byte
	// ServerName is the name to expect in the server's certificate, if it differs from the host.
	ServerName         string
	Insecure           bool
	ProxyURL           string
	DisableCompression bool
}

// Address returns the URL that request paths are appended to. It is Server without a query, which no client sends.
func (e Endpoint) Address() string {
	address, _, _ := strings.Cut(e.Server, "?")
	return strings.TrimRight(address, "/")
}

// Credential is how a client logs in.
type Credential struct {
	Token              string
	Username, Password string
	// Cert and Key are a client certificate and its key, in PEM.
	Cert, Key []byte
	AWS       *AWSAuth
	Exec      *ExecPlugin
}

// AWSAuth logs in to EKS with the client's own IAM identity.
type AWSAuth struct {
	ClusterName, RoleARN, Profile string
}

// ExecPlugin is a program that prints a token, like `exec` in a kubeconfig. Only Argo CD runs it.
type ExecPlugin struct {
	Command                 string
	Args                    []string
	Env                     map[string]string
	APIVersion, InstallHint string
}
