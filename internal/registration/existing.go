package registration

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Existing is a Secret that stands where clusters are registered, whoever made it.
type Existing struct {
	Secret *corev1.Secret
	// Name and Server are what Argo CD reads. They are empty for a Secret that is no cluster.
	Name, Server string

	// Ours marks a registration of this installation. The fields below are only set for one.
	Ours   bool
	Mark   ownership.Mark
	Record cluster.Record
}

// ParseExisting reads a Secret.
func ParseExisting(secret *corev1.Secret, installation ownership.Installation) *Existing {
	s := &Existing{Secret: secret}
	if s.Mark, s.Ours = installation.Owns(secret, v1alpha1.OutputCluster); s.Ours {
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

// requested returns the name that the spec gave the cluster when it was registered.
func (s *Existing) requested() string {
	return cmp.Or(s.Record.AdoptedAs, s.Name)
}

func (s *Existing) String() string {
	if s.Ours {
		return "cluster Secret " + s.Key().String() + ", registered from " + s.Mark.Source.String()
	}
	return "Secret " + s.Key().String()
}

// generatedName is how the name of every Secret ends that Argo CD's API makes.
var generatedName = regexp.MustCompile(`-[0-9]+$`)

// Unforged reports whether the Secret cannot have been made by a user of Argo CD, who can choose its markers but not its name.
func (s *Existing) Unforged() bool {
	return s.Secret.Name == argocd.SecretName(s.Name) && !generatedName.MatchString(s.Secret.Name)
}

// CredentialExpires returns when the token that was minted for the Secret expires. It is zero for any other credential.
func (s *Existing) CredentialExpires() time.Time {
	if s.Record.Token == nil {
		return time.Time{}
	}
	return s.Record.Token.Expires
}
