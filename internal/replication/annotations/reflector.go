package annotations

import (
	"cmp"
	"strings"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/replication"
)

var reflector = dialect{
	name: "reflector", prefix: v1alpha1.PrefixReflector, read: readReflector,
	keys: []string{
		"reflection-allowed", "reflection-allowed-namespaces", "reflection-allowed-namespaces-selector",
		"reflection-auto-enabled", "reflection-auto-namespaces", "reflection-auto-namespaces-selector",
		"reflects", "auto-reflects", "reflected-version", "reflected-at",
	},
}

// readReflector reads three things: "reflects" fills this object from a source, "reflection-allowed" lets
// other namespaces do that with this object, and "reflection-auto-enabled" creates copies in those namespaces.
func readReflector(r *reader) {
	if !isAutoCopy(r.obj.GetAnnotations()) {
		r.pull("reflects")
	}
	allowed, allowedErr := reflectorFlag(r, "reflection-allowed")
	auto, autoErr := reflectorFlag(r, "reflection-auto-enabled")
	if allowedErr != nil {
		r.refuseGrant(allowedErr)
	}
	if auto || autoErr != nil {
		// Copies may be meant, so keep the existing ones if either flag is invalid.
		r.stopPruning(cmp.Or(allowedErr, autoErr))
	}
	if !allowed {
		if auto && allowedErr == nil {
			_ = r.warn("reflection-auto-enabled", "has no effect without reflection-allowed; set that to true")
		}
		return
	}

	readers := reflectorNamespaces(r, "reflection-allowed-namespaces")
	r.grant(readers)
	if auto {
		namespaces, source := reflectorNamespaces(r, "reflection-auto-namespaces"), r.ref.NamespacedName.String()
		namespaces.within = readers
		r.push(replication.Target{OriginOf: func(existing change.Object) replication.Origin {
			if annotations := existing.GetAnnotations(); isAutoCopy(annotations) && annotations[v1alpha1.PrefixReflector+"reflects"] == source {
				return replication.ThisSource
			}
			return replication.Unrelated
		}}, namespaces)
	}
}

// isAutoCopy reports whether Reflector itself created an object. Its "reflects" annotation is then a record, and not a user's request.
func isAutoCopy(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[v1alpha1.PrefixReflector+"auto-reflects"]), "true")
}

func reflectorFlag(r *reader, key string) (bool, error) {
	value, ok := r.get(key)
	if ok && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
		return false, r.warn(key, "is %q; write true or false", value)
	}
	return strings.EqualFold(value, "true"), nil
}

// reflectorNamespaces reads a list of patterns and its label selector. Either may match, and with neither, all do.
func reflectorNamespaces(r *reader, key string) *matcher {
	patterns, _ := r.get(key)
	labels, _ := r.get(key + "-selector")
	m := &matcher{all: patterns == "" && labels == ""}
	r.patterns(m, key, dotNetSyntax)
	if labels != "" {
		r.labelSelector(m, key+"-selector")
	}
	return m
}
