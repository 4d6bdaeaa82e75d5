package e2e

import (
	"fmt"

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

// replicationRule is a ReplicationConfig, a ReplicationSourceConfig or a ReplicationTargetConfig.
type replicationRule = *unstructured.Unstructured

// newTenant returns a testEnv whose namespace is not trusted.
func (env *testEnv) newTenant() *testEnv {
	env.t.Helper()
	tenant := *env
	tenant.ns = env.createNamespace("tenant")
	env.t.Cleanup(tenant.cleanUp)
	return &tenant
}

func (env *testEnv) ruleManifest(kind, spec string, args ...any) replicationRule {
	env.t.Helper()
	return env.manifest(v1alpha1.GroupVersion.String(), kind, client.ObjectKey{Namespace: env.ns, Name: uniqueName("rule")}, fmt.Sprintf(spec, args...))
}

func (env *testEnv) createRule(kind, spec string, args ...any) replicationRule {
	env.t.Helper()
	rule := env.ruleManifest(kind, spec, args...)
	env.create(rule)
	return rule
}

// createPushRule creates a ReplicationConfig in env.ns. The spec is a format string for YAML.
func (env *testEnv) createPushRule(spec string, args ...any) replicationRule {
	env.t.Helper()
	return env.createRule(v1alpha1.KindReplicationConfig, spec, args...)
}

// createPullRule is createPushRule for a ReplicationTargetConfig.
func (env *testEnv) createPullRule(spec string, args ...any) replicationRule {
	env.t.Helper()
	return env.createRule(v1alpha1.KindReplicationTargetConfig, spec, args...)
}

// createGrant is createPushRule for a ReplicationSourceConfig.
func (env *testEnv) createGrant(spec string, args ...any) replicationRule {
	env.t.Helper()
	return env.createRule(v1alpha1.KindReplicationSourceConfig, spec, args...)
}

// awaitRuleStatus waits for a status of the current generation that passes check, and brings rule up to date.
func (env *testEnv) awaitRuleStatus(rule replicationRule, check func(*assert.CollectT, v1alpha1.ReplicationStatus)) v1alpha1.ReplicationStatus {
	env.t.Helper()
	var typed struct {
		Status v1alpha1.ReplicationStatus `json:"status"`
	}
	env.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(rule), rule))
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(rule.Object, &typed))
		require.Equal(c, rule.GetGeneration(), typed.Status.ObservedGeneration, "observedGeneration")
		check(c, typed.Status)
	})
	return typed.Status
}

// awaitRuleReason waits until Ready gives a reason, with a message that mentions each of the subjects, and returns the message.
func (env *testEnv) awaitRuleReason(rule replicationRule, reason v1alpha1.Reason, subjects ...string) string {
	env.t.Helper()
	status := env.awaitRuleStatus(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		require.NotNil(c, ready)
		assert.Equal(c, string(reason), ready.Reason, "%+v", status)
		assert.Equal(c, reason == v1alpha1.ReasonReplicated || reason == v1alpha1.ReasonGranted, ready.Status == metav1.ConditionTrue)
		assertMentions(c, ready.Message, subjects)
	})
	return meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady).Message
}

// awaitRuleProblem is awaitRuleReason, and also waits for an Event with that reason.
func (env *testEnv) awaitRuleProblem(rule replicationRule, reason v1alpha1.Reason, subjects ...string) string {
	env.t.Helper()
	message := env.awaitRuleReason(rule, reason, subjects...)
	env.awaitEvent(rule, reason)
	return message
}

// awaitRuleCounts waits for the counts, with no copy still pending.
func (env *testEnv) awaitRuleCounts(rule replicationRule, wanted, replicated int32) v1alpha1.ReplicationStatus {
	env.t.Helper()
	return env.awaitRuleStatus(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		assert.Equal(c, [2]int32{wanted, replicated}, [2]int32{status.Wanted, status.Replicated}, "%+v", status)
		assertNonePending(c, status.Targets)
	})
}

// assertNonePending keeps a wait from ending on a status that a busy operator wrote before it had looked at every copy.
func assertNonePending(c *assert.CollectT, targets []v1alpha1.TargetStatus) {
	for _, entry := range targets {
		assert.NotEqual(c, v1alpha1.ReasonPending, entry.Phase, "%+v", entry)
	}
}

// awaitRuleVersion waits until all of a rule's copies match exactly this version of its source.
func (env *testEnv) awaitRuleVersion(rule replicationRule, source client.Object) v1alpha1.ReplicationStatus {
	env.t.Helper()
	return env.awaitRuleStatus(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		require.NotEmpty(c, status.Targets)
		for _, entry := range status.Targets {
			assert.Equal(c, source.GetResourceVersion(), entry.ReplicatedFromVersion, "%+v", entry)
		}
	})
}

// createSecret creates a Secret with one made-up value in env.ns.
func (env *testEnv) createSecret(name string) *corev1.Secret {
	env.t.Helper()
	secret := newSecret(env.ns, name, map[string]string{"token": secretValue()})
	env.create(secret)
	return secret
}

// createTLSSecret creates the TLS Secret "tls" in env.ns.
func (env *testEnv) createTLSSecret() *corev1.Secret {
	env.t.Helper()
	secret := newSecret(env.ns, "tls", map[string]string{corev1.TLSCertKey: "certificate", corev1.TLSPrivateKeyKey: secretValue()})
	secret.Type = corev1.SecretTypeTLS
	env.create(secret)
	return secret
}

// rotateSecret gives a Secret from createSecret another value.
func (env *testEnv) rotateSecret(source *corev1.Secret) {
	env.t.Helper()
	env.setData(source, map[string]string{"token": secretValue()})
}

// awaitCopy waits for a Secret with the data and the type of source.
func (env *testEnv) awaitCopy(source *corev1.Secret, namespace, name string) *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(namespace, name, func(c *assert.CollectT, replica *corev1.Secret) {
		assert.Equal(c, source.Data, replica.Data)
		assert.Equal(c, source.Type, replica.Type)
	})
}

// awaitObject reads an object until check passes. Only the object's namespace and name need to be set.
func awaitObject[T any, P interface {
	*T
	client.Object
}](env *testEnv, namespace, name string, check func(*assert.CollectT, P)) (object P) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		object = new(T)
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object))
		check(c, object)
	})
	return object
}

func (env *testEnv) assertSecretAbsent(namespace, name string) {
	env.t.Helper()
	_, err := env.current(newSecret(namespace, name, nil))
	assert.True(env.t, apierrors.IsNotFound(err), "%s/%s should not exist (%v)", namespace, name, err)
}

// assertSecretKept checks that a Secret is still the same object, with the same data. Its markers may have changed.
func (env *testEnv) assertSecretKept(secret *corev1.Secret) {
	env.t.Helper()
	var current corev1.Secret
	require.NoError(env.t, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(secret), &current))
	assert.Equal(env.t, secret.UID, current.UID)
	assert.Equal(env.t, secret.Data, current.Data)
}

// createTeamNamespace creates a namespace that teamsTarget selects.
func (env *testEnv) createTeamNamespace() *corev1.Namespace {
	env.t.Helper()
	namespace := newNamespace(uniqueName("team"), map[string]string{"team-of": env.ns})
	env.create(namespace)
	return namespace
}

// teamsTarget returns a target for the namespaces that this test has made with createTeamNamespace.
func (env *testEnv) teamsTarget() string {
	return `{namespaces: {matchLabels: {team-of: ` + env.ns + `}}}`
}

// setAcceptFrom sets the patterns of the namespaces that may write to a namespace.
func (env *testEnv) setAcceptFrom(namespace, patterns string) {
	env.t.Helper()
	env.patch(newNamespace(namespace, nil), `metadata: {annotations: {%s: %q}}`, v1alpha1.AnnotationAcceptFrom, patterns)
}

// awaitReplicationSync returns once replication has processed everything that happened before the call. It has an unrelated
// copy created, updated and pruned outside env.ns. See awaitRegistrationSync.
func (env *testEnv) awaitReplicationSync() {
	env.t.Helper()
	sentinel := *env
	sentinel.ns = env.argocdNS
	source := sentinel.createSecret(uniqueName("sentinel"))
	rule := sentinel.createPushRule(`{source: {name: %s}, targets: [{name: %[1]s-copy}]}`, source.Name)
	sentinel.awaitCopy(source, sentinel.ns, source.Name+"-copy")
	sentinel.rotateSecret(source)
	replica := sentinel.awaitCopy(source, sentinel.ns, source.Name+"-copy")
	sentinel.delete(rule)
	sentinel.awaitGone(replica)
}
