package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiesGetReplacedMarkersBack(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	workload := fleetEnv{testEnv: env.testEnv}.on(sharedWorkload.get(t))
	name, _ := env.joinFleet(sharedWorkload.get(t))
	source, team := env.createSecret("db"), workload.createNamespace("team")
	rule := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s}, {clusters: {names: [%s]}, namespace: %s}]}`, env.a, name, team)
	places := map[string]*testEnv{env.a: env.testEnv, team: workload}

	for _, replace := range []func(*corev1.Secret){
		func(replica *corev1.Secret) { replica.Labels = map[string]string{"a": "b"} },
		func(replica *corev1.Secret) { replica.Annotations = map[string]string{"a": "b"} },
	} {
		for namespace, cluster := range places {
			replica := cluster.awaitCopy(source, namespace, "db")
			cluster.updateSecret(replica, replace)
			env.rotateSecret(source)

			repaired := cluster.awaitCopy(source, namespace, "db")
			assert.Equal(t, replica.UID, repaired.UID)
			assert.Equal(t, v1alpha1.OutputCopy, repaired.Labels[v1alpha1.LabelOutput])
			assert.Contains(t, repaired.Annotations, v1alpha1.AnnotationOwner)
			assert.Equal(t, "b", repaired.Labels["a"])
		}
	}
	env.awaitRuleCounts(rule, 2, 2)
	env.delete(rule)
	for namespace, cluster := range places {
		cluster.awaitGone(newSecret(namespace, "db", nil))
	}
}
