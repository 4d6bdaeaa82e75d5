package registration

import (
	"cmp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Existing is a cluster Secret, or another Secret that has the name of one, whoever created it.
type Existing struct {
	Secret *corev1.Secret
	// Name and Server are what Argo CD reads. They are empty for a Secret that is not a cluster Secret.
	Name, Server string

	// Ours is true if the Secret has this installation's markers. Only then are Mark and Record set.
	Ours   bool
	Mark   ownership.Mark
	Record cluster.Record

	// reclaimed is true if Secret is a copy on which the markers were put back, and the server still lacks them.
	reclaimed bool
}

// ParseExisting reads a Secret's markers, name and server.
func ParseExisting(secret *corev1.Secret, installation ownership.Installation) *Existing {
	s := &Existing{Secret: secret}
	s.Mark, s.Ours = installation.Owns(secret, v1alpha1.OutputCluster)
	if s.Ours {
		s.Record = cluster.RecordOf(secret)
	}
	if s.Ours || argocd.IsCluster(secret) {
		name, server := argocd.NameAndServer(secret)
		s.Name, s.Server = cmp.Or(s.Record.Name, name), cmp.Or(s.Record.Server, server)
	}
	return s
}

// Key returns the Secret's namespace and name.
func (s *Existing) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: s.Secret.Namespace, Name: s.Secret.Name}
}

// Incarnation returns the number in v1alpha1.AnnotationIncarnation.
func (s *Existing) Incarnation() int {
	number, _ := strconv.Atoi(s.Secret.Annotations[v1alpha1.AnnotationIncarnation])
	return max(number, 1)
}

// requestedName returns the name that the spec gave the cluster when it was registered.
func (s *Existing) requestedName() string {
	return cmp.Or(s.Record.AdoptedAs, s.Name)
}

func (s *Existing) String() string {
	if s.Ours {
		return describeOutput(s.Key(), s.Mark.Source)
	}
	return "Secret " + s.Key().String()
}

func describeOutput(secret, source types.NamespacedName) string {
	return "cluster Secret " + secret.String() + ", registered from " + source.String()
}

// HasTrustedName reports whether the Secret's name shows that it was not created through Argo CD's API.
// A user of that API can forge the markers, but cannot choose the name.
func (s *Existing) HasTrustedName() bool {
	return s.Secret.Name == argocd.SecretName(s.Name) && !argocd.HasGeneratedName(s.Secret)
}

// CredentialExpires returns the expiry of the token in mode ServiceAccount. It is zero for any other credential.
func (s *Existing) CredentialExpires() time.Time {
	if s.Record.Token == nil {
		return time.Time{}
	}
	return s.Record.Token.Expires
}
