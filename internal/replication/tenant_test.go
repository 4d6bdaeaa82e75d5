package replication_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

var acceptsHome = map[string]string{v1alpha1.AnnotationAcceptFrom: "home"}

// tenantSource returns the source of a rule that copies home/db to team, for an operator that does not trust home.
func tenantSource() *replication.Source {
	source := loaded("a", v1alpha1.Shape{})
	source.Policy = access.Policy{}
	return source
}

// countingMatcher selects every namespace, and counts how often it is asked.
type countingMatcher struct{ asked int }

func (m *countingMatcher) Matches(string, map[string]string) bool {
	m.asked++
	return true
}

func (*countingMatcher) UsesLabels() bool        { return false }
func (*countingMatcher) Names() ([]string, bool) { return nil, false }

func TestASelectorIsNotTriedWhereTheRuleIsRefused(t *testing.T) {
	source, matcher := tenantSource(), &countingMatcher{}
	assert.False(t, source.UsesSelectors())
	assert.True(t, source.HasListedClaim(dest), "a refusal by a namespace that the rule names is listed")

	source.Targets[0].Clusters, source.Targets[0].Namespaces = selector.Named(v1alpha1.InCluster, "prod"), matcher
	assert.True(t, source.UsesSelectors())
	accepting := dest
	accepting.NamespaceObject = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Annotations: acceptsHome}}
	inRefusingCluster := accepting
	inRefusingCluster.Cluster = replication.Cluster{Name: "prod"}
	assert.False(t, source.HasListedClaim(dest))
	assert.False(t, source.HasListedClaim(inRefusingCluster))
	assert.Zero(t, matcher.asked)
	assert.True(t, source.HasListedClaim(accepting))
}

func TestARefusedSelectorIsListedOnlyWhereItsRuleHasACopy(t *testing.T) {
	h := newHub(push("a", byLabel))
	h.policy = access.Policy{}
	d := h.reconcile()
	require.Len(t, d.Claims, 1)
	assert.Empty(t, d.ListedClaims(dest.Cluster))

	h.policy = policy
	h.reconcile()
	h.policy, h.seen = access.Policy{}, replication.Seen{} // The operator is restarted with other flags.
	listed := h.reconcile().ListedClaims(dest.Cluster)
	require.Len(t, listed, 1)
	require.ErrorContains(t, listed[0].Err, "what is already copied stays")
	assert.NotNil(t, h.existing)
}

func TestATenantGetsOneAnswerWhetherOrNotANamespaceExists(t *testing.T) {
	for name, cluster := range map[string]replication.Cluster{
		"the hub":                   dest.Cluster,
		"a cluster that refuses it": {Name: "prod"},
		"a cluster that accepts it": {Name: "prod", Annotations: acceptsHome},
	} {
		t.Run(name, func(t *testing.T) {
			source := tenantSource()
			source.Targets[0].Clusters = selector.Named(cluster.Name)
			answer := func(namespace *corev1.Namespace) error {
				claim, _ := source.Claim(replication.Destination{Cluster: cluster, Ref: dest.Ref, NamespaceObject: namespace})
				return claim.Err
			}
			exists := answer(dest.NamespaceObject)
			require.Equal(t, v1alpha1.ReasonNotAllowed, refusal.ReasonOf(exists))
			assert.Equal(t, exists, answer(nil), "missing")
			assert.Equal(t, exists, answer(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", DeletionTimestamp: new(metav1.Now())}}), "being deleted")
		})
	}
}
