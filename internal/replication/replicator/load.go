package replicator

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// ruleSource names one source of a rule, or all of its sources if source is empty. The load queue holds these, and so do some indexes.
type ruleSource struct {
	owner  ownership.Owner
	source types.NamespacedName
}

// String returns the key of these sources' copies in kindCache.copies.
func (s ruleSource) String() string {
	return s.owner.String() + " " + s.source.String()
}

// load makes a declared rule the active one, reads its sources, and queues every destination that a change concerns.
// It runs on one goroutine, the only one that changes the active rules and the sources.
func (r *Replicator) load(ctx context.Context, job ruleSource) (next work.Next) {
	r.declareAnnotated(job.owner)
	r.mu.Lock()
	rule := r.declared[job.owner]
	if rule != r.active[job.owner] {
		job.source = types.NamespacedName{} // The rule itself has changed, so read all of its sources.
	}
	if rule != nil && rule.Source.Name != "" {
		// Register for changes before the source is read, so that no change to it is missed.
		r.sources.setReader(job.owner, rule.Source)
	}
	before := r.sources.of(job)
	r.mu.Unlock()

	var after []*replication.Source
	for _, ref := range r.sourcesOf(rule, job.source) {
		source := r.readSource(ctx, rule, ref, before[ref.NamespacedName])
		next.Retry = next.Retry || refusal.Is(source.Err, v1alpha1.ReasonFailed)
		next = next.And(work.Next{At: refusal.RetryAt(source.Err)})
		after = append(after, source)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	replaced := rule != r.active[job.owner]
	// readSource returns the same pointer for a source that has not changed.
	sameSources := len(after) > 0 && len(after) == len(before) &&
		!slices.ContainsFunc(after, func(source *replication.Source) bool { return source != before[source.Ref.NamespacedName] })
	if !replaced && sameSources {
		return next
	}
	r.active[job.owner] = rule
	if rule == nil {
		delete(r.active, job.owner)
	}
	if replaced {
		r.updateRemoteRules(job.owner, rule)
	}
	for _, source := range after {
		r.announce(source, before[source.Ref.NamespacedName], replaced)
	}
	if rule == nil || rule.Source.Name == "" {
		r.sources.setReader(job.owner, replication.Ref{})
	}
	r.sources.replace(job, after)
	for key := range r.results.byRuleSource[job] {
		r.workers[key.cluster].queue.Add(key.Ref)
	}
	for _, w := range r.workers {
		w.queueCopiesOf(job)
		for _, source := range after {
			w.queueDestinations(source)
		}
	}
	r.changed(job.owner)
	return next
}

// announce records one Event for a source, in place of one for each of its copies. The caller holds the lock.
func (r *Replicator) announce(source, last *replication.Source, newRule bool) {
	failed := source.Err != nil && !refusal.Is(source.Err, v1alpha1.ReasonPending)
	repeated := failed && last != nil && last.Err != nil && last.Err.Error() == source.Err.Error()
	if failed && !repeated {
		r.warn(source.Rule, fmt.Sprint(source.Loaded.UnixMilli()), source.Err)
	}
	if _, annotated := replication.AnnotatedObject(source.Owner); annotated && newRule && !source.Placeholder {
		r.reportLeftovers(source)
	}
}

// sourcesOf returns what a rule copies. only, if set, narrows the answer to one object.
func (r *Replicator) sourcesOf(rule *replication.Rule, only types.NamespacedName) (refs []replication.Ref) {
	switch {
	case rule == nil || rule.Fault != nil || len(rule.Targets) == 0:
		return nil
	case rule.Source.Name != "" && (only.Name == "" || only == rule.Source.NamespacedName):
		return []replication.Ref{rule.Source}
	case rule.Source.Name != "":
		return nil
	}
	// A rule that names no source is a synchronizer's, and copies its cluster Secrets.
	var secrets []client.Object
	if only.Name == "" {
		secrets = r.registered.Get(rule.Owner.String())
	} else if secret := r.hub.Secrets.Get(only); secret != nil {
		secrets = append(secrets, secret)
	}
	for _, secret := range secrets {
		mark, ours := r.hub.Installation.Owns(secret, v1alpha1.OutputCluster)
		writtenByRule := ours && mark.Owner == rule.Owner && secret.GetNamespace() == rule.Source.Namespace
		if writtenByRule && r.trustworthy(secret) {
			refs = append(refs, replication.Ref{Kind: rule.Source.Kind, NamespacedName: client.ObjectKeyFromObject(secret)})
		}
	}
	return refs
}

// trustworthy is false for a cluster Secret that the users of an Argo CD project could have forged.
func (r *Replicator) trustworthy(obj client.Object) bool {
	secret, ok := obj.(*corev1.Secret)
	return ok && (!argocd.HasProject(secret) || r.hub.Fleet.Verified(secret))
}

// readSource reads one object that a rule copies, with its payload. It returns last if nothing has changed.
func (r *Replicator) readSource(ctx context.Context, rule *replication.Rule, ref replication.Ref, last *replication.Source) *replication.Source {
	source := r.decider.Read(rule, ref)
	source.Loaded = time.Now()
	if source.Err != nil {
		return source
	}
	seen := source.Object
	if last != nil && last.Object != nil && last.Object.GetResourceVersion() == seen.GetResourceVersion() {
		if last.Rule == rule && reflect.DeepEqual(last.Permit, source.Permit) && slices.Equal(last.Evidence, source.Evidence) {
			return last
		}
		seen = last.Object // It has its payload, so it need not be fetched again.
	}
	whole, err := r.hub.Sources[ref.Kind].Whole(ctx, seen)
	if err == nil && whole != nil && slices.ContainsFunc(rule.Targets, func(t replication.Target) bool { return t.KeepOwners }) {
		source.Owners, err = r.clusterScopedOwners(ctx, whole)
	}
	source.Object = nil
	switch {
	case err != nil:
		source.Err = fmt.Errorf("cannot read %s: %w", ref, err)
	case whole == nil || (len(r.dialects) > 0 && !annotations.Same(seen, whole)):
		// The grants were checked against the mirror's version. Its watch is about to bring the new one.
		source.Err = refusal.New(v1alpha1.ReasonPending, "%s has just changed", ref)
	default:
		source.Object = whole
	}
	return source
}

// clusterScopedOwners leaves out the owners in the source's namespace. A copy that named one would be collected as garbage at once.
func (r *Replicator) clusterScopedOwners(ctx context.Context, source client.Object) (owners []metav1.OwnerReference, err error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	for _, owner := range source.GetOwnerReferences() {
		kind, err := r.hub.API.Discover(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			return nil, err
		}
		if err == nil && !kind.Namespaced {
			owner.Controller, owner.BlockOwnerDeletion = nil, nil
			owners = append(owners, owner)
		}
	}
	return owners, nil
}
