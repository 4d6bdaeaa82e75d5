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
