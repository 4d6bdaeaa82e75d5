package registration

import (
	"cmp"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// redeployWindow is how long a recreated cluster is waited for. One that only Argo CD can reach never answers the operator.
const redeployWindow = time.Hour

// Facts are what Render needs to know beyond the hub's objects.
type Facts struct {
	Now time.Time
	// Probed is who answered the last probe of the existing registration.
	Probed cluster.Identity
	// Redeployed is the last incarnation that Argo CD has been told of.
	Redeployed int
	// Token is the one to write. It must be set in mode ServiceAccount.
	Token *cluster.Token
}

// Rendering is a registration as it should be.
type Rendering struct {
	Secret      *corev1.Secret
	Record      cluster.Record
	Incarnation int
	// Recreation says what shows that the cluster is a new one. It is empty if it is the same.
	Recreation string
	// Expires is when the rendering goes out of date by itself. It is zero for never.
	Expires time.Time
	// CredentialExpires is zero if the credential does not tell.
	CredentialExpires time.Time
	// Objection is a problem that does not stop the write, and Remark something that is no problem yet.
	Objection error
	Remark    string
}

// Render makes the cluster Secret for a decision to register.
func Render(d Decision, facts Facts) (Rendering, error) {
	c := d.Candidate
	want := c.Cluster
	r := Rendering{Secret: c.newSecret(), Incarnation: 1, Record: cluster.Record{
		Name: want.Name, Context: c.Entry.Context, Namespace: c.Entry.Namespace, Tenant: c.Synchronizer.tenants(),
		Identity: cluster.IdentityOf(want.Server, c.Entry.CA, ""),
	}}
	r.Secret.Labels, r.Secret.Annotations = maps.Clone(c.labels), maps.Clone(c.annotations)
	r.Record.DerivedLabels = make(map[string]*time.Time, len(c.derived))
	for _, key := range c.derived {
		r.Record.DerivedLabels[key] = nil
	}
	if facts.Token != nil {
		r.Record.UID = facts.Token.ClusterUID
	}
	if d.Existing != nil {
		r.keepNames(c, d.Existing)
		r.keepOwnersMetadata(c, d.Existing)
		r.keepVanishedLabels(c, d.Existing, facts.Now)
		r.followIdentity(c, d.Existing, facts)
	}

	r.setCredential(c, &want.Credential, facts)
	if c.ReadFrom.Owner.Unreadable != "" {
		r.Remark = c.ownerTrouble()
	}

	want.Name, want.Server = r.Record.Name, r.Record.Server
	encoded, err := argocd.Encode(want, r.Secret.Namespace)
	if err != nil {
		return r, refusal.New(v1alpha1.ReasonInvalidKubeconfig, "Secret %s: Argo CD could not use the result: %v", c.Source, err)
	}
	if d.Existing != nil {
		argocd.KeepEquivalentConfig(encoded.Data, d.Existing.Secret.Data)
	}
	record, err := json.Marshal(r.Record)
	r.Secret.Data = encoded.Data
	r.Secret.Annotations[v1alpha1.AnnotationRegistration] = string(record)
	r.Secret.Annotations[v1alpha1.AnnotationIncarnation] = strconv.Itoa(r.Incarnation)
	return r, err
}

func (c *Candidate) newSecret() *corev1.Secret {
	key := c.Output()
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}

// keepNames holds on to the first names, since a new one makes an ApplicationSet replace its Applications.
func (r *Rendering) keepNames(c *Candidate, existing *Existing) {
	r.Secret.Name = existing.Secret.Name
	// Argo CD matches an Application's destination letter by letter.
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
		r.Objection = refusal.New(v1alpha1.ReasonRenameRefused,
			"Secret %s: the cluster keeps the name %q and does not become %q, since Argo CD would replace its Applications; delete Secret %s to rename it",
			c.Source, r.Record.Name, c.Cluster.Name, existing.Key())
	}
}

// keepOwnersMetadata leaves alone whatever may have come from an owner that cannot be read.
func (r *Rendering) keepOwnersMetadata(c *Candidate, existing *Existing) {
	if c.ReadFrom.Owner.Unreadable == "" {
		return
	}
	spec, source := c.Synchronizer.Resource.Spec.Cluster, c.ReadFrom.Secret
	for key, until := range existing.Record.DerivedLabels {
		text, inSpec := spec.Labels[key]
		_, inSource := source.Labels[key]
		if value, present := existing.Secret.Labels[key]; present && (usesOwner(text) || !inSpec && !inSource && c.Synchronizer.copyLabels.Matches(key)) {
			r.Secret.Labels[key], r.Record.DerivedLabels[key] = value, until
		}
	}
	for _, key := range existing.Mark.Annotations {
		_, inSpec := spec.Annotations[key]
		_, inSource := source.Annotations[key]
		if value, present := existing.Secret.Annotations[key]; present && !inSpec && !inSource && c.Synchronizer.copyAnnotations.Matches(key) {
			r.Secret.Annotations[key] = value
		}
	}
}

// keepVanishedLabels gives a derived label the grace period: without it for
// half a second, an ApplicationSet deletes the cluster's workloads.
func (r *Rendering) keepVanishedLabels(c *Candidate, existing *Existing, now time.Time) {
	derived := map[string]*time.Time{}
	if existing.Mark.Owner != c.Synchronizer.Owner {
		// No one asked for the labels of the last synchronizer to be taken off.
		for _, key := range existing.Mark.Labels {
			derived[key] = nil
		}
	}
	maps.Copy(derived, existing.Record.DerivedLabels)
	for key, until := range derived {
		value, present := existing.Secret.Labels[key]
		if _, wanted := r.Secret.Labels[key]; wanted || !present {
			continue
		}
		if until == nil {
			until = new(now.Add(c.Synchronizer.Deletion.Grace.Duration).UTC().Truncate(time.Millisecond))
		}
		if until.After(now) {
			r.Secret.Labels[key], r.Record.DerivedLabels[key] = value, until
			r.expire(*until)
		}
	}
}

func (r *Rendering) expire(at time.Time) {
	if r.Expires.IsZero() || at.Before(r.Expires) {
		r.Expires = at
	}
}

func (r *Rendering) followIdentity(c *Candidate, existing *Existing, facts Facts) {
	before, now := existing.Record.Identity, &r.Record.Identity
	if before.SameEndpoint(*now) {
		now.UID = before.UID
		if facts.Probed.UID != "" && facts.Probed.SameEndpoint(*now) {
			now.UID = facts.Probed.UID
		}
	}
	if facts.Token != nil && facts.Token.ClusterUID != "" {
		now.UID = facts.Token.ClusterUID
	}
	if existing.Ours {
		r.Incarnation = existing.Incarnation()
	}
	redeployBy := existing.Record.RedeployBy
	if r.Recreation = before.Difference(*now); r.Recreation != "" {
		r.Incarnation++
		redeployBy = facts.Now.Add(redeployWindow).UTC().Truncate(time.Second)
	}
	if redeployBy.After(facts.Now) && facts.Redeployed != r.Incarnation && c.Synchronizer.Resource.Spec.ArgoCD.OnRecreate != v1alpha1.RecreateNone {
		r.Record.RedeployBy = redeployBy
		r.expire(redeployBy)
	}
}
