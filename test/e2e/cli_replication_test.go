package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/explain"
	"kubeferry.dev/kubeferry/internal/kube/settings"
)

// apply creates a resource of kubeferry's, and waits until status shows it with a reason.
func (u cliUser) apply(kind, namespace string, reason v1alpha1.Reason, format string, args ...any) client.Object {
	u.t.Helper()
	rule := u.manifest(v1alpha1.GroupVersion.String(), kind, client.ObjectKey{Namespace: namespace, Name: uniqueName("rule")}, fmt.Sprintf(format, args...))
	u.create(rule)
	u.eventually(func(c *assert.CollectT) {
		reasons := map[string]v1alpha1.Reason{}
		for _, r := range u.status("-n", namespace).Rules {
			reasons[r.Name] = r.Reason
		}
		assert.Equal(c, reason, reasons[rule.GetName()])
	})
	return rule
}

// createPasswordSecret creates a Secret with a unique name, so that the rules of other tests do not select it.
func (u cliUser) createPasswordSecret(namespace string, annotations map[string]string) *corev1.Secret {
	u.t.Helper()
	secret := newSecret(namespace, uniqueName("password"), map[string]string{"password": secretValue()})
	secret.Annotations = annotations
	u.create(secret)
	return secret
}

// publishSettings publishes the settings of an operator in env.ns that has these dialects turned on but has not done
// anything yet. It returns the flags that make the CLI use those settings.
func (u cliUser) publishSettings(dialects ...string) []string {
	u.t.Helper()
	require.NoError(u.t, settings.Publish(u.t.Context(), u.hub.Client, settings.Settings{
		Installation: "idle", Namespace: u.ns, ArgoCDNamespace: u.argocdNS, Dialects: dialects,
	}))
	return []string{"--operator-namespace", u.ns}
}

func reasonsByTarget(answers []explain.Answer) map[string]v1alpha1.Reason {
	reasons := map[string]v1alpha1.Reason{}
	for _, a := range answers {
		if a.Copy != nil {
			reasons[a.Copy.Cluster+"/"+a.Copy.Namespace] = a.Reason
		}
	}
	return reasons
}

func TestCLIReplication(t *testing.T) {
	t.Parallel()

	run(t, "explain lists the copies of a source, and names the source of a copy", func(t *testing.T, env *testEnv) {
		user, free, taken := env.adminCLI(), env.createNamespace("copies-a"), env.createNamespace("copies-b")
		source := &corev1.ConfigMap{ObjectMeta: named(env.ns, uniqueName("proxy")), Data: map[string]string{"a": "b"}}
		env.create(source, &corev1.ConfigMap{ObjectMeta: named(taken, source.Name)})
		assert.Equal(t, explain.ReasonNoRule, user.explain("--kind=configmaps", keyOf(source)).Answers[0].Reason)
		rule := user.apply(v1alpha1.KindReplicationConfig, env.ns, v1alpha1.ReasonConflict,
			`{source: {kind: ConfigMap, name: %s}, targets: [{namespaces: {names: [%s, %s]}}, {clusters: {names: [nowhere]}}]}`, source.Name, free, taken)

		want := map[string]v1alpha1.Reason{
			"in-cluster/" + free: v1alpha1.ReasonReplicated, "in-cluster/" + taken: v1alpha1.ReasonConflict, "nowhere/": v1alpha1.ReasonUnknownCluster,
		}
		env.eventually(func(c *assert.CollectT) {
			rows := map[string]v1alpha1.Reason{}
			for _, row := range user.status("-n", env.ns).Copies {
				rows[row.Cluster+"/"+row.Namespace] = row.Reason
				assert.Equal(c, "ConfigMap "+keyOf(source), row.Source.String())
			}
			assert.Equal(c, want, rows)
		})
		assert.Equal(t, want, reasonsByTarget(user.answers(rule, source, "--kind=ConfigMap")))
		assert.Equal(t, want, reasonsByTarget(env.readerCLI("replicationconfigs").answers(rule, source, "--kind=ConfigMap")), "a user with few permissions gets the answer from the status")

		e := user.explain("--kind=ConfigMap", free+"/"+source.Name)
		require.NotNil(t, e.Origin)
		assert.Equal(t, "ConfigMap "+keyOf(source), e.Origin.Source.String())
		assert.Equal(t, v1alpha1.ReasonReplicated, e.Answers[0].Reason)
	})

	run(t, "a pull is explained before and after its grant", func(t *testing.T, env *testEnv) {
		user, team := env.adminCLI(), env.createNamespace("team")
		source := user.createPasswordSecret(env.ns, nil)
		wanted := newSecret(team, source.Name, nil)
		pull := user.apply(v1alpha1.KindReplicationTargetConfig, team, v1alpha1.ReasonNotAllowed, `source: {namespace: %s, name: %s}`, env.ns, source.Name)
		user.assertAnswer(pull, source, v1alpha1.ReasonNotAllowed, "ReplicationSourceConfig")
		user.assertAnswer(pull, wanted, v1alpha1.ReasonNotAllowed, "ReplicationSourceConfig")

		grant := user.apply(v1alpha1.KindReplicationSourceConfig, env.ns, v1alpha1.ReasonGranted, `{sources: [{name: %s}], allowedNamespaces: [{name: %s}]}`, source.Name, team)
		env.awaitSecret(team, source.Name)
		assert.Equal(t, v1alpha1.ReasonGranted, user.answers(grant, source)[0].Reason)
		assert.Equal(t, v1alpha1.ReasonReplicated, user.answers(pull, source)[0].Reason)
	})

	run(t, "a push that is not accepted, or is suspended, is reported for both the source and the target", func(_ *testing.T, env *testEnv) {
		user, team, other := env.adminCLI(), env.createNamespace("team"), env.createNamespace("other")
		source := user.createPasswordSecret(team, nil)
		wanted := newSecret(other, source.Name, nil)
		rule := user.apply(v1alpha1.KindReplicationConfig, team, v1alpha1.ReasonNotAllowed, `{source: {name: %s}, targets: [{namespace: %s}]}`, source.Name, other)
		user.assertAnswer(rule, source, v1alpha1.ReasonNotAllowed, v1alpha1.AnnotationAcceptFrom)

		env.patch(rule, `spec: {suspend: true}`)
		user.assertAnswer(rule, source, v1alpha1.ReasonSuspended, "spec.suspend")
		user.assertAnswer(rule, wanted, v1alpha1.ReasonSuspended, "spec.suspend")
	})

	run(t, "the later of two rules with the same target reports the other", func(_ *testing.T, env *testEnv) {
		user, name := env.adminCLI(), uniqueName("contested")
		const spec = `{source: {name: %s}, targets: [{name: %s}]}`
		first := user.apply(v1alpha1.KindReplicationConfig, env.ns, v1alpha1.ReasonReplicated, spec, user.createPasswordSecret(env.ns, nil).Name, name)
		second := user.apply(v1alpha1.KindReplicationConfig, env.ns, v1alpha1.ReasonConflict, spec, user.createPasswordSecret(env.ns, nil).Name, name)
		user.assertAnswer(second, newSecret(env.ns, name, nil), v1alpha1.ReasonConflict, keyOf(first))
	})

	run(t, "annotations that are turned off, or misspelt, are named", func(t *testing.T, env *testEnv) {
		user, team := env.adminCLI(), env.createNamespace("team")
		flags := user.publishSettings("kubed")
		off := user.createPasswordSecret(env.ns, map[string]string{v1alpha1.PrefixMittwald + "replicate-to": team})
		misspelt := user.createPasswordSecret(env.ns, map[string]string{v1alpha1.PrefixKubed + "synch": "a=b"})

		user.assertAnswer(off, off, explain.ReasonDialectOff, "add mittwald", flags...)
		user.assertAnswer(off, newSecret(team, off.Name, nil), explain.ReasonDialectOff, "add mittwald", flags...)
		user.assertAnswer(misspelt, misspelt, v1alpha1.ReasonInvalidAnnotation, "synch", flags...)
		assert.Empty(t, user.status(append(flags, "-n", env.ns)...).Rules)
	})

	run(t, "a placeholder names its source, and the grant that it lacks", func(t *testing.T, env *testEnv) {
		user, team := env.adminCLI(), env.createNamespace("team")
		flags, source := user.publishSettings("mittwald"), user.createPasswordSecret(env.ns, nil)
		placeholder := user.createPasswordSecret(team, map[string]string{v1alpha1.PrefixMittwald + "replicate-from": keyOf(source)})

		assert.Equal(t, keyOf(source), user.explain(append(flags, keyOf(placeholder))...).Origin.Source.Path())
		user.assertAnswer(placeholder, source, v1alpha1.ReasonNotAllowed, "ReplicationSourceConfig", flags...)
		rules := user.status(append(flags, "-n", team)...).Rules
		require.Len(t, rules, 1)
		assert.Equal(t, v1alpha1.ReasonNotAllowed, rules[0].Reason)
	})

	run(t, "the clusters that an annotation names are looked up in the fleet", func(t *testing.T, env *testEnv) {
		user, r := env.adminCLI(), env.register(``)
		env.awaitReachable(r.sync, false)
		source := user.createPasswordSecret(env.ns, map[string]string{v1alpha1.PrefixKubed + "sync-contexts": "demo,nowhere"})

		assert.Equal(t, map[string]v1alpha1.Reason{"demo/": v1alpha1.ReasonUnreachable, "nowhere/": v1alpha1.ReasonUnknownCluster},
			reasonsByTarget(user.answers(source, source, user.publishSettings("kubed")...)))
	})
}
