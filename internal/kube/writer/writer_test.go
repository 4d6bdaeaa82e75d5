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
	"kubeferry.dev/kubeferry/internal/kube/prune"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/test/testbed"
)

func output(name string, secretType corev1.SecretType, keys ...string) change.Output {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Type: secretType, Data: map[string][]byte{}}
	for _, key := range keys {
		secret.Data[key] = []byte("value of " + key)
	}
	return change.Output{Object: secret, Type: v1alpha1.OutputCopy, Owner: ownership.Owner{Kind: "Rule", Namespace: "default", Name: "rule"}}
}

func TestWriter(t *testing.T) {
	cluster := testbed.NewCluster(t, testbed.Options{NoAudit: true})
	store := writer.Store{Mirror: mirror.New(cluster.Client, kube.Secret, mirror.Options{}), Cluster: v1alpha1.InCluster}
	var running sync.WaitGroup
	running.Go(func() { store.Run(t.Context()) })
	t.Cleanup(running.Wait)
	require.Eventually(t, store.FirstListEnded, time.Minute, 10*time.Millisecond)

	clock := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	w := &writer.Writer{Installation: "one", Clock: clock, Guard: &prune.Guard{}}
	get := func(name string) *corev1.Secret {
		secret, _ := store.Get(types.NamespacedName{Namespace: "default", Name: name}).(*corev1.Secret)
		return secret
	}
	put := func(t *testing.T, want change.Output, action change.Action) *corev1.Secret {
		did, err := w.Put(t.Context(), store, want, store.Get(client.ObjectKeyFromObject(want.Object)))
		require.NoError(t, err)
		require.Equal(t, action, did.Action)
		return get(want.Object.GetName())
	}
	remove := func(t *testing.T, w *writer.Writer, existing *corev1.Secret) error {
		_, err := w.Apply(t.Context(), store, w.Planner(store).Delete(existing, change.Cause{}))
		return err
	}
	deleteAsRival := func(t *testing.T, name string) {
		require.NoError(t, cluster.Client.Delete(t.Context(), output(name, "").Object))
		// The watch is in order, so it has seen the deletion once it has seen a later write.
		sentinel := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "sentinel-"}}
		require.NoError(t, cluster.Client.Create(t.Context(), sentinel))
		require.Eventually(t, func() bool { return get(sentinel.Name) != nil }, time.Minute, 10*time.Millisecond)
	}

	t.Run("it removes its own keys and keeps those of others", func(t *testing.T) {
		edited := put(t, output("keys", "", "a", "b"), change.Create).DeepCopy()
		edited.Data["theirs"], edited.Labels["theirs"] = []byte("x"), "x"
		require.NoError(t, store.Update(t.Context(), edited))
		clock.Step(time.Hour)
		put(t, output("keys", "", "a", "b"), change.None)

		secret := put(t, output("keys", "", "a"), change.Update)
		assert.Equal(t, map[string][]byte{"a": []byte("value of a"), "theirs": []byte("x")}, secret.Data)
		assert.Equal(t, "x", secret.Labels["theirs"])
	})

	t.Run("a new type makes a new object, unless that would be invalid", func(t *testing.T) {
		first := put(t, output("typed", corev1.SecretTypeOpaque, "a"), change.Create)
		_, err := w.Put(t.Context(), store, output("typed", corev1.SecretTypeTLS, "a"), first)
		require.ErrorContains(t, err, "tls.crt")
		assert.Equal(t, first.UID, get("typed").UID)
		assert.NotEqual(t, first.UID, put(t, output("typed", corev1.SecretTypeTLS, "tls.crt", "tls.key"), change.Recreate).UID)
	})

	t.Run("another installation's output is never taken or deleted", func(t *testing.T) {
		theirs := put(t, output("theirs", "", "a"), change.Create)
		other, want := &writer.Writer{Installation: "two", Clock: clock, Guard: w.Guard}, output("theirs", "", "b")
		want.MayTakeOver = func(change.Object) bool { return true }
		_, err := other.Put(t.Context(), store, want, theirs)
		assert.True(t, refusal.Is(err, v1alpha1.ReasonConflict), err)
		require.Error(t, remove(t, other, theirs))
		assert.Equal(t, theirs, get("theirs"))
	})

	t.Run("a delete spares an object that has changed since it was decided on", func(t *testing.T) {
		seen := put(t, output("changed", "", "a"), change.Create)
		put(t, output("changed", "", "b"), change.Update)
		require.ErrorIs(t, remove(t, w, seen), change.ErrStale)
		assert.NotNil(t, get("changed"))
	})

	t.Run("a grace period keeps its start, and keeping the output ends it", func(t *testing.T) {
		put(t, output("grace", "", "a"), change.Create)
		pruneAfter := func(grace time.Duration) time.Time {
			made, err := w.Apply(t.Context(), store, w.Planner(store).Prune(get("grace"), ownership.Deletion{Grace: metav1.Duration{Duration: grace}}, change.Cause{}))
			require.NoError(t, err)
			return made.Mark.DeleteAfter
		}
		start := clock.Now()
		assert.Equal(t, start.Add(time.Minute), pruneAfter(time.Minute))
		clock.Step(30 * time.Second)
		assert.Equal(t, start.Add(time.Hour), pruneAfter(time.Hour))

		_, err := w.Apply(t.Context(), store, w.Planner(store).Keep(get("grace"), ownership.Deletion{}))
		require.NoError(t, err)
		clock.Step(2 * time.Hour)
		assert.Equal(t, clock.Now().Add(time.Minute), pruneAfter(time.Minute))
		clock.Step(time.Minute)
		assert.Zero(t, pruneAfter(time.Minute))
		require.Eventually(t, func() bool { return get("grace") == nil }, time.Minute, 10*time.Millisecond)
	})

	t.Run("a write that keeps being undone waits longer each time, and a new one does not wait", func(t *testing.T) {
		var pauses []time.Duration
		for range 11 {
			want, start := output("contested", "", "a"), clock.Now()
			if _, err := w.Put(t.Context(), store, want, nil); err != nil {
				require.True(t, refusal.Is(err, v1alpha1.ReasonConflict), err)
				clock.SetTime(refusal.RetryAt(err))
				put(t, want, change.Create)
			}
			pauses = append(pauses, clock.Since(start)/time.Second)
			deleteAsRival(t, "contested")
		}
		assert.Equal(t, []time.Duration{0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 60}, pauses)
		put(t, output("contested", "", "b"), change.Create)
	})

	t.Run("a repair that takes two writes waits as one does", func(t *testing.T) {
		var pauses []time.Duration
		for range 7 {
			first, second, start := output("two-writes", "", "a"), output("two-writes", "", "b"), clock.Now()
			first.Revision, second.Revision = "1", "1"
			if _, err := w.Put(t.Context(), store, first, nil); err != nil {
				require.True(t, refusal.Is(err, v1alpha1.ReasonConflict), err)
				clock.SetTime(refusal.RetryAt(err))
				put(t, first, change.Create)
			}
			put(t, second, change.Update)
			pauses = append(pauses, clock.Since(start)/time.Second)
			deleteAsRival(t, "two-writes")
		}
		assert.Equal(t, []time.Duration{0, 0, 0, 0, 1, 2, 4}, pauses)
	})

	t.Run("occasional drift is always repaired at once", func(t *testing.T) {
		for range 10 {
			put(t, output("occasional", "", "a"), change.Create)
			clock.Step(11 * time.Second)
			deleteAsRival(t, "occasional")
		}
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
		put(t, output("quoted", "", "b"), change.Create)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			want := output("quoted", "", "b")
			want.SetOnce = map[string]string{"try": time.Now().String()}
			_, err := w.Put(t.Context(), store, want, get("quoted"))
			assert.ErrorContains(c, err, "refused [redacted]")
			assert.True(c, writer.Denied(err))
		}, time.Minute, 50*time.Millisecond)
	})
}
