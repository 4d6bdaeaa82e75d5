package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyRestartsWorkloads(t *testing.T) {
	t.Parallel()

	run(t, "a labelled workload restarts once for each change of data, and for nothing else", func(_ *testing.T, env *testEnv) {
		team, pod := env.createNamespace("team"), podSpecWithSecret("db")
		deployment := newDeployment(team, "app", pod)
		spec := deployment.DeepCopy().Spec
		users := []client.Object{
			deployment,
			&appsv1.StatefulSet{ObjectMeta: *deployment.ObjectMeta.DeepCopy(), Spec: appsv1.StatefulSetSpec{Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template}},
			&appsv1.DaemonSet{ObjectMeta: *deployment.ObjectMeta.DeepCopy(), Spec: appsv1.DaemonSetSpec{Selector: spec.Selector, Template: spec.Template}},
		}
		unlabelled, unrelated := newDeployment(team, "unlabelled", pod), newDeployment(team, "unrelated", podSpecWithSecret("other"))
		unlabelled.Labels = nil
		env.create(append(users, unlabelled, unrelated)...)

		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s}]}`, team)
		env.awaitRuleVersion(rule, source)
		env.patch(source, `metadata: {labels: {a: b}}`)
		env.awaitRuleVersion(rule, source)
		env.assertRestarts(0, users...)

		for restarts := range 2 {
			env.rotateSecret(source)
			env.awaitRuleVersion(rule, source)
			env.awaitReplicationSync()
			env.assertRestarts(restarts+1, users...)
		}
		env.assertRestarts(0, unlabelled, unrelated)
		env.awaitEvent(rule, v1alpha1.ReasonRestarted)
		awaitObject(env, team, "app", func(c *assert.CollectT, app *appsv1.Deployment) {
			assert.Contains(c, app.Spec.Template.Annotations[v1alpha1.AnnotationRestartedFor], "Secret/db")
		})
	})

	run(t, "a mounted ConfigMap counts, also when its copy has to be made again", func(_ *testing.T, env *testEnv) {
		pod := podSpecWithSecret("other")
		pod.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "copy"}},
		}}}
		deployment := newDeployment(env.ns, "app", pod)
		version := func(content string) *corev1.ConfigMap {
			return &corev1.ConfigMap{ObjectMeta: named(env.ns, content), Immutable: new(true), BinaryData: map[string][]byte{"a": []byte(content)}}
		}
		first, second := version("first"), version("second")
		env.create(deployment, first, second)
		rule := env.createPushRule(`{source: {kind: ConfigMap, name: first}, targets: [{name: copy}]}`)
		env.awaitRuleVersion(rule, first)

		env.patch(rule, `spec: {source: {name: second}}`)
		env.awaitRuleVersion(rule, second)
		env.assertRestarts(1, deployment)
	})
}

// assertRestarts counts the changes to the spec of each workload since it was created.
func (env *testEnv) assertRestarts(restarts int, workloads ...client.Object) {
	env.t.Helper()
	for _, workload := range workloads {
		current, err := env.current(workload)
		require.NoError(env.t, err)
		assert.EqualValues(env.t, restarts, current.GetGeneration()-1, "restarts of %T %s", workload, keyOf(workload))
	}
}

func podSpecWithSecret(name string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app", EnvFrom: []corev1.EnvFromSource{
		{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}},
	}}}}
}

// newDeployment returns a Deployment of no pods that asks to be restarted.
func newDeployment(namespace, name string, pod corev1.PodSpec) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.LabelRestartOnChange: "true"}},
		Spec: appsv1.DeploymentSpec{
			// While it is paused, its controller adds no annotation, which would count as a generation.
			Paused:   true,
			Replicas: new(int32(0)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		},
	}
}
