package registration

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// An ApplicationSet replaces the Applications of a renamed cluster, and Argo CD deletes their workloads if it can
// still reach the cluster. A rename therefore takes three writes, and can continue from any of them after a restart:
//
//  1. hide takes Argo CD's label off the Secret. Argo CD then deletes the Applications and leaves their workloads.
//  2. putRenamed creates the new Secret. The registrar delays that write until those Applications have gone.
//  3. deleteRenamed deletes the old Secret.

// mayRename reports whether a user has allowed a cluster Secret to take the candidate's name.
func (c *Candidate) mayRename(s *Existing) bool {
	return s.Name != c.Cluster.Name && s.Secret.Annotations[v1alpha1.AnnotationRenameTo] == c.Cluster.Name
}

// hide returns d with the change that takes Argo CD's label off the old Secret.
func (in Input) hide(d Decision) Decision {
	s, old := d.Synchronizer, d.Existing
	hidden := old.Secret.DeepCopy()
	delete(hidden.Labels, argocd.LabelSecretType)
	d.Change = change.Change{
		Action: change.Update, Ref: in.planner().Ref(hidden), Existing: old.Secret, Object: hidden, Mark: old.Mark, Destructive: true,
		Cause: change.Cause{Reason: "its cluster is being renamed", Evidence: []change.Evidence{change.SameSpec(change.RuleRef(s.Owner), s.Resource)}},
	}
	d.Err = refusal.New(v1alpha1.ReasonPending, "Secret %s: cluster %s is being renamed to %s", d.Source(), old.Name, d.Candidate.Cluster.Name)
	return d
}

// putRenamed returns the change that creates the Secret of the new name. That Secret starts as a
// copy of the old one, so that it keeps the labels, annotations and keys that other tools have added.
func (in Input) putRenamed(want change.Output, old *Existing) (change.Change, error) {
	if change.Trimmed(old.Secret) {
		return change.Change{}, change.ErrTrimmed // The new Secret would get empty values for the keys of other tools.
	}
	start := old.Secret.DeepCopy()
	delete(start.Annotations, v1alpha1.AnnotationRenameTo)
	if want.Object.GetName() == start.Name {
		return in.planner().Put(want, start) // The old Secret happens to have the right name, so it is updated in place.
	}
	start.ObjectMeta = metav1.ObjectMeta{
		Namespace: start.Namespace, Name: want.Object.GetName(), Labels: start.Labels, Annotations: start.Annotations, OwnerReferences: start.OwnerReferences,
	}
	// The ownership markers are valid only on a Secret of the name that they were written for.
	// Write them again for the new name, or Put would take start for someone else's Secret.
	old.Mark.Stamp(start)
	// Put plans an update of start, which does not exist on the server. So turn its result into a create.
	put, err := in.planner().Put(want, start)
	return change.Change{Action: change.Create, Ref: put.Ref, Object: put.Object, Want: put.Want, Mark: put.Mark}, err
}

// renamedTo returns the new Secret if old has been through steps 1 and 2 of a rename, and otherwise nil.
func (in Input) renamedTo(old *Existing) *Existing {
	name := old.Secret.Annotations[v1alpha1.AnnotationRenameTo]
	if name == "" || argocd.IsCluster(old.Secret) {
		return nil
	}
	i := slices.IndexFunc(in.Existing, func(s *Existing) bool {
		sameCluster := s.Ours && s.Mark.Source == old.Mark.Source && s.Record.Context == old.Record.Context
		return s != old && sameCluster && s.Name == name && s.Secret.Namespace == old.Secret.Namespace
	})
	if i < 0 {
		return nil
	}
	return in.Existing[i]
}

func (in Input) deleteRenamed(s *Synchronizer, old, successor *Existing) Decision {
	cause := change.Cause{
		Reason:   "its cluster has been renamed to " + successor.Name,
		Evidence: []change.Evidence{change.Unchanged(in.planner().Ref(successor.Secret), successor.Secret)},
	}
	return Decision{Synchronizer: s, Existing: old, Change: in.planner().Delete(old.Secret, cause)}
}
