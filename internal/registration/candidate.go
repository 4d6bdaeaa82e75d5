package registration

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Source is a Secret, and what surrounds it.
type Source struct {
	Secret *corev1.Secret
	// Namespace is nil where namespaces cannot be read.
	Namespace *corev1.Namespace
	// Owner may be left out unless the synchronizer NeedsOwner.
	Owner Owner
}

// Candidate is one cluster that a synchronizer would register, or the reason why a source gives none.
type Candidate struct {
	Synchronizer  *Synchronizer
	Source        types.NamespacedName
	SourceVersion string
	// ReadFrom is what Read was given.
	ReadFrom Source
	// Err is why it cannot be registered. The fields below are then filled as far as they are known.
	Err error

	Entry   kubeconfig.Entry
	Cluster cluster.Cluster

	created, expires time.Time
	// whole marks a fault of the source itself, which speaks for all its contexts.
	whole bool
	// labels are all that are wanted; derived names those that come from another object.
	labels, annotations map[string]string
	derived             []string
}

// MayHold is a cheap test, needing no payload, of whether Read is worth calling
// on a Secret that makes no claim to be a kubeconfig.
func (s *Synchronizer) MayHold(secret *corev1.Secret) bool {
	_, hasKey := secret.Data[s.query.Key]
	return hasKey
}

// Read returns the candidates in a selected source. For a Secret that holds
// nothing of interest, the error wraps kubeconfig.ErrNotKubeconfig.
func (s *Synchronizer) Read(source Source) ([]*Candidate, error) {
	entries, err := kubeconfig.Find(source.Secret, s.query)
	if errors.Is(err, kubeconfig.ErrNotKubeconfig) {
		return nil, err
	}
	if err != nil {
		refused := s.Refuse(source.Secret, err)
		refused.ReadFrom = source
		return []*Candidate{refused}, nil
	}
	candidates := make([]*Candidate, len(entries))
	for i, entry := range entries {
		c := s.newCandidate(source.Secret)
		c.Entry, c.ReadFrom = entry, source
		c.Err = c.fill(source)
		candidates[i] = c
	}
	return candidates, nil
}

// Refuse returns a candidate that stands for a whole source, and keeps its outputs as they are.
func (s *Synchronizer) Refuse(secret *corev1.Secret, err error) *Candidate {
	c := s.newCandidate(secret)
	c.Err, c.whole = err, true
	if s.templates.name == nil && s.query.Contexts == nil && !s.tenants() {
		c.Cluster.Name = kubeconfig.DNSSafe(kubeconfig.ClusterName(secret))
	}
	return c
}

// Emptied returns the refusal for a source that has been registered, and no longer looks like a kubeconfig.
func Emptied(secret *corev1.Secret) error {
	if len(secret.Data) == 0 {
		return refusal.New(v1alpha1.ReasonPending,
			"Secret %s/%s has no data; wait for its producer to fill it, or delete it", secret.Namespace, secret.Name)
	}
	return refusal.New(v1alpha1.ReasonInvalidKubeconfig,
		"Secret %s/%s no longer holds the kubeconfig that the spec asks for; restore it, check spec.source, or delete the Secret", secret.Namespace, secret.Name)
}

func (s *Synchronizer) newCandidate(secret *corev1.Secret) *Candidate {
	return &Candidate{
		Synchronizer: s, Source: types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name},
		SourceVersion: secret.ResourceVersion, created: secret.CreationTimestamp.Time,
	}
}

func (c *Candidate) fill(source Source) error {
	s, spec := c.Synchronizer, c.Synchronizer.Resource.Spec
	switch owner := source.Owner; {
	case owner.Pending:
		// Labels go in with the first write.
		return refusal.New(v1alpha1.ReasonPending, "Secret %s: its owner, %s %s, is being read", c.Source, owner.Kind, owner.Name)
	case owner.Unreadable != "" && s.identifiesByOwner():
		return refusal.New(v1alpha1.ReasonOwnerUnreadable, "%s", c.ownerTrouble())
	}
	v := c.values(source)
	if err := c.applyTemplates(source, v); err != nil {
		return c.badTemplate(err)
	}
	c.Entry.TLSServerName = cmp.Or(spec.Cluster.TLSServerName, c.Entry.TLSServerName)
	c.Cluster.Endpoint, c.Cluster.Credential = argocd.FromKubeconfig(c.Entry)
	c.Cluster.Namespaces, c.Cluster.ClusterResources, c.Cluster.Shard = s.limitedTo(), spec.ArgoCD.ClusterResources, spec.ArgoCD.Shard
	if err := c.Entry.ValidateEndpoint(spec.Allow); err != nil {
		return err
	}
	return c.login(v)
}

func (c *Candidate) badTemplate(err error) error {
	return refusal.New(v1alpha1.ReasonInvalidTemplate, "Secret %s: %v; correct the template", c.Source, err)
}

func (c *Candidate) ownerTrouble() string {
	owner := c.ReadFrom.Owner
	return fmt.Sprintf("Secret %s: its owner, %s %s, cannot be read (%s); allow it in a ClusterRole labelled %s",
		c.Source, owner.Kind, owner.Name, owner.Unreadable, v1alpha1.LabelAggregateToOwners+"=true")
}

func (c *Candidate) values(source Source) values {
	secret := source.Secret
	v := values{
		Name: kubeconfig.ClusterName(secret), Namespace: secret.Namespace, SecretName: secret.Name,
		Context: c.Entry.Context, Server: c.Entry.Server, Labels: secret.Labels,
		Owner: ownerValues{Kind: source.Owner.Kind, Name: source.Owner.Name},
	}
	if c.Synchronizer.query.Contexts != nil {
		v.Name = c.Entry.Context
	}
	v.Name = kubeconfig.DNSSafe(v.Name)
	if source.Owner.Object != nil {
		v.Owner.Labels = source.Owner.Object.GetLabels()
	}
	return v
}

func (c *Candidate) applyTemplates(source Source, v values) (err error) {
	s := c.Synchronizer
	if c.Cluster.Name, err = s.name(v); err != nil {
		return err
	}
	if s.templates.server != nil {
		server, err := require(s.templates.server, v, "")
		if err != nil {
			return err
		}
		c.Entry = c.Entry.WithServer(server)
	}
	if c.Cluster.Project, err = require(s.templates.project, v, ""); err != nil {
		return err
	}
	c.copyMetadata(source)
	return c.setLabels(v)
}

func (s *Synchronizer) name(v values) (string, error) {
	name, err := require(s.templates.name, v, v.Name)
	if err != nil {
		return "", err
	}
	if name = kubeconfig.DNSSafe(name); name == "" {
		return "", errors.New("spec.cluster.name gives a name with no letter or digit")
	}
	if prefix := v.Namespace + "-"; s.tenants() && (s.templates.name == nil || !strings.HasPrefix(name, prefix)) {
		name = kubeconfig.DNSSafe(prefix + name)
	}
	return name, nil
}

func (c *Candidate) copyMetadata(source Source) {
	c.labels, c.annotations = map[string]string{}, map[string]string{}
	take := func(labels, annotations map[string]string) {
		copyMatching(c.labels, labels, c.Synchronizer.copyLabels.Matches)
		copyMatching(c.annotations, annotations, c.Synchronizer.copyAnnotations.Matches)
	}
	if source.Namespace != nil {
		take(source.Namespace.Labels, source.Namespace.Annotations)
	}
	if owner := source.Owner.Object; owner != nil {
		take(owner.GetLabels(), owner.GetAnnotations())
	}
	take(source.Secret.Labels, source.Secret.Annotations)
	maps.Copy(c.annotations, c.Synchronizer.Resource.Spec.Cluster.Annotations)
}

func copyMatching(to, from map[string]string, wanted func(key string) bool) {
	for key, value := range from {
		if wanted(key) && !access.Privileged(key) && !ownership.Tracks(key) {
			to[key] = value
		}
	}
}

func (c *Candidate) setLabels(v values) error {
	s := c.Synchronizer
	fixed := map[string]string{argocd.LabelSecretType: argocd.SecretTypeCluster}
	for _, key := range slices.Sorted(maps.Keys(s.Resource.Spec.Cluster.Labels)) {
		t := s.templates.labels[key]
		if t == nil {
			fixed[key] = cmp.Or(fixed[key], s.Resource.Spec.Cluster.Labels[key])
			continue
		}
		if c.ReadFrom.Owner.Unreadable != "" && usesOwner(s.Resource.Spec.Cluster.Labels[key]) {
			continue
		}
		value, err := execute(t, v)
		if err != nil {
			return err
		}
		if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
			return fmt.Errorf("%s gives %q: %s", t.Name(), value, problems[0])
		}
		if value != "" {
			c.labels[key] = value
		}
	}
	for key := range c.labels {
		if _, ok := fixed[key]; !ok {
			c.derived = append(c.derived, key)
		}
	}
	maps.Copy(c.labels, fixed)
	return nil
}

// precedence orders two claims of which neither is the incumbent: the older first, then by name.
func precedence(a, b *Candidate) int {
	return cmp.Or(
		a.created.Compare(b.created),
		cmp.Compare(a.Source.Namespace, b.Source.Namespace),
		cmp.Compare(a.Source.Name, b.Source.Name),
		a.Synchronizer.Resource.CreationTimestamp.Compare(b.Synchronizer.Resource.CreationTimestamp.Time),
		a.Synchronizer.Owner.Compare(b.Synchronizer.Owner),
		cmp.Compare(a.Entry.Context, b.Entry.Context),
	)
}

// Finds reports whether Read would return a candidate.
func (s *Synchronizer) Finds(secret *corev1.Secret) bool {
	_, err := kubeconfig.Find(secret, s.query)
	return !errors.Is(err, kubeconfig.ErrNotKubeconfig)
}
