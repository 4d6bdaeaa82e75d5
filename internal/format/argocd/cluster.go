// Package argocd writes and reads Argo CD's cluster Secret, without importing Argo CD.
package argocd

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	// Prefix starts the keys of Argo CD's labels and annotations.
	Prefix = "argocd.argoproj.io/"
	// LabelSecretType tells Argo CD what a Secret describes.
	LabelSecretType = kubeconfig.LabelArgoCDSecretType
	// SecretTypeCluster is the LabelSecretType of a cluster Secret.
	SecretTypeCluster = "cluster"
	// AnnotationRefresh makes Argo CD look at an Application, or a cluster, at once.
	AnnotationRefresh = Prefix + "refresh"
)

// The data keys of a cluster Secret.
const (
	KeyName             = "name"
	KeyServer           = "server"
	KeyConfig           = "config"
	KeyProject          = "project"
	KeyNamespaces       = "namespaces"
	KeyClusterResources = "clusterResources"
	KeyShard            = "shard"
)

// Cluster is the data of a cluster Secret.
type Cluster struct {
	Name, Server, Project string
	Namespaces            []string
	ClusterResources      bool
	// Shard is nil to leave the choice to Argo CD. Zero is a shard like any other.
	Shard  *int64
	Config Config
}

// IsCluster reports whether Argo CD would take a Secret with this metadata for a cluster.
func IsCluster(object metav1.Object) bool {
	return object.GetLabels()[LabelSecretType] == SecretTypeCluster
}

// SecretName returns the name of the Secret for the cluster with this DNS-safe name.
func SecretName(cluster string) string { return "cluster-" + cluster }

// CanonicalServer returns a form of server that is equal for all spellings of one address.
func CanonicalServer(server string) string { return kubeconfig.CanonicalServer(server) }

// Encode returns the data of c's Secret, the same bytes for the same Cluster. It
// refuses what Argo CD could not use, since one bad Secret stops every ApplicationSet.
func Encode(c Cluster) (map[string][]byte, error) {
	if fault := c.fault(); fault != "" {
		return nil, refusal.New(v1alpha1.ReasonInvalidSpec, "cluster %q cannot be given to Argo CD: %s", c.Name, fault)
	}
	config, err := json.Marshal(c.Config)
	if err != nil {
		return nil, fmt.Errorf("encoding the config of cluster %q: %w", c.Name, err)
	}
	data := map[string][]byte{
		KeyName:   []byte(c.Name),
		KeyServer: []byte(strings.TrimRight(c.Server, "/")),
		KeyConfig: config,
	}
	if c.Project != "" {
		data[KeyProject] = []byte(c.Project)
	}
	if len(c.Namespaces) > 0 {
		data[KeyNamespaces] = []byte(strings.Join(c.Namespaces, ","))
	}
	if c.ClusterResources {
		data[KeyClusterResources] = []byte("true")
	}
	if c.Shard != nil {
		data[KeyShard] = strconv.AppendInt(nil, *c.Shard, 10)
	}
	return data, nil
}

func (c Cluster) fault() string {
	for _, namespace := range c.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Sprintf("%q is not a namespace's name; mend spec.argocd.namespaces", namespace)
		}
	}
	switch server, err := url.Parse(c.Server); {
	case strings.TrimSpace(c.Name) == "":
		return "it has no name; set spec.cluster.name"
	case err != nil, server.Scheme != "https" && server.Scheme != "http", server.Hostname() == "", server.User != nil:
		return "its server is not of the form https://host[:port][/path]; set spec.cluster.server"
	case server.Scheme == "http" && c.Config.runsCloudAuth():
		return "its server uses http://, over which a cloud's token is never sent; set spec.cluster.server to an https:// address"
	case c.Project != "" && len(validation.IsDNS1123Subdomain(c.Project)) > 0:
		return fmt.Sprintf("%.100q is not an AppProject's name; mend spec.argocd.project", c.Project)
	case c.Shard != nil && *c.Shard < 0:
		return "its shard is negative; mend spec.argocd.shard"
	}
	return c.Config.fault()
}

// Decode reads a cluster Secret as Argo CD does. If the config is malformed,
// the other fields are returned along with the error, which quotes none of it.
func Decode(secret *corev1.Secret) (Cluster, error) {
	c := Cluster{
		Name:             string(secret.Data[KeyName]),
		Server:           strings.TrimRight(string(secret.Data[KeyServer]), "/"),
		Project:          string(secret.Data[KeyProject]),
		ClusterResources: string(secret.Data[KeyClusterResources]) == "true",
	}
	for namespace := range strings.SplitSeq(string(secret.Data[KeyNamespaces]), ",") {
		if namespace = strings.TrimSpace(namespace); namespace != "" {
			c.Namespaces = append(c.Namespaces, namespace)
		}
	}
	if shard, err := strconv.ParseInt(string(secret.Data[KeyShard]), 10, 64); err == nil {
		c.Shard = &shard
	}
	var ok bool
	if c.Config, ok = decodeConfig(secret.Data[KeyConfig]); !ok {
		return c, refusal.New(v1alpha1.ReasonInvalidKubeconfig,
			"Secret %s/%s, key %q: the value is not the JSON that Argo CD expects; mend it, or delete the Secret",
			secret.Namespace, secret.Name, KeyConfig)
	}
	return c, nil
}
