package enroll

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube"
)

// clusterWide stands in for a namespace where a rule holds in all of them, and outside.
const clusterWide = metav1.NamespaceAll

// The verbs of each part of the agent's work.
const (
	toRead   = "get list watch"
	toReport = "update"
	toWrite  = "get list watch create update delete"
	toPrune  = "list watch delete"
)

// permit is one rule, less the names that it is limited to.
type permit struct {
	namespace string
	schema.GroupResource
	verbs string
}

// grant is all that an edge may do upstream, and what its owner should know about that.
type grant struct {
	// permits lists the names of each. edge.Wildcard among them means all.
	permits         map[permit][]string
	notes, warnings []string
	// reports says that the edge may write the status of something that it downsyncs.
	reports bool
}

// served has the kinds that upstream serves, of those that a config names.
type served map[schema.GroupKind]kube.Kind

// kindsOf lists the kinds that a config needs upstream.
func kindsOf(config *v1alpha1.EdgeSyncConfig) (kinds []schema.GroupVersionKind) {
	for _, entry := range edge.Compile(config, v1alpha1.SyncDown).Entries {
		kinds = append(kinds, entry.Kind)
	}
	up := edge.Compile(config, v1alpha1.SyncUp)
	for _, entry := range up.Entries {
		kinds = append(kinds, up.DestinationKinds(entry)...)
	}
	return kinds
}

func wholeGrant() *grant {
	everything := permit{clusterWide, schema.GroupResource{Group: rbacv1.APIGroupAll, Resource: rbacv1.ResourceAll}, rbacv1.VerbAll}
	return &grant{permits: map[permit][]string{everything: {edge.Wildcard}}}
}

// grantFor derives the rights from a config. before is what the edge has had so far in its upSyncNamespace.
func grantFor(config *v1alpha1.EdgeSyncConfig, kinds served, before []rbacv1.PolicyRule) *grant {
	g := &grant{permits: map[permit][]string{}}
	own := v1alpha1.GroupVersion.WithResource("edgesyncconfigs").GroupResource()
	g.allow(clusterWide, own, toRead, config.Name)
	g.allow(clusterWide, statusOf(own), toReport, config.Name)
	for _, entry := range edge.Compile(config, v1alpha1.SyncDown).Entries {
		g.allowDown(entry, kinds)
	}
	switch up := edge.Compile(config, v1alpha1.SyncUp); {
	case up.TargetNamespace != "":
		g.allowUp(up, kinds)
		g.allowPruning(up.TargetNamespace, before)
	case len(up.Entries) > 0:
		g.warn("the config has upSyncedResources and no upSyncNamespace, so the edge may write nothing here; set spec.upSyncNamespace, or use --whole-mailbox if this upstream serves no other edge")
	}
	return g
}

func (g *grant) allowDown(entry edge.Entry, kinds served) {
	kind := g.resolve(entry.Kind, kinds, entry.Namespace != "")
	namespace, err := entry.Scope(kind.Namespaced)
	if err != nil {
		g.warn("nothing is granted for %s: %v", entry.Ref(), err)
		return
	}
	resource := schema.GroupResource{Group: kind.Group, Resource: kind.Resource}
	g.allow(namespace, resource, toRead, entry.Name)
	if kind.HasStatus && !edge.HasOwnStatus(kind.GroupKind()) {
		g.allow(namespace, statusOf(resource), toReport, entry.Name)
		g.reports = true
	}

	if !entry.Labels.Empty() {
		g.warn("RBAC cannot narrow a right by matchLabels, so the edge may read %s whatever its labels; list names to grant less", entry.Ref())
	}
	if resource == corev1.Resource("secrets") && (namespace == clusterWide || namespace == AccountNamespace) && (entry.Name == edge.Wildcard || strings.HasSuffix(entry.Name, "-token")) {
		g.warn("%s lets the edge read other edges' tokens in namespace %s; name the namespaces that it needs", entry.Ref(), AccountNamespace)
	}
}

func (g *grant) allowUp(plan edge.Plan, kinds served) {
	for _, entry := range plan.Entries {
		for _, destination := range plan.DestinationKinds(entry) {
			kind := g.resolve(destination, kinds, true)
			if !kind.Namespaced {
				g.warn("nothing is granted for %s, which is cluster-scoped and cannot go into the upSyncNamespace; convert it to a namespaced kind", kind.GroupKind())
				continue
			}
			if edge.RunsPods(kind.GroupKind()) {
				g.warn("upsyncing %s lets the edge run pods here, in namespace %s; convert it to a kind that nothing acts on", kind.GroupKind(), plan.TargetNamespace)
			}
			resource := schema.GroupResource{Group: kind.Group, Resource: kind.Resource}
			g.allow(plan.TargetNamespace, resource, toWrite, edge.Wildcard)
			if kind.HasStatus {
				g.allow(plan.TargetNamespace, statusOf(resource), toReport, edge.Wildcard)
			}
		}
	}
}

// allowPruning lets the agent clear away the kinds that it used to upsync.
func (g *grant) allowPruning(namespace string, before []rbacv1.PolicyRule) {
	for _, rule := range before {
		if verbs := strings.Join(rule.Verbs, " "); verbs != toWrite && verbs != toPrune || len(rule.APIGroups) != 1 || len(rule.Resources) != 1 {
			continue
		}
		if resource := (schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}); g.permits[permit{namespace, resource, toWrite}] == nil {
			g.allow(namespace, resource, toPrune, edge.Wildcard)
		}
	}
}

// resolve guesses at a kind that is not served yet.
func (g *grant) resolve(want schema.GroupVersionKind, kinds served, namespaced bool) kube.Kind {
	if kind, ok := kinds[want.GroupKind()]; ok {
		return kind
	}
	guess := kube.Kind{GroupVersionKind: want, Resource: plural(want.Kind), Namespaced: namespaced, HasStatus: true}
	scope := ""
	if !namespaced {
		scope = ", cluster-wide"
	}
	g.notes = appendNew(g.notes, fmt.Sprintf("upstream does not serve %s yet, so the rights are for a guess, %q%s; if its CRD says otherwise, run this again once that is installed",
		want.GroupKind(), guess.Resource, scope))
	return guess
}

// plural follows English, as most CRDs do. meta.UnsafeGuessKindToResource would make "gatewaies".
func plural(kind string) string {
	word := strings.ToLower(kind)
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	}
	switch {
	case endsIn("ss", "us", "as", "x", "z", "ch", "sh"):
		return word + "es"
	case endsIn("s"):
		return word
	case endsIn("y") && !endsIn("ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(word, "y") + "ies"
	}
	return word + "s"
}

func statusOf(resource schema.GroupResource) schema.GroupResource {
	resource.Resource += "/status"
	return resource
}

func (g *grant) allow(namespace string, resource schema.GroupResource, verbs, name string) {
	key := permit{namespace, resource, verbs}
	g.permits[key] = appendNew(g.permits[key], name)
}

func (g *grant) warn(format string, args ...any) {
	g.warnings = appendNew(g.warnings, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// rules returns the rules for each namespace, always in the same order.
func (g *grant) rules() map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, p := range slices.SortedFunc(maps.Keys(g.permits), func(a, b permit) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.verbs, b.verbs))
	}) {
		rule := rbacv1.PolicyRule{APIGroups: []string{p.Group}, Resources: []string{p.Resource}, Verbs: strings.Fields(p.verbs)}
		if names := g.permits[p]; !slices.Contains(names, edge.Wildcard) {
			rule.ResourceNames = slices.Sorted(slices.Values(names))
		}
		rules[p.namespace] = append(rules[p.namespace], rule)
	}
	return rules
}
