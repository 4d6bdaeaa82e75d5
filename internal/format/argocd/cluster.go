// Package argocd encodes a cluster as Argo CD's cluster Secret, and decodes it, without importing Argo CD.
// No other package knows the Secret's data keys.
package argocd

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	// LabelSecretType tells Argo CD what a Secret describes.
	LabelSecretType = kubeconfig.LabelArgoCDSecretType
	// SecretTypeCluster is the LabelSecretType of a cluster Secret.
	SecretTypeCluster = "cluster"
	// AnnotationRefresh makes Argo CD refresh an Application, or its cache of a cluster.
	AnnotationRefresh = "argocd.argoproj.io/refresh"
	// AnnotationSkipReconcile set to "true" on a cluster Secret makes Argo CD close its cache of the cluster and leave
	// its Applications alone. Argo CD 2.14 ignores it there.
	AnnotationSkipReconcile = "argocd.argoproj.io/skip-reconcile"
)

// The data keys of a cluster Secret.
const (
	keyName             = "name"
	keyServer           = "server"
	keyConfig           = "config"
	keyProject          = "project"
	keyNamespaces       = "namespaces"
	keyClusterResources = "clusterResources"
	keyShard            = "shard"
)

// IsCluster reports whether Argo CD treats a Secret with this metadata as a cluster.
func IsCluster(object metav1.Object) bool {
	return object.GetLabels()[LabelSecretType] == SecretTypeCluster
}

// SecretName returns the name of the Secret for a cluster, whose name must be DNS-safe.
func SecretName(clusterName string) string { return "cluster-" + clusterName }

// numbered matches a Secret name that ends in a number, and captures what is between that and the prefix.
var numbered = regexp.MustCompile(`^cluster-(.*)-[0-9]+$`)

// HasGeneratedName reports whether Argo CD's API may have named a cluster Secret. It uses the form cluster-<host>-<hash>.
// The hash proves nothing, because it is taken from a spelling of the server that is not stored.
func HasGeneratedName(secret *corev1.Secret) bool {
	match := numbered.FindStringSubmatch(secret.Name)
	if match == nil {
		return false
	}
	server, err := url.Parse(string(secret.Data[keyServer]))
	return err != nil || server.Hostname() == "" || strings.EqualFold(hostInName(server.Hostname()), match[1])
}

// hostInName returns a host as Argo CD spells it in a Secret's name.
func hostInName(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		return strings.ReplaceAll(addr.String(), ":", "-")
	}
	host, _, _ = strings.Cut(host, ":")
	return host
}

// NameAndServer reads just these two fields, which is much cheaper than Decode.
func NameAndServer(secret *corev1.Secret) (name, server string) {
	return string(secret.Data[keyName]), strings.TrimSpace(string(secret.Data[keyServer]))
}

// HasProject reports whether a cluster Secret is scoped to an AppProject. It is false if the project's key is among ignoredKeys.
// The users of a project can create such Secrets through Argo CD's API, with any labels and annotations.
func HasProject(secret *corev1.Secret, ignoredKeys ...string) bool {
	return len(secret.Data[keyProject]) > 0 && !slices.Contains(ignoredKeys, keyProject)
}

// FromKubeconfig returns the endpoint and credential of a validated kubeconfig entry.
// client-go rejects two combinations, so insecure wins over a CA, and a token over a password.
func FromKubeconfig(e kubeconfig.Entry) (cluster.Endpoint, cluster.Credential) {
	endpoint := cluster.Endpoint{Server: e.Server, ServerName: e.TLSServerName, Insecure: e.Insecure, ProxyURL: e.ProxyURL}
	if !e.Insecure {
		endpoint.CA = e.CA
	}
	credential := cluster.Credential{Token: e.Credential.Token, Cert: e.Credential.Cert, Key: e.Credential.Key}
	if e.Credential.Token == "" && e.Credential.Username != "" && e.Credential.Password != "" {
		credential.Username, credential.Password = e.Credential.Username, e.Credential.Password
	}
	return endpoint, credential
}

// Encode returns the cluster Secret for c in a namespace. Equal clusters give equal bytes.
// It refuses a cluster that Argo CD could not use, because one bad Secret stops every ApplicationSet.
func Encode(c cluster.Cluster, namespace string) (*corev1.Secret, error) {
	if problem := validate(c); problem != "" {
		return nil, refusal.New(v1alpha1.ReasonInvalidSpec, "cluster %q cannot be given to Argo CD: %s", c.Name, problem)
	}
	data := map[string][]byte{
		keyName:   []byte(c.Name),
		keyServer: []byte(strings.TrimRight(c.Server, "/")),
		keyConfig: encodeConfig(c.Endpoint, c.Credential),
	}
	if c.Project != "" {
		data[keyProject] = []byte(c.Project)
	}
	if len(c.Namespaces) > 0 {
		data[keyNamespaces] = []byte(strings.Join(c.Namespaces, ","))
	}
	if c.ClusterResources {
		data[keyClusterResources] = []byte("true")
	}
	if c.Shard != nil {
		data[keyShard] = strconv.AppendInt(nil, *c.Shard, 10)
	}
	return &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: SecretName(c.Name),
		Labels: labels.Merge(c.Labels, labels.Set{LabelSecretType: SecretTypeCluster}), Annotations: c.Annotations,
	}}, nil
}

// validate returns the first reason why Argo CD could not use c, or "".
func validate(c cluster.Cluster) string {
	for _, namespace := range c.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Sprintf("%q is not a namespace's name; correct spec.argocd.namespaces", namespace)
		}
	}
	credential := c.Credential
	switch server, err := url.Parse(c.Server); {
	case strings.TrimSpace(c.Name) == "":
		return "it has no name; set spec.cluster.name"
	case err != nil, server.Scheme != "https" && server.Scheme != "http", server.Hostname() == "", server.User != nil:
		return "its server is not of the form https://host[:port][/path]; set spec.cluster.server"
	case server.Scheme == "http" && usesCloudLogin(credential):
		return "its server uses http://, over which a cloud's token is never sent; set spec.cluster.server to an https:// address"
	case c.Project != "" && len(validation.IsDNS1123Subdomain(c.Project)) > 0:
		return fmt.Sprintf("%.100q is not an AppProject's name; correct spec.argocd.project", c.Project)
	case c.Shard != nil && *c.Shard < 0:
		return "its shard is negative; correct spec.argocd.shard"
	case c.Insecure && len(c.CA) > 0:
		return "it has a certificate authority and also skips verification; keep one"
	case credential.Token != "" && (credential.Username != "" || credential.Password != ""):
		return "it has both a token and a password; keep one"
	case (len(credential.Cert) == 0) != (len(credential.Key) == 0):
		return "it has only one of a client certificate and its key; give both"
	case credential.AWS != nil && credential.Exec != nil:
		return "it has both awsAuthConfig and execProviderConfig; keep one"
	case credential.Exec != nil && (credential.Exec.Command == "" || credential.Exec.APIVersion == ""):
		return "its execProviderConfig lacks a command or an apiVersion; give both"
	case usesCloudLogin(credential):
		if _, err := CloudLoginOf(credential); err != nil {
			return err.Error()
		}
	}
	return ""
}

// Decode reads a cluster Secret as Argo CD does. The result shares the Secret's labels and annotations.
// If the config is malformed, the other fields are returned along with the error, which quotes none of the config.
func Decode(secret *corev1.Secret) (cluster.Cluster, error) {
	endpoint, credential, ok := decodeConfig(secret.Data[keyConfig])
	endpoint.Server = strings.TrimRight(string(secret.Data[keyServer]), "/")
	c := cluster.Cluster{
		Name: string(secret.Data[keyName]), Labels: secret.Labels, Annotations: secret.Annotations, Endpoint: endpoint, Credential: credential,
		Project: string(secret.Data[keyProject]), ClusterResources: string(secret.Data[keyClusterResources]) == "true",
	}
	for namespace := range strings.SplitSeq(string(secret.Data[keyNamespaces]), ",") {
		if namespace = strings.TrimSpace(namespace); namespace != "" {
			c.Namespaces = append(c.Namespaces, namespace)
		}
	}
	if shard, err := strconv.ParseInt(string(secret.Data[keyShard]), 10, 64); err == nil {
		c.Shard = &shard
	}
	if !ok {
		return c, refusal.New(v1alpha1.ReasonInvalidKubeconfig,
			"Secret %s/%s, key %q: the value is not the JSON that Argo CD expects; correct it, or delete the Secret", secret.Namespace, secret.Name, keyConfig)
	}
	return c, nil
}
