package registration

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Crossplane names some Secrets after the UID of a composite resource. A UID means nothing to a user, and changes when the
// composite is created again. So in the template value .Name, the name of the claim or of the composite replaces the UID.

// usesName finds .Name in a template, and not .Owner.Name or .Namespace.
var usesName = regexp.MustCompile(`\B\.Name\b`)

// namesAfterComposite reports whether a source's cluster is named after its Crossplane claim or composite.
// A tenant's never is: the name comes from labels, and all tenants' composites write their Secrets to one namespace.
func (s *Synchronizer) namesAfterComposite(secret *corev1.Secret) bool {
	template := s.Resource.Spec.Cluster.Name
	namedAfterSecret := s.query.Contexts == nil && (template == "" || usesName.MatchString(template))
	return kubeconfig.NamedAfterUID(secret) && !s.sourcesAreTenants() && namedAfterSecret
}

// compositeOf returns the claim or composite that a source's cluster is named after, or nil.
// It returns an error while the owner is not known, because a cluster keeps the first name that it gets.
func (s *Synchronizer) compositeOf(source Source) (*cluster.Composite, error) {
	switch owner := source.Owner; {
	case !s.namesAfterComposite(source.Secret):
		return nil, nil
	case owner.Object != nil:
		name, claimNamespace := kubeconfig.CompositeName(owner.Object)
		return &cluster.Composite{Name: name, ClaimNamespace: claimNamespace}, nil
	case owner.Unreadable != "":
		return &cluster.Composite{Name: owner.Name}, nil
	}
	// The watch of the owners may be behind that of the Secrets.
	return nil, refusal.New(v1alpha1.ReasonPending,
		"Secret %s/%s: the cluster is named after the Secret's owner, which is not found; wait for it, or remove the owner reference",
		source.Secret.Namespace, source.Secret.Name)
}

// withRecordedComposites returns the candidates, and gives each one that is registered the .Name that it was registered with.
// Its name, labels and project then stay the same when its owner is deleted, and if it was registered under the UID.
func (in Input) withRecordedComposites() []*Candidate {
	candidates := slices.Clone(in.Candidates)
	for i, c := range candidates {
		if c.allContexts || !kubeconfig.HasUID(c.Source.Name) {
			continue
		}
		if output := in.outputOfSource(c); output != nil {
			candidates[i] = c.withRecordedComposite(output)
		}
	}
	return candidates
}

// outputOfSource returns the candidate's cluster Secret. Failing that, it returns the one that the candidate is about to
// replace: that of an earlier synchronizer, or the one in its synchronizer's earlier Argo CD namespace.
func (in Input) outputOfSource(c *Candidate) (found *Existing) {
	for _, s := range in.Existing {
		if !s.Ours || s.Mark.Source != c.Source || in.renamedTo(s) != nil {
			continue
		}
		if c.isRegisteredIn(s) {
			return s
		}
		if c.isSourceOf(s) || s.Secret.Namespace == c.Synchronizer.Namespace {
			found = s
		}
	}
	return found
}

func (c *Candidate) withRecordedComposite(output *Existing) *Candidate {
	recorded := *c
	recorded.Entry, recorded.Cluster, recorded.composite = c.unchangedEntry, cluster.Cluster{}, output.Record.Composite
	if !c.Synchronizer.NeedsOwner() {
		recorded.ReadFrom.Owner = Owner{} // Nothing is taken from the owner any more, so there is no need to wait for it.
	}
	recorded.Err = recorded.build()

	renameTo := output.Secret.Annotations[v1alpha1.AnnotationRenameTo]
	switch wanted := cmp.Or(renameTo, output.requestedName()); {
	case recorded.Cluster.Name == wanted:
		return &recorded
	case c.Cluster.Name == wanted:
		return c // A user has asked for the composite's name, or the record was lost.
	case renameTo != "" && !argocd.IsCluster(output.Secret) && c.Err != nil:
		return c // Do not undo a rename that has begun only because the owner has not been read since a restart.
	}
	return &recorded
}

// sameClaimNamespace reports whether a candidate's Crossplane claim is in the same namespace as that of a cluster Secret,
// or neither has one. A cluster Secret that was registered from a UID without a record of its claim matches any.
func (c *Candidate) sameClaimNamespace(s *Existing) bool {
	if s.Record.Composite == nil && kubeconfig.HasUID(s.Mark.Source.Name) {
		return true
	}
	none := &cluster.Composite{}
	return cmp.Or(c.composite, none).ClaimNamespace == cmp.Or(s.Record.Composite, none).ClaimNamespace
}
