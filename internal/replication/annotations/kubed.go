package annotations

import (
	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

var kubed = dialect{name: "kubed", prefix: v1alpha1.PrefixKubed, keys: []string{"sync", "sync-contexts", "origin"}, read: readKubed}

// readKubed reads "sync", which selects namespaces of the local cluster by label, and "sync-contexts", which
// names other clusters by their kubeconfig contexts. Each of those gets a copy in the namespace of its context.
func readKubed(r *reader) {
	source := r.ref
	target := replication.Target{
		CopyLabels: selector.Everything(), CopyAnnotations: selector.Everything(),
		OriginOf: func(existing change.Object) replication.Origin {
			labels := existing.GetLabels()
			if labels[v1alpha1.PrefixKubed+"origin.name"] == source.Name && labels[v1alpha1.PrefixKubed+"origin.namespace"] == source.Namespace {
				return replication.ThisSource
			}
			return replication.Unrelated
		},
	}

	list, _ := r.get("sync-contexts")
	contexts := selector.Split(list)
	remote := target
	remote.Clusters, remote.ByContext = selector.Named(contexts...), true
	if len(contexts) > 0 {
		r.targets = append(r.targets, remote)
	}

	value, ok := r.get("sync")
	if !ok {
		return
	}
	namespaces := &matcher{all: value == "true"}
	if !namespaces.all {
		r.labelSelector(namespaces, "sync")
	}
	r.push(target, namespaces)
	if len(contexts) > 0 {
		// kubed applied the selector to the local cluster only, but its users expect it to apply in each listed cluster.
		remote.Namespaces = namespaces
		r.targets = append(r.targets, remote) // The earlier target, for the namespace of each context, still applies.
	}
}
