package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// manyOutputs is how many outputs a typo puts at risk. The tests with that many are not parallel, since each keeps an API server busy.
const manyOutputs = 200

func TestALimitHoldsTheCopiesAfterATypo(t *testing.T) {
	env := newPrivateEnv(t, testbed.Options{})
	for range manyOutputs {
		env.createTeamNamespace()
	}
	for name, typo := range map[string]string{
		"selector": `targets: [{namespaces: {matchLabels: {team-of: nobody}}}]`,
		"key":      `targets: [{namespaces: {matchLabels: {taem-of: ` + env.ns + `}}}]`,
		"source":   `source: {name: mistyped}`,
	} {
		source := newSecret(env.ns, name, map[string]string{"token": secretValue()})
		source.Labels = map[string]string{"test": name}
		env.create(source)
		spec := fmt.Sprintf(`{source: {name: %s}, targets: [%s], deletion: {limit: 10, gracePeriod: 1s}}`, name, env.teamsTarget())
		rule := env.createPushRule("%s", spec)
		env.awaitRuleCounts(rule, manyOutputs, manyOutputs)
		before := env.secretUIDs(source.Labels)

		env.patch(rule, `spec: {%s}`, typo)
		env.awaitHeld(rule, manyOutputs)
		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitHeld(rule, manyOutputs)
		env.awaitReplicationSync()
		require.Equal(t, before, env.secretUIDs(source.Labels), "after a typo in the %s", name)

		env.runApproval(env.awaitRuleProblem(rule, v1alpha1.ReasonDeletionHeld))
		env.eventually(func(c *assert.CollectT) { assert.Equal(c, sets.New(source.UID), env.secretUIDs(source.Labels)) })
		env.awaitNoSeriesNaming(rule.GetName())
	}
}

func TestALimitHoldsTheLabelsAfterATypo(t *testing.T) {
	env := newPrivateEnv(t, testbed.Options{}, "--deletion-limit=10")
	var source *corev1.Secret
	for i := range manyOutputs {
		source = env.createKubeconfigSecret(fmt.Sprint("kubeconfig-c", i), fakeCluster())
	}
	sync := env.createSynchronizer(`{cluster: {labels: {env: prod}}, deletion: {gracePeriod: 0s}}`)
	env.awaitRegistered(sync, manyOutputs)

	env.patch(sync, `spec: {cluster: {labels: {env: null, evn: prod}}}`)
	env.awaitNotReady(sync, v1alpha1.ReasonDeletionHeld)
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitMetric("kubeferry_held_deletions", nil, manyOutputs)
	assert.Len(t, env.secretUIDs(map[string]string{"env": "prod", "evn": "prod"}), manyOutputs)

	rotated := fakeCluster()
	env.setKubeconfig(source, rotated.String())
	assert.Equal(t, "prod", env.awaitToken(strings.TrimPrefix(source.Name, "kubeconfig-"), rotated.Token).Labels["env"], "updates go on during a hold")

	// An earlier message may approve only the deletions that had been counted by then.
	env.runApproval(env.awaitCondition(sync, func(ready metav1.Condition) bool {
		return ready.Reason == string(v1alpha1.ReasonDeletionHeld) && strings.Contains(ready.Message, fmt.Sprint(manyOutputs, " deletions"))
	}).Message)
	env.eventually(func(c *assert.CollectT) { assert.Empty(c, env.secretUIDs(map[string]string{"env": "prod"})) })
	assert.Len(t, env.secretUIDs(map[string]string{"evn": "prod"}), manyOutputs)
}

func TestDeletionLimit(t *testing.T) {
	t.Parallel()
	// limited makes three copies under a limit of two.
	limited := func(env *testEnv) (rule replicationRule, copies []client.Object) {
		source := env.createSecret("db")
		rule = env.createPushRule(`{source: {name: db}, targets: [{name: a}, {name: b}, {name: c}], deletion: {limit: 2}}`)
		for _, name := range []string{"a", "b", "c"} {
			copies = append(copies, env.awaitCopy(source, env.ns, name))
		}
		return rule, copies
	}

	run(t, "deletions within the limit need no approval, and add up", func(_ *testing.T, env *testEnv) {
		rule, copies := limited(env)
		env.patch(rule, `spec: {targets: [{name: c}]}`)
		env.awaitGone(copies[:2]...)
		env.patch(rule, `spec: {targets: [{name: d}]}`)
		env.awaitHeld(rule, 1)
	})

	run(t, "undoing the edit ends the hold", func(t *testing.T, env *testEnv) {
		rule, copies := limited(env)
		env.patch(rule, `spec: {targets: [{name: d}]}`)
		env.awaitHeld(rule, 3)
		env.patch(rule, `spec: {targets: [{name: a}, {name: b}, {name: c}, {name: d}]}`)
		env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)
		for _, before := range copies {
			after := env.awaitSecret(env.ns, before.GetName())
			assert.Equal(t, before.GetUID(), after.UID)
			assert.NotContains(t, after.Annotations, v1alpha1.AnnotationDeletionDue)
		}
	})

	run(t, "a label on the copy of a cluster Secret counts", func(t *testing.T, env *testEnv) {
		r := env.register(`{replicateTo: [{namespace: %s, labels: {env: prod}}], deletion: {limit: 0}}`, env.ns)
		env.awaitSecret(env.ns, r.output.Name)
		env.patch(r.sync, `spec: {replicateTo: [{namespace: %s, labels: {evn: prod}}]}`, env.ns)
		env.awaitNotReady(r.sync, v1alpha1.ReasonDeletionHeld)
		assert.Subset(t, env.awaitSecret(env.ns, r.output.Name).Labels, map[string]string{"env": "prod", "evn": "prod"})

		env.patch(r.sync, `spec: {replicateTo: [{namespace: %s, labels: {env: prod}}]}`, env.ns)
		env.awaitReady(r.sync)
		assert.NotContains(t, env.awaitSecret(env.ns, r.output.Name).Labels, "evn")
	})

	run(t, "a withdrawn grant is never held", func(_ *testing.T, env *testEnv) {
		source, tenant := env.createSecret("db"), env.newTenant()
		grant := env.createGrant(`{sources: [{name: db}], allowedNamespaces: [{name: %s}]}`, tenant.ns)
		tenant.createPullRule(`{source: {namespace: %s, name: db}, deletion: {limit: 0}}`, env.ns)
		replica := env.awaitCopy(source, tenant.ns, "db")
		env.delete(grant)
		env.awaitGone(replica)
	})

	runWithOwnOperator(t, "the limit outlasts its rule, and each deletion is logged", func(t *testing.T, env *testEnv) {
		rule, copies := limited(env)
		require.NoError(t, env.operator.Stop())
		env.delete(rule)
		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitMetric("kubeferry_held_deletions", ruleLabel(rule), 3)

		records := awaitObject(env, testbed.OperatorNamespace, "kubeferry-deletions", func(*assert.CollectT, *corev1.ConfigMap) {})
		env.eventually(func(c *assert.CollectT) {
			assert.Contains(c, env.operator.Logs(), "annotate --overwrite configmap "+records.Name)
		})
		env.runApproval(env.operator.Logs())
		env.awaitGone(copies...)
		env.eventually(func(c *assert.CollectT) {
			for _, replica := range copies {
				assert.Regexp(c, `msg=Deleted .*object=`+keyOf(replica)+` .*since="nothing asks for it`, env.operator.Logs())
			}
		})
	})

	run(t, "a running grace period is in a metric", func(_ *testing.T, env *testEnv) {
		r := env.register(``)
		env.delete(r.sync)
		env.awaitMetric("kubeferry_pending_deletions", map[string]string{"rule": v1alpha1.KindSecretSynchronizer + " " + keyOf(r.sync)}, 1)
	})
}

func ruleLabel(rule replicationRule) map[string]string {
	return map[string]string{"rule": rule.GetKind() + " " + keyOf(rule)}
}

// awaitHeld waits until the metric and the status both say that this many deletions are held.
func (env *testEnv) awaitHeld(rule replicationRule, count int) {
	env.t.Helper()
	env.awaitMetric("kubeferry_held_deletions", ruleLabel(rule), float64(count))
	env.awaitRuleStatus(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		require.NotEmpty(c, status.Conditions)
		assert.EqualValues(c, v1alpha1.ReasonDeletionHeld, status.Conditions[0].Reason)
		assert.Contains(c, status.Conditions[0].Message, fmt.Sprint(count, " deletion"))
	})
}

var approvalCommand = regexp.MustCompile(`kubectl (annotate .*?approve-deletions=[-:0-9TZ]+)`)

// runApproval runs the command that a message gives.
func (env *testEnv) runApproval(message string) {
	env.t.Helper()
	match := approvalCommand.FindStringSubmatch(message)
	require.NotNil(env.t, match, message)
	_, err := env.hub.Kubectl(env.t.Context(), strings.Fields(match[1])...)
	require.NoError(env.t, err)
}

func (env *testEnv) secretUIDs(labels client.MatchingLabels) sets.Set[types.UID] {
	env.t.Helper()
	var list corev1.SecretList
	require.NoError(env.t, env.hub.Client.List(env.t.Context(), &list, labels))
	uids := sets.New[types.UID]()
	for _, secret := range list.Items {
		uids.Insert(secret.UID)
	}
	return uids
}
