package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func testDialectTargets(run dialectRun) {
	run("mittwald copies to names, patterns and labels", func(_ *testing.T, env dialectEnv) {
		source := env.createSource(env.ns, toolAnnotations("mittwald", "replicate-to", env.a+",\n "+strings.TrimSuffix(env.b, "b")+"[b]\n"))
		env.awaitCopies(source, env.a, env.b)
		env.annotate(source, toolAnnotations("mittwald", "replicate-to", env.c, "replicate-to-matching", "first="+env.ns))
		env.awaitCopies(source, env.a, env.c)
		for _, all := range []map[string]string{toolAnnotations("mittwald", "replicate-to", "*"), toolAnnotations("mittwald", "replicate-to-matching", "")} {
			env.annotate(source, all)
			env.awaitCopies(source, env.a, env.b, env.c)
			env.annotate(source, toolAnnotations("mittwald", "replicate-to", ""))
			env.awaitCopies(source)
		}
	})

	run("kubed copies to all namespaces, or by their labels", func(_ *testing.T, env dialectEnv) {
		source := env.createSource(env.ns, nil)
		for _, all := range []string{"", "true"} {
			env.annotate(source, toolAnnotations("kubed", "sync", all))
			env.awaitCopies(source, env.a, env.b, env.c)
			env.annotate(source, toolAnnotations("kubed", "sync", "first="+env.ns))
			env.awaitCopies(source, env.a)
		}
	})

	run("reflector copies within the allowed namespaces, and takes negative lookahead", func(_ *testing.T, env dialectEnv) {
		source := env.createSource(env.ns, nil)
		for _, step := range []struct{ keys, want []string }{
			{[]string{"reflection-allowed-namespaces", env.a + "," + env.b}, []string{env.a, env.b}},
			{[]string{"reflection-allowed-namespaces", env.c, "reflection-allowed-namespaces-selector", "first=" + env.ns}, []string{env.a, env.c}},
			{[]string{"reflection-allowed-namespaces", env.a + "," + env.b, "reflection-auto-namespaces", env.b + "," + env.c}, []string{env.b}},
			{[]string{"reflection-auto-namespaces", env.b, "reflection-auto-namespaces-selector", "first=" + env.ns}, []string{env.a, env.b}},
			{[]string{"reflection-auto-namespaces", "^(?!.*-a$)" + strings.TrimSuffix(env.a, "a") + ".*"}, []string{env.b, env.c}},
			{[]string{"reflection-auto-enabled", "False"}, nil},
		} {
			env.annotate(source, toolAnnotations("reflector", append([]string{"reflection-allowed", "True", "reflection-auto-enabled", "TRUE"}, step.keys...)...))
			env.awaitCopies(source, step.want...)
		}
	})

	run("a tenant's annotation reaches only the namespaces that accept it", func(_ *testing.T, env dialectEnv) {
		env.patch(newNamespace(env.b, nil), acceptFromPatch, env.a)
		source := env.createSource(env.a, pushAnnotations("mittwald", env.b, env.c))
		env.awaitEvent(source, v1alpha1.ReasonNotAllowed)
		env.awaitCopies(source, env.b)
	})

	run("a tenant's pattern that may backtrack for long is refused", func(t *testing.T, env dialectEnv) {
		source := env.createSource(env.a, pushAnnotations("reflector", `(?!x)(.*)*\1!`))
		assert.Contains(t, env.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation).Note, "may backtrack")
	})

	run("a copy is never read for annotations", func(_ *testing.T, env dialectEnv) {
		trusted := env.createNamespace("trusted")
		source := env.createSource(env.ns, pushAnnotations("mittwald", trusted))
		env.patch(env.awaitSecret(trusted, source.Name), `metadata: {annotations: {replicator.v1.mittwald.de/replicate-to: %s}}`, env.b)
		env.awaitSentinelCopy()
		env.awaitCopies(source)
	})

	run("mittwald copies ConfigMaps, Roles, RoleBindings and ServiceAccounts", func(t *testing.T, env dialectEnv) {
		meta := metav1.ObjectMeta{Namespace: env.ns, Name: "shared", Annotations: pushAnnotations("mittwald", env.a)}
		config := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"a": "b"}, BinaryData: map[string][]byte{"c": {0xff}}}
		role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}}
		binding := &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "shared"},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: "reader"}},
		}
		account := &corev1.ServiceAccount{ObjectMeta: meta, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}}
		env.create(config, role, binding, account)

		env.eventually(func(c *assert.CollectT) {
			gotConfig, gotRole, gotBinding, gotAccount := &corev1.ConfigMap{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &corev1.ServiceAccount{}
			for _, got := range []client.Object{gotConfig, gotRole, gotBinding, gotAccount} {
				require.NoError(c, env.hub.Client.Get(t.Context(), client.ObjectKey{Namespace: env.a, Name: "shared"}, got))
			}
			assert.Equal(c, config.Data, gotConfig.Data)
			assert.Equal(c, config.BinaryData, gotConfig.BinaryData)
			assert.Equal(c, role.Rules, gotRole.Rules)
			assert.Equal(c, binding.RoleRef, gotBinding.RoleRef)
			assert.Equal(c, binding.Subjects, gotBinding.Subjects)
			assert.Equal(c, account.ImagePullSecrets, gotAccount.ImagePullSecrets)
		})
	})

	run("a default ServiceAccount is not pushed onto, unless mittwald has written to it or it pulls", func(t *testing.T, env dialectEnv) {
		account := func(namespace string, annotations ...string) *corev1.ServiceAccount {
			return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default", Annotations: toolAnnotations("mittwald", annotations...)}}
		}
		trusted := env.createNamespace("trusted")
		source := account(env.ns, "replicate-to", env.a+","+env.b, "replication-allowed", "true", "replication-allowed-namespaces", trusted)
		source.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
		untouched, written, pulling := account(env.a), account(env.b, "replicated-from-version", "1"), account(trusted, "replicate-from", keyOf(source))
		env.create(untouched, written, pulling, source)

		env.awaitEvent(source, v1alpha1.ReasonConflict)
		env.eventually(func(c *assert.CollectT) {
			for _, filled := range []*corev1.ServiceAccount{written, pulling} {
				require.NoError(c, env.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(filled), filled))
				assert.Equal(c, source.ImagePullSecrets, filled.ImagePullSecrets, keyOf(filled))
			}
		})
		env.assertUnchanged(untouched)
	})
}

func testDialectMetadata(run dialectRun) {
	theirs := func(metadata map[string]string) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(metadata)), func(key string) bool { return strings.HasPrefix(key, v1alpha1.Prefix) })
	}
	for name, want := range map[string]struct {
		tool                      string
		keys, labels, annotations []string
	}{
		"mittwald copies labels":              {tool: "mittwald", labels: []string{"tier"}},
		"strip-labels stops that":             {tool: "mittwald", keys: []string{"strip-labels", ""}},
		"kubed copies labels and annotations": {tool: "kubed", labels: []string{"tier"}, annotations: []string{"note"}},
		"reflector copies data only":          {tool: "reflector"},
	} {
		run(name, func(t *testing.T, env dialectEnv) {
			source := newSecret(env.ns, "shared", map[string]string{"v": "1"})
			source.Labels = map[string]string{"tier": "web", "app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "app"}
			source.Annotations = map[string]string{"note": "text", "meta.helm.sh/release-name": "app", corev1.LastAppliedConfigAnnotation: "{}"}
			maps.Copy(source.Annotations, pushAnnotations(want.tool, env.a))
			maps.Copy(source.Annotations, toolAnnotations(want.tool, want.keys...))
			env.create(source)

			copied := env.awaitSecret(env.a, source.Name)
			assert.ElementsMatch(t, want.labels, theirs(copied.Labels))
			assert.ElementsMatch(t, want.annotations, theirs(copied.Annotations))
		})
	}

	run("keep-owner-references keeps the cluster-scoped owners", func(t *testing.T, env dialectEnv) {
		global, local := newNamespace(uniqueName("owner"), nil), &corev1.ConfigMap{ObjectMeta: named(env.ns, "owner")}
		env.create(global, local)
		source := newSecret(env.ns, "shared", map[string]string{"v": "1"})
		source.Annotations = pushAnnotations("mittwald", env.a)
		source.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Namespace", Name: global.Name, UID: global.UID}, {APIVersion: "v1", Kind: "ConfigMap", Name: local.Name, UID: local.UID},
		}
		env.create(source)
		assert.Empty(t, env.awaitSecret(env.a, source.Name).OwnerReferences)

		env.annotate(source, toolAnnotations("mittwald", "replicate-to", env.a+","+env.b, "keep-owner-references", "true"))
		for _, namespace := range []string{env.a, env.b} {
			env.awaitSecret(namespace, source.Name, func(c *assert.CollectT, copied *corev1.Secret) {
				assert.Equal(c, source.OwnerReferences[:1], copied.OwnerReferences)
			})
		}
	})
}

func testDialectInvalidAnnotations(run dialectRun) {
	for _, mistake := range []struct{ name, tool, key, value string }{
		{"a broken pattern", "mittwald", "replicate-to", "team-("},
		{"a glob", "mittwald", "replicate-to", "team-*"},
		{"an entry that no namespace can match", "mittwald", "replicate-to", "team-a team-b"},
		{"a broken selector", "kubed", "sync", "a in ("},
		{"a word for a boolean", "reflector", "reflection-allowed", "yes"},
		{"a broken lookahead", "reflector", "reflection-auto-namespaces", "(?!team"},
	} {
		run(mistake.name+" is warned of, and prunes nothing", func(t *testing.T, env dialectEnv) {
			source := env.createSource(env.ns, pushAnnotations(mistake.tool, env.a))
			copied := env.awaitSecret(env.a, source.Name)

			env.patch(source, `metadata: {annotations: {%s: %q}}`, dialectPrefixes[mistake.tool]+mistake.key, mistake.value)
			event := env.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation)
			assert.Equal(t, corev1.EventTypeWarning, event.Type)
			assert.Contains(t, event.Note, mistake.key)
			env.awaitSentinelCopy()
			env.assertUnchanged(copied)
		})
	}

	run("an unknown key gives a warning", func(t *testing.T, env dialectEnv) {
		for tool := range dialectPrefixes {
			source := env.createSource(env.ns, toolAnnotations(tool, "copy-to", env.a))
			assert.Contains(t, env.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation).Note, "copy-to")
		}
	})
}

func testDialectAdoption(run dialectRun) {
	for tool := range dialectPrefixes {
		run(tool+"'s copy is adopted, its leftover reported, and an unmanaged object of the same name left alone", func(t *testing.T, env dialectEnv) {
			source := env.createSource(env.ns, nil)
			old, leftover := copyMadeByTool(tool, source, env.a), copyMadeByTool(tool, source, env.b)
			foreign := newSecret(env.c, source.Name, map[string]string{"v": "theirs"})
			env.create(old, leftover, foreign)
			env.annotate(source, pushAnnotations(tool, env.a, env.c))

			adopted := env.awaitSecret(env.a, source.Name, assertIsCopy)
			assert.Equal(t, old.UID, adopted.UID)
			assert.Equal(t, old.Data, adopted.Data)
			env.awaitEvent(source, v1alpha1.ReasonAdopted)
			env.awaitEvent(source, v1alpha1.ReasonConflict)
			assert.Contains(t, env.awaitEvent(source, v1alpha1.ReasonLeftover).Note, keyOf(leftover))

			env.setData(source, map[string]string{"v": "2"})
			assert.Equal(t, source.Data, env.awaitValue(env.a, source.Name, "2").Data, "a key that the source no longer has is removed")
			env.annotate(source, nil)
			env.awaitGone(adopted)
			env.assertUnchanged(source, leftover, foreign)
		})
	}

	run("mittwald's copy is not adopted while two sources ask for it", func(_ *testing.T, env dialectEnv) {
		first := env.createSource(env.ns, nil)
		second, ambiguous := newSecret(env.createNamespace("trusted"), first.Name, nil), newSecret(env.a, first.Name, nil)
		env.create(second, ambiguous)
		for _, source := range []*corev1.Secret{first, second} {
			env.annotate(source, pushAnnotations("mittwald", env.a))
			env.awaitEvent(source, v1alpha1.ReasonConflict)
		}
		env.annotate(ambiguous, copyMadeByTool("mittwald", first, env.a).Annotations)
		env.awaitSentinelCopy()
		env.assertUnchanged(ambiguous)

		env.annotate(second, nil)
		env.awaitCopies(first, env.a)
	})

	for _, tool := range []string{"mittwald", "kubed"} {
		run("a source with "+tool+"'s markers is not taken for a copy", func(_ *testing.T, env dialectEnv) {
			source := env.createSource(env.ns, nil)
			stamped := copyMadeByTool(tool, source, env.createNamespace("trusted"))
			maps.Copy(stamped.Annotations, pushAnnotations(tool, env.b))
			env.create(stamped)
			env.annotate(source, pushAnnotations(tool, stamped.Namespace))

			env.awaitEvent(source, v1alpha1.ReasonConflict)
			env.awaitCopies(stamped, env.b)
			env.assertUnchanged(stamped)
		})
	}
}

func testDialectTurnedOff(t *testing.T, env dialectEnv) {
	pushed := env.createSource(env.ns, pushAnnotations("kubed", env.a))
	mixed := env.createSource(env.ns, pushAnnotations("kubed", env.a))
	env.patch(mixed, `metadata: {annotations: {replicator.v1.mittwald.de/replicate-to: %s}}`, env.b)
	env.awaitCopies(mixed, env.a, env.b)
	pulled := env.createSource(env.ns, toolAnnotations("reflector", "reflection-allowed", "true"))
	kept := []client.Object{
		env.awaitSecret(env.a, pushed.Name), env.awaitSecret(env.a, mixed.Name),
		env.awaitValue(env.a, env.createPlaceholder("reflector", env.a, pulled).Name, "1"),
	}
	require.NoError(t, env.operator.Stop())

	for _, dialects := range []string{"mittwald", ""} {
		operator := env.hub.NewOperator(t, testbed.OperatorOptions{Flags: append([]string{"--annotations=" + dialects}, operatorFlags...)})
		ignored := env.createSource(env.ns, pushAnnotations("kubed", env.a))
		env.awaitSentinelCopy()
		env.assertUnchanged(kept...)
		env.awaitCopies(ignored)
		require.NoError(t, operator.Stop())
	}
}
