package writer_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/test/testbed"
)

func output(name string, secretType corev1.SecretType, keys ...string) writer.Output {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Type: secretType, Data: map[string][]byte{}}
	for _, key := range keys {
		secret.Data[key] = []byte("value of " + key)
	}
	return writer.Output{Object: secret, Sort: v1alpha1.OutputCopy, Owner: ownership.Owner{Kind: "Rule", Namespace: "default", Name: "rule"}}
}

func TestWriter(t *testing.T) {
	cluster := testbed.NewCluster(t, testbed.Options{NoAudit: true})
	place := writer.Place{Mirror: mirror.New(cluster.Client, kube.Secret, mirror.Options{}), Cluster: v1alpha1.InCluster}
	var running sync.WaitGroup
	running.Go(func() { place.Run(t.Context()) })
	t.Cleanup(running.Wait)
	require.Eventually(t, place.FirstListEnded, time.Minute, 10*time.Millisecond)

	clock := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	w := &writer.Writer{Installation: "one", Clock: clock}
	get := func(name string) *corev1.Secret {
		secret, _ := place.Get(types.NamespacedName{Namespace: "default", Name: name}).(*corev1.Secret)
		return secret
	}
	put := func(t *testing.T, want writer.Output, action writer.Action) *corev1.Secret {
		did, err := w.Put(t.Context(), place, want, place.Get(client.ObjectKeyFromObject(want.Object)))
		require.NoError(t, err)
		require.Equal(t, action, did)
		return get(want.Object.GetName())
	}

	t.Run("it removes its own keys and keeps those of others", func(t *testing.T) {
		edited := put(t, output("keys", "", "a", "b"), writer.Created).DeepCopy()
		edited.Data["theirs"], edited.Labels["theirs"] = []byte("x"), "x"
		require.NoError(t, place.Update(t.Context(), edited))
		clock.Step(time.Hour)
		put(t, output("keys", "", "a", "b"), writer.Unchanged)

		secret := put(t, output("keys", "", "a"), writer.Updated)
		assert.Equal(t, map[string][]byte{"a": []byte("value of a"), "theirs": []byte("x")}, secret.Data)
		assert.Equal(t, "x", secret.Labels["theirs"])
	})

	t.Run("a new type makes a new object, unless that would be invalid", func(t *testing.T) {
		first := put(t, output("typed", corev1.SecretTypeOpaque, "a"), writer.Created)
		_, err := w.Put(t.Context(), place, output("typed", corev1.SecretTypeTLS, "a"), first)
		require.ErrorContains(t, err, "tls.crt")
		assert.Equal(t, first.UID, get("typed").UID)
		assert.NotEqual(t, first.UID, put(t, output("typed", corev1.SecretTypeTLS, "tls.crt", "tls.key"), writer.Recreated).UID)
	})

	t.Run("another installation's output is never taken or deleted", func(t *testing.T) {
		theirs := put(t, output("theirs", "", "a"), writer.Created)
		other, want := &writer.Writer{Installation: "two", Clock: clock}, output("theirs", "", "b")
		want.TakeOver = func(client.Object) bool { return true }
		_, err := other.Put(t.Context(), place, want, theirs)
		assert.True(t, refusal.Is(err, v1alpha1.ReasonConflict), err)
		require.Error(t, other.Delete(t.Context(), place, theirs))
		assert.Equal(t, theirs, get("theirs"))
	})

	t.Run("a delete spares an object that has changed since it was judged", func(t *testing.T) {
		judged := put(t, output("changed", "", "a"), writer.Created)
		put(t, output("changed", "", "b"), writer.Updated)
		require.ErrorIs(t, w.Delete(t.Context(), place, judged), writer.ErrStale)
		assert.NotNil(t, get("changed"))
	})

	t.Run("a grace period keeps its start, and a hold ends it", func(t *testing.T) {
		put(t, output("grace", "", "a"), writer.Created)
		retire := func(grace time.Duration) time.Time {
			_, deadline, err := w.Retire(t.Context(), place, get("grace"), ownership.Deletion{Grace: metav1.Duration{Duration: grace}}, nil)
			require.NoError(t, err)
			return deadline
		}
		start := clock.Now()
		assert.Equal(t, start.Add(time.Minute), retire(time.Minute))
		clock.Step(30 * time.Second)
		assert.Equal(t, start.Add(time.Hour), retire(time.Hour))

		require.NoError(t, w.Hold(t.Context(), place, get("grace"), ownership.Deletion{}))
		clock.Step(2 * time.Hour)
		assert.Equal(t, clock.Now().Add(time.Minute), retire(time.Minute))
		clock.Step(time.Minute)
		assert.Zero(t, retire(time.Minute))
		require.Eventually(t, func() bool { return get("grace") == nil }, time.Minute, 10*time.Millisecond)
	})

	t.Run("a policy that quotes the Secret leaks nothing", func(t *testing.T) {
		require.NoError(t, cluster.Apply(t.Context(), `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: chatty}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets], resourceNames: [quoted]}]
  validations: [{expression: "false", messageExpression: "'refused ' + string(object.data['b'])"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: chatty}
spec: {policyName: chatty, validationActions: [Deny]}`))
		put(t, output("quoted", "", "b"), writer.Created)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			want := output("quoted", "", "b")
			want.Hints = map[string]string{"try": time.Now().String()}
			_, err := w.Put(t.Context(), place, want, get("quoted"))
			assert.ErrorContains(c, err, "refused [redacted]")
		}, time.Minute, 50*time.Millisecond)
	})
}
