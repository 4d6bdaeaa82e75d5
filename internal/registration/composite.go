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
//
// That is never so if the sources come from tenants, who are not trusted. Tenants' cluster names are kept apart by a prefix,
// the namespace of the source. But all composites write their Secrets to one namespace, so the prefix would be the same
// for all, and a tenant could take another's cluster name by giving that name to a claim.
func (s *Synchronizer) namesAfterComposite(secret *corev1.Secret) bool {
	template := s.Resource.Spec.Cluster.Name
	namedAfterSecret := s.query.Contexts == nil && (template == "" || usesName.MatchString(template))
	return kubeconfig.NamedAfterUID(secret) && !s.sourcesAreTenants() && namedAfterSecret
}

// compositeOf returns the claim or composite that a source's cluster is named after, or nil. The name comes from the Secret's owner.
// While the owner is not known, it returns an error and does not fall back to the UID, because a cluster keeps its first name.
func (s *Synchronizer) compositeOf(source Source) (*cluster.Composite, error) {
	switch owner := source.Owner; {
	case !s.namesAfterComposite(source.Secret):
		return nil, nil
	case owner.Object != nil:
		name, claimNamespace := kubeconfig.CompositeName(owner.Object)
		return &cluster.Composite{Name: name, ClaimNamespace: claimNamespace}, nil
	case owner.Forbidden:
		return &cluster.Composite{Name: owner.Name}, nil
	case owner.Unreadable != "":
		return nil, refusal.New(v1alpha1.ReasonPending, "Secret %s/%s: the cluster is named after the Secret's owner, which cannot be read now: %s",
			source.Secret.Namespace, source.Secret.Name, owner.Unreadable)
	}
	// The watch of the owners may be behind that of the Secrets.
	return nil, refusal.New(v1alpha1.ReasonPending,
		"Secret %s/%s: the cluster is named after the Secret's owner, which is not found; wait for it, or remove the owner reference",
		source.Secret.Namespace, source.Secret.Name)
}

// awaitsOwner reports whether the candidate is refused until its owner has been read, or has been found.
func (c *Candidate) awaitsOwner() bool {
	if !refusal.Is(c.Err, v1alpha1.ReasonPending) || c.allContexts {
		return false
	}
	return c.ReadFrom.Owner.Pending || c.composite == nil && c.Synchronizer.namesAfterComposite(c.ReadFrom.Secret)
}

// withRecordedComposites returns the candidates, and gives each one that is registered the .Name that it was registered with.
// The cluster's name, labels and project may be templated from .Name, and must not change by themselves. So a cluster that
// was registered as "shop" stays "shop" after its composite is deleted, and one that was registered under the UID keeps the UID.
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

// outputOfSource returns the candidate's cluster Secret. If it has none yet, it returns the cluster Secret
// from the same source that the candidate is about to replace, or nil. It skips the old Secret of a finished rename.
func (in Input) outputOfSource(c *Candidate) (found *Existing) {
	for _, s := range in.Existing {
		if !s.Ours || s.Mark.Source != c.Source || in.renamedTo(s) != nil {
			continue
		}
		if c.isRegisteredIn(s) {
			return s
		}
		// The Secret is not the candidate's own. It can be its predecessor in two ways: this synchronizer
		// wrote it to an earlier Argo CD namespace, or an earlier synchronizer wrote it to this one.
		sameSynchronizer, sameArgoCD := c.isSourceOf(s), s.Secret.Namespace == c.Synchronizer.Namespace
		if sameSynchronizer || sameArgoCD {
			found = s
		}
	}
	return found
}

// withRecordedComposite chooses between two versions of a candidate whose cluster Secret is output. c has the .Name that the
// source's owner gives now. The other version is built here, with the composite that output has recorded, or with the UID if it
// has recorded none. That version is returned, unless c has the name that the cluster should have or is being renamed to.
func (c *Candidate) withRecordedComposite(output *Existing) *Candidate {
	// build modifies Entry and Cluster, so start again from the entry as it is in the kubeconfig.
	recorded := *c
	recorded.Entry, recorded.Cluster, recorded.composite = c.unchangedEntry, cluster.Cluster{}, output.Record.Composite
	if !c.Synchronizer.NeedsOwner() {
		recorded.ReadFrom.Owner = Owner{} // The owner was needed only for the name, so do not wait for it to be read.
	}
	recorded.Err = recorded.build()

	renameTo := output.Secret.Annotations[v1alpha1.AnnotationRenameTo]
	// The first step of a rename takes Argo CD's label off the old Secret: see rename.go.
	renameHasBegun := renameTo != "" && !argocd.IsCluster(output.Secret)
	switch wantedName := cmp.Or(renameTo, output.requestedName()); {
	case recorded.Cluster.Name == wantedName:
		return &recorded
	case c.Cluster.Name == wantedName:
		return c // A user has asked for a rename to the composite's name, or the cluster has that name and has lost its record.
	case renameHasBegun && c.Err != nil:
		// If the operator restarts during a rename, c fails until the owner has been read again. The recorded version would
		// register the cluster under its old name, and so undo the rename. A failed candidate leaves the Secret as it is.
		return c
	}
	return &recorded
}

// sameClaimNamespace reports whether the candidate and a cluster Secret come from Crossplane claims in the same namespace, or
// both from no claim. If the Secret's source is named after a UID and no claim was recorded, it cannot tell, and returns true.
func (c *Candidate) sameClaimNamespace(s *Existing) bool {
	if s.Record.Composite == nil && kubeconfig.HasUID(s.Mark.Source.Name) {
		return true
	}
	none := &cluster.Composite{}
	return cmp.Or(c.composite, none).ClaimNamespace == cmp.Or(s.Record.Composite, none).ClaimNamespace
}
