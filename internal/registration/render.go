package registration

import (
	"cmp"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// redeployWindow is how long to wait for a recreated cluster to answer. One that only Argo CD can reach never does.
const redeployWindow = time.Hour

// Observation is what the operator has learned about a registered cluster, beyond what its Secret records.
type Observation struct {
	// Identity is from the last successful probe.
	Identity cluster.Identity
	// Redeployed is the last incarnation whose Applications have been refreshed.
	Redeployed int
}

// Registration is the desired state of one registered cluster.
type Registration struct {
	Cluster cluster.Cluster
	// Secret is Cluster in Argo CD's format, without the ownership markers.
	Secret      *corev1.Secret
	Record      cluster.Record
	Incarnation int
	// Recreation says what shows that the cluster was recreated. It is empty if it is the same cluster.
	Recreation string
	// CredentialExpires is zero if the credential has no known expiry.
	CredentialExpires time.Time
	// Warning describes something that needs attention, but is not an error yet.
	Warning string

	// problem and recheck become the Decision's Err and RecheckAt.
	problem error
	recheck time.Time
}

// render returns the desired state for a candidate. existing may be nil. token is nil unless the mode is ServiceAccount.
func render(c *Candidate, existing *Existing, token *cluster.Token, seen Observation, now time.Time) (*Registration, error) {
	r := &Registration{Cluster: c.Cluster, Incarnation: 1, Record: cluster.Record{
		Name: c.Cluster.Name, Context: c.Entry.Context, Namespace: c.Entry.Namespace, Tenant: c.Synchronizer.tenants(),
		Identity: cluster.IdentityOf(c.Cluster.Server, c.Entry.CA, ""), DerivedLabels: map[string]*time.Time{},
	}}
	// Merge makes a copy that is never nil.
	r.Cluster.Labels, r.Cluster.Annotations = labels.Merge(c.Cluster.Labels, nil), labels.Merge(c.Cluster.Annotations, nil)
	for _, key := range c.derivedLabels {
		r.Record.DerivedLabels[key] = nil
	}
	if token != nil {
		r.Record.UID = token.ClusterUID
	}
	if existing != nil {
		r.keepNameAndServer(c, existing)
		r.keepOwnerMetadata(c, existing)
		r.keepRemovedLabels(c, existing, now)
		r.detectRecreation(c, existing, seen, now)
	}
	r.setCredential(c, token, now)
	if c.ReadFrom.Owner.Unreadable != "" {
		r.Warning = c.ownerUnreadableMessage()
	}

	record, err := json.Marshal(r.Record)
	if err != nil {
		return nil, err
	}
	r.Cluster.Name, r.Cluster.Server = r.Record.Name, r.Record.Server
	r.Cluster.Annotations[v1alpha1.AnnotationRegistration] = string(record)
	r.Cluster.Annotations[v1alpha1.AnnotationIncarnation] = strconv.Itoa(r.Incarnation)
	if r.Secret, err = argocd.Encode(r.Cluster, c.Synchronizer.Namespace); err != nil {
		return nil, refusal.New(v1alpha1.ReasonInvalidKubeconfig, "Secret %s: Argo CD could not use the result: %v", c.Source, err)
	}
	if existing != nil {
		r.Secret.Name = existing.Secret.Name
		argocd.KeepEquivalentConfig(r.Secret.Data, existing.Secret.Data)
	}
	return r, nil
}

// keepNameAndServer keeps the existing name, because a new one makes an ApplicationSet replace its Applications.
func (r *Registration) keepNameAndServer(c *Candidate, existing *Existing) {
	// Keep the server's spelling too: Argo CD compares an Application's destination with it as a string.
	if cluster.SameServer(existing.Server, r.Record.Server) {
		r.Record.Server = strings.TrimRight(existing.Server, "/")
	}
	r.Record.Name = cmp.Or(existing.Name, c.Cluster.Name)
	switch {
	case r.Record.Name == c.Cluster.Name:
	case !existing.Ours || existing.Record.AdoptedAs == c.Cluster.Name:
		r.Record.AdoptedAs = c.Cluster.Name
	default:
		r.Record.AdoptedAs = existing.Record.AdoptedAs
		r.problem = refusal.New(v1alpha1.ReasonRenameRefused,
			"Secret %s: the cluster keeps the name %q and does not become %q, since Argo CD would replace its Applications; delete Secret %s to rename it",
			c.Source, r.Record.Name, c.Cluster.Name, existing.Key())
	}
}

// keepOwnerMetadata keeps the labels and annotations that may have come from an owner that cannot be read now.
func (r *Registration) keepOwnerMetadata(c *Candidate, existing *Existing) {
	if c.ReadFrom.Owner.Unreadable == "" {
		return
	}
	spec, source := c.Synchronizer.Resource.Spec.Cluster, c.ReadFrom.Secret
	for key, until := range existing.Record.DerivedLabels {
		text, inSpec := spec.Labels[key]
		_, inSource := source.Labels[key]
		if value, present := existing.Secret.Labels[key]; present && (usesOwner(text) || !inSpec && !inSource && c.Synchronizer.copyLabels.Matches(key)) {
			r.Cluster.Labels[key], r.Record.DerivedLabels[key] = value, until
		}
	}
	for _, key := range existing.Mark.Annotations {
		_, inSpec := spec.Annotations[key]
		_, inSource := source.Annotations[key]
		if value, present := existing.Secret.Annotations[key]; present && !inSpec && !inSource && c.Synchronizer.copyAnnotations.Matches(key) {
			r.Cluster.Annotations[key] = value
		}
	}
}

// keepRemovedLabels keeps a derived label for the grace period after its origin has lost it.
// If the label is missing even briefly, an ApplicationSet that selects by it deletes the cluster's workloads.
func (r *Registration) keepRemovedLabels(c *Candidate, existing *Existing, now time.Time) {
	derived := map[string]*time.Time{}
	if existing.Mark.Owner != c.Synchronizer.Owner {
		// After a takeover, the previous synchronizer's labels get the grace period as well.
		for _, key := range existing.Mark.Labels {
			derived[key] = nil
		}
	}
	maps.Copy(derived, existing.Record.DerivedLabels)
	for key, until := range derived {
		value, present := existing.Secret.Labels[key]
		if _, wanted := r.Cluster.Labels[key]; wanted || !present {
			continue
		}
		if until == nil {
			until = new(now.Add(c.Synchronizer.Deletion.Grace.Duration).UTC().Truncate(time.Millisecond))
		}
		if until.After(now) {
			r.Cluster.Labels[key], r.Record.DerivedLabels[key] = value, until
			r.recheckAt(*until)
		}
	}
}

func (r *Registration) recheckAt(at time.Time) {
	if r.recheck.IsZero() || at.Before(r.recheck) {
		r.recheck = at
	}
}

// detectRecreation increments the incarnation if the server, CA or kube-system UID shows a different cluster.
func (r *Registration) detectRecreation(c *Candidate, existing *Existing, seen Observation, now time.Time) {
	before, next := existing.Record.Identity, &r.Record.Identity
	// A UID that was read along with a new token is the most recent. Next comes a probe's, then the recorded one.
	if before.SameEndpoint(*next) {
		if seen.Identity.SameEndpoint(*next) {
			next.UID = cmp.Or(next.UID, seen.Identity.UID)
		}
		next.UID = cmp.Or(next.UID, before.UID)
	}
	if existing.Ours {
		r.Incarnation = existing.Incarnation()
	}
	redeployBy := existing.Record.RedeployBy
	if r.Recreation = before.Difference(*next); r.Recreation != "" {
		r.Incarnation++
		redeployBy = now.Add(redeployWindow).UTC().Truncate(time.Second)
	}
	if redeployBy.After(now) && seen.Redeployed != r.Incarnation && c.Synchronizer.Resource.Spec.ArgoCD.OnRecreate != v1alpha1.RecreateNone {
		r.Record.RedeployBy = redeployBy
		r.recheckAt(redeployBy)
	}
}
