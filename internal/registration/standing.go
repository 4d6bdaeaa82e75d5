package registration

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Record is the content of v1alpha1.AnnotationRegistration. It is kept apart
// from the data, so that an edit by hand is drift, and no rename or recreation.
type Record struct {
	// Name is the cluster's first name.
	Name string `json:"name"`
	// AdoptedAs is the name that the spec gave a cluster which was adopted under another.
	AdoptedAs string `json:"adoptedAs,omitempty"`
	// Context and Namespace are those of the kubeconfig context that was registered.
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Tenant says that whoever chose those two is not trusted, so that no rule goes by them.
	Tenant bool `json:"tenant,omitempty"`

	Identity

	// Token describes the token that mode ServiceAccount minted.
	Token *Minted `json:"token,omitempty"`
	// Derived lists the labels that come from another object, each with the end of its grace period once it has vanished there.
	Derived map[string]*time.Time `json:"derived,omitempty"`
	// RedeployBy is set while Argo CD has yet to be told of this incarnation, and says when to give up.
	RedeployBy time.Time `json:"redeployBy,omitzero"`
}

// RecordOf returns the record on a cluster Secret. It is zero if there is none that can be read.
func RecordOf(secret *corev1.Secret) Record {
	var record Record
	if err := json.Unmarshal([]byte(secret.Annotations[v1alpha1.AnnotationRegistration]), &record); err != nil {
		return Record{}
	}
	return record
}

// Existing is a Secret that stands where clusters are registered, whoever made it.
type Existing struct {
	Secret *corev1.Secret
	// Name and Server are what Argo CD reads. They are empty for a Secret that is no cluster.
	Name, Server string

	// Ours marks a registration of this installation. The fields below are only set for one.
	Ours   bool
	Mark   ownership.Mark
	Record Record
}

// ParseExisting reads a Secret.
func ParseExisting(secret *corev1.Secret, installation ownership.Installation) *Existing {
	s := &Existing{Secret: secret}
	if s.Mark, s.Ours = installation.Owns(secret, v1alpha1.OutputCluster); s.Ours {
		s.Record = RecordOf(secret)
	}
	if s.Ours || argocd.IsCluster(secret) {
		s.Name = cmp.Or(s.Record.Name, string(secret.Data[argocd.KeyName]))
		s.Server = cmp.Or(s.Record.Server, strings.TrimSpace(string(secret.Data[argocd.KeyServer])))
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

// RedeployDue reports whether Argo CD has yet to be told of a recreation.
func (r Record) RedeployDue() bool {
	return !r.RedeployBy.IsZero()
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
