package annotations

import (
	"strconv"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

var mittwald = dialect{
	name: "mittwald", prefix: v1alpha1.PrefixMittwald, rbac: true,
	keys: []string{
		"replicate-to", "replicate-to-matching", "replication-allowed", "replication-allowed-namespaces", "replicate-from",
		"strip-labels", "keep-owner-references", "replicated-at", "replicated-from-version", "replicated-keys",
	},
	read: func(r *reader) {
		r.pull("replicate-from")
		mittwaldGrant(r)
		mittwaldPush(r)
	},
}

// mittwaldGrant reads which namespaces may fill an object of their own from this one.
func mittwaldGrant(r *reader) {
	value, ok := r.get("replication-allowed")
	if !ok {
		return
	}
	allowed, err := strconv.ParseBool(value)
	if err != nil {
		r.refuseGrant(r.warn("replication-allowed", "is %q; write true or false", value))
	} else if allowed {
		var namespaces matcher
		r.patterns(&namespaces, "replication-allowed-namespaces", goSyntax)
		r.grant(&namespaces)
	}
}

// mittwaldPush reads which namespaces get a copy.
func mittwaldPush(r *reader) {
	target := replication.Target{OriginOf: mittwaldOrigin}
	if _, strip := r.get("strip-labels"); !strip {
		target.CopyLabels = selector.Everything()
	}
	keep, _ := r.get("keep-owner-references")
	target.KeepOwners = keep == "true"

	// Two targets, so that the names work where the labels of namespaces cannot be read.
	if _, ok := r.get("replicate-to"); ok {
		var namespaces matcher
		r.patterns(&namespaces, "replicate-to", goSyntax)
		r.push(target, &namespaces)
	}
	if _, ok := r.get("replicate-to-matching"); ok {
		var namespaces matcher
		r.labelSelector(&namespaces, "replicate-to-matching")
		r.push(target, &namespaces)
	}
}

// mittwaldOrigin recognizes a copy that mittwald's replicator pushed. It has the tool's record of the write, which does not name the source.
func mittwaldOrigin(existing change.Object) replication.Origin {
	has := func(key string) bool {
		_, ok := existing.GetAnnotations()[v1alpha1.PrefixMittwald+key]
		return ok
	}
	written := has("replicated-at") || has("replicated-from-version")
	usersOwn := has("replicate-from") || has("replication-allowed") // It pulls from a source, or is one.
	if written && !usersOwn {
		return replication.UnnamedSource
	}
	return replication.Unrelated
}
