package e2e

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// copyRule is a resource of one of the three kinds of replication.
type copyRule = *unstructured.Unstructured

// ruleTenant returns a scene whose home is not trusted.
func (s *scene) ruleTenant() *scene {
	s.t.Helper()
	tenant := *s
	tenant.home = s.namespace("tenant")
	s.t.Cleanup(tenant.strike)
	return &tenant
}

func (s *scene) ruleManifest(kind, spec string, args ...any) copyRule {
	s.t.Helper()
	return s.manifest(v1alpha1.GroupVersion.String(), kind, client.ObjectKey{Namespace: s.home, Name: uniqueName("rule")}, fmt.Sprintf(spec, args...))
}

func (s *scene) ruleOfKind(kind, spec string, args ...any) copyRule {
	s.t.Helper()
	rule := s.ruleManifest(kind, spec, args...)
	s.create(rule)
	return rule
}

// rulePush creates a ReplicationConfig in the scene's home. The spec is a format that gives YAML.
func (s *scene) rulePush(spec string, args ...any) copyRule {
	s.t.Helper()
	return s.ruleOfKind(v1alpha1.KindReplicationConfig, spec, args...)
}

// rulePull is rulePush for a ReplicationTargetConfig.
func (s *scene) rulePull(spec string, args ...any) copyRule {
	s.t.Helper()
	return s.ruleOfKind(v1alpha1.KindReplicationTargetConfig, spec, args...)
}

// ruleGrant is rulePush for a ReplicationSourceConfig.
func (s *scene) ruleGrant(spec string, args ...any) copyRule {
	s.t.Helper()
	return s.ruleOfKind(v1alpha1.KindReplicationSourceConfig, spec, args...)
}

// ruleAwait waits for a status of the current generation that passes check, and brings rule up to date.
func (s *scene) ruleAwait(rule copyRule, check func(*assert.CollectT, v1alpha1.ReplicationStatus)) v1alpha1.ReplicationStatus {
	s.t.Helper()
	var typed struct {
		Status v1alpha1.ReplicationStatus `json:"status"`
	}
	s.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(rule), rule))
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(rule.Object, &typed))
		require.Equal(c, rule.GetGeneration(), typed.Status.ObservedGeneration, "observedGeneration")
		check(c, typed.Status)
	})
	return typed.Status
}

// ruleAwaitReason waits until Ready gives a reason, and returns its message.
func (s *scene) ruleAwaitReason(rule copyRule, reason v1alpha1.Reason) string {
	s.t.Helper()
	status := s.ruleAwait(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		require.NotNil(c, ready)
		assert.Equal(c, string(reason), ready.Reason, "%+v", status)
		assert.Equal(c, reason == v1alpha1.ReasonReplicated || reason == v1alpha1.ReasonGranted, ready.Status == metav1.ConditionTrue)
	})
	return meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady).Message
}

// ruleAwaitProblem waits until both Ready and an Event give a reason, and returns the message of Ready.
func (s *scene) ruleAwaitProblem(rule copyRule, reason v1alpha1.Reason) string {
	s.t.Helper()
	message := s.ruleAwaitReason(rule, reason)
	s.awaitEvent(rule, reason)
	return message
}

// ruleAwaitCounts waits for the counts, with no copy still pending.
func (s *scene) ruleAwaitCounts(rule copyRule, wanted, replicated int32) v1alpha1.ReplicationStatus {
	s.t.Helper()
	return s.ruleAwait(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		assert.Equal(c, [2]int32{wanted, replicated}, [2]int32{status.Wanted, status.Replicated}, "%+v", status)
		assert.False(c, slices.ContainsFunc(status.Targets, func(entry v1alpha1.TargetStatus) bool { return entry.Phase == v1alpha1.ReasonPending }))
	})
}

// ruleAwaitVersion waits until all of a rule's copies match this very version of its source.
func (s *scene) ruleAwaitVersion(rule copyRule, source client.Object) v1alpha1.ReplicationStatus {
	s.t.Helper()
	return s.ruleAwait(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		require.NotEmpty(c, status.Targets)
		for _, entry := range status.Targets {
			assert.Equal(c, source.GetResourceVersion(), entry.ReplicatedFromVersion, "%+v", entry)
		}
	})
}

// copySource creates a Secret with one made-up value in the scene's home.
func (s *scene) copySource(name string) *corev1.Secret {
	s.t.Helper()
	secret := newSecret(s.home, name, map[string]string{"token": secretValue()})
	s.create(secret)
	return secret
}

// copyTLSSource creates the TLS Secret "tls" in the scene's home.
func (s *scene) copyTLSSource() *corev1.Secret {
	s.t.Helper()
	secret := newSecret(s.home, "tls", map[string]string{corev1.TLSCertKey: "certificate", corev1.TLSPrivateKeyKey: secretValue()})
	secret.Type = corev1.SecretTypeTLS
	s.create(secret)
	return secret
}

// copyRotate gives a Secret from copySource another value.
func (s *scene) copyRotate(source *corev1.Secret) {
	s.t.Helper()
	s.setData(source, map[string]string{"token": secretValue()})
}

// copyAwait waits for a Secret with the data and the type of source.
func (s *scene) copyAwait(source *corev1.Secret, namespace, name string) *corev1.Secret {
	s.t.Helper()
	return s.awaitSecret(namespace, name, func(c *assert.CollectT, made *corev1.Secret) {
		assert.Equal(c, source.Data, made.Data)
		assert.Equal(c, source.Type, made.Type)
	})
}

// copyAwaitObject reads an object, of which the name is enough, until check passes.
func copyAwaitObject[T any, P interface {
	*T
	client.Object
}](s *scene, namespace, name string, check func(*assert.CollectT, P)) (object P) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		object = new(T)
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object))
		check(c, object)
	})
	return object
}

func (s *scene) copyAssertAbsent(namespace, name string) {
	s.t.Helper()
	_, err := s.current(newSecret(namespace, name, nil))
	assert.True(s.t, apierrors.IsNotFound(err), "%s/%s should not exist (%v)", namespace, name, err)
}

// copyAssertKept checks that a Secret is still the same object, with the same data. Its markers may have changed.
func (s *scene) copyAssertKept(secret *corev1.Secret) {
	s.t.Helper()
	var current corev1.Secret
	require.NoError(s.t, s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(secret), &current))
	assert.Equal(s.t, secret.UID, current.UID)
	assert.Equal(s.t, secret.Data, current.Data)
}

// copyTeam creates a namespace that copyTeams selects.
func (s *scene) copyTeam() *corev1.Namespace {
	s.t.Helper()
	namespace := newNamespace(uniqueName("team"), map[string]string{"team-of": s.home})
	s.create(namespace)
	return namespace
}

// copyTeams returns a target for the namespaces that this scene's copyTeam makes.
func (s *scene) copyTeams() string { return `{namespaces: {matchLabels: {team-of: ` + s.home + `}}}` }

// copyAccept sets the patterns of the namespaces that may write to a namespace.
func (s *scene) copyAccept(namespace, patterns string) {
	s.t.Helper()
	s.patch(newNamespace(namespace, nil), `metadata: {annotations: {%s: %q}}`, v1alpha1.AnnotationAcceptFrom, patterns)
}

// copyCatchUp is catchUp for replication: an unrelated copy is made, changed and pruned, away from the scene's home.
func (s *scene) copyCatchUp() {
	s.t.Helper()
	witness := *s
	witness.home = s.argocd
	source := witness.copySource(uniqueName("witness"))
	rule := witness.rulePush(`{source: {name: %s}, targets: [{name: %[1]s-copy}]}`, source.Name)
	witness.copyAwait(source, witness.home, source.Name+"-copy")
	witness.copyRotate(source)
	made := witness.copyAwait(source, witness.home, source.Name+"-copy")
	witness.delete(rule)
	witness.awaitGone(made)
}
