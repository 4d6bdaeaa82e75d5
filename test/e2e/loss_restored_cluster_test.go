package e2e

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRestoredClusterSecret(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	r := env.register(`deletion: {gracePeriod: 0s}`)
	env.delete(r.sync, r.source)
	env.awaitGone(r.output)

	t.Log("it waits for its synchronizer, and then for its source")
	restored := &corev1.Secret{Data: r.output.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.output.Namespace, Name: r.output.Name, Labels: r.output.Labels, Annotations: r.output.Annotations,
	}}
	written := restored.Annotations[v1alpha1.AnnotationWritten]
	restored.Annotations[v1alpha1.AnnotationWritten] = regexp.MustCompile(`"at":"[^"]*"`).ReplaceAllString(written, `"at":"2020-01-01T00:00:00Z"`)
	env.create(restored)
	_, deadline := env.awaitDeleteAfter("demo")
	assert.WithinRange(t, deadline, restored.CreationTimestamp.Add(time.Hour), time.Now().Add(time.Hour+time.Second))

	sync := &v1alpha1.SecretSynchronizer{ObjectMeta: named(env.ns, r.sync.Name), Spec: r.sync.Spec}
	env.create(sync)
	env.awaitClusterStatus(sync, r.source, v1alpha1.ReasonSourceGone)
	source := env.createKubeconfigSecret(r.source.Name, r.cluster)
	env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
	output := env.awaitClusterSecret("demo")
	require.Equal(t, restored.UID, output.UID)
	assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)

	t.Log("from then on, a missing source is a deleted one")
	env.delete(source)
	env.awaitGone(output)
}
