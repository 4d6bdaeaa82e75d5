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

func dialectReach(run dialectRun) {
	run("mittwald copies to names, patterns and labels", func(_ *testing.T, s dialectScene) {
		source := s.remoteSource(s.home, dialectKeys("mittwald", "replicate-to", s.a+",\n "+strings.TrimSuffix(s.b, "b")+"[b]\n"))
		s.awaitCopies(source, s.a, s.b)
		s.annotate(source, dialectKeys("mittwald", "replicate-to", s.c, "replicate-to-matching", "first="+s.home))
		s.awaitCopies(source, s.a, s.c)
		for _, all := range []map[string]string{dialectKeys("mittwald", "replicate-to", "*"), dialectKeys("mittwald", "replicate-to-matching", "")} {
			s.annotate(source, all)
			s.awaitCopies(source, s.a, s.b, s.c)
			s.annotate(source, dialectKeys("mittwald", "replicate-to", ""))
			s.awaitCopies(source)
		}
	})

	run("kubed copies to all namespaces, or by their labels", func(_ *testing.T, s dialectScene) {
		source := s.remoteSource(s.home, nil)
		for _, all := range []string{"", "true"} {
			s.annotate(source, dialectKeys("kubed", "sync", all))
			s.awaitCopies(source, s.a, s.b, s.c)
			s.annotate(source, dialectKeys("kubed", "sync", "first="+s.home))
			s.awaitCopies(source, s.a)
		}
	})

	run("reflector copies within the allowed namespaces, and takes negative lookahead", func(_ *testing.T, s dialectScene) {
		source := s.remoteSource(s.home, nil)
		for _, step := range []struct{ keys, want []string }{
			{[]string{"reflection-allowed-namespaces", s.a + "," + s.b}, []string{s.a, s.b}},
			{[]string{"reflection-allowed-namespaces", s.c, "reflection-allowed-namespaces-selector", "first=" + s.home}, []string{s.a, s.c}},
			{[]string{"reflection-allowed-namespaces", s.a + "," + s.b, "reflection-auto-namespaces", s.b + "," + s.c}, []string{s.b}},
			{[]string{"reflection-auto-namespaces", s.b, "reflection-auto-namespaces-selector", "first=" + s.home}, []string{s.a, s.b}},
			{[]string{"reflection-auto-namespaces", "^(?!.*-a$)" + strings.TrimSuffix(s.a, "a") + ".*"}, []string{s.b, s.c}},
			{[]string{"reflection-auto-enabled", "False"}, nil},
		} {
			s.annotate(source, dialectKeys("reflector", append([]string{"reflection-allowed", "True", "reflection-auto-enabled", "TRUE"}, step.keys...)...))
			s.awaitCopies(source, step.want...)
		}
	})

	run("a tenant's annotation reaches only the namespaces that accept it", func(_ *testing.T, s dialectScene) {
		s.patch(newNamespace(s.b, nil), remoteAcceptFrom, s.a)
		source := s.remoteSource(s.a, dialectPush("mittwald", s.b, s.c))
		s.awaitEvent(source, v1alpha1.ReasonNotAllowed)
		s.awaitCopies(source, s.b)
	})

	run("a copy is never read for annotations", func(_ *testing.T, s dialectScene) {
		trusted := s.namespace("trusted")
		source := s.remoteSource(s.home, dialectPush("mittwald", trusted))
		s.patch(s.awaitSecret(trusted, source.Name), `metadata: {annotations: {replicator.v1.mittwald.de/replicate-to: %s}}`, s.b)
		s.catchUp()
		s.awaitCopies(source)
	})

	run("mittwald copies ConfigMaps, Roles, RoleBindings and ServiceAccounts", func(t *testing.T, s dialectScene) {
		meta := metav1.ObjectMeta{Namespace: s.home, Name: "shared", Annotations: dialectPush("mittwald", s.a)}
		config := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"a": "b"}, BinaryData: map[string][]byte{"c": {0xff}}}
		role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}}
		binding := &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "shared"},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: "reader"}},
		}
		account := &corev1.ServiceAccount{ObjectMeta: meta, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}}
		s.create(config, role, binding, account)

		s.eventually(func(c *assert.CollectT) {
			gotConfig, gotRole, gotBinding, gotAccount := &corev1.ConfigMap{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &corev1.ServiceAccount{}
			for _, got := range []client.Object{gotConfig, gotRole, gotBinding, gotAccount} {
				require.NoError(c, s.hub.Client.Get(t.Context(), client.ObjectKey{Namespace: s.a, Name: "shared"}, got))
			}
			assert.Equal(c, config.Data, gotConfig.Data)
			assert.Equal(c, config.BinaryData, gotConfig.BinaryData)
			assert.Equal(c, role.Rules, gotRole.Rules)
			assert.Equal(c, binding.RoleRef, gotBinding.RoleRef)
			assert.Equal(c, binding.Subjects, gotBinding.Subjects)
			assert.Equal(c, account.ImagePullSecrets, gotAccount.ImagePullSecrets)
		})
	})
}

func dialectMetadata(run dialectRun) {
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
		run(name, func(t *testing.T, s dialectScene) {
			source := newSecret(s.home, "shared", map[string]string{"v": "1"})
			source.Labels = map[string]string{"tier": "web", "app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "app"}
			source.Annotations = map[string]string{"note": "text", "meta.helm.sh/release-name": "app", corev1.LastAppliedConfigAnnotation: "{}"}
			maps.Copy(source.Annotations, dialectPush(want.tool, s.a))
			maps.Copy(source.Annotations, dialectKeys(want.tool, want.keys...))
			s.create(source)

			copied := s.awaitSecret(s.a, source.Name)
			assert.ElementsMatch(t, want.labels, theirs(copied.Labels))
			assert.ElementsMatch(t, want.annotations, theirs(copied.Annotations))
		})
	}

	run("keep-owner-references keeps the cluster-scoped owners", func(t *testing.T, s dialectScene) {
		global, local := newNamespace(uniqueName("owner"), nil), &corev1.ConfigMap{ObjectMeta: named(s.home, "owner")}
		s.create(global, local)
		source := newSecret(s.home, "shared", map[string]string{"v": "1"})
		source.Annotations = dialectPush("mittwald", s.a)
		source.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Namespace", Name: global.Name, UID: global.UID}, {APIVersion: "v1", Kind: "ConfigMap", Name: local.Name, UID: local.UID},
		}
		s.create(source)
		assert.Empty(t, s.awaitSecret(s.a, source.Name).OwnerReferences)

		s.annotate(source, dialectKeys("mittwald", "replicate-to", s.a+","+s.b, "keep-owner-references", "true"))
		for _, namespace := range []string{s.a, s.b} {
			s.awaitSecret(namespace, source.Name, func(c *assert.CollectT, copied *corev1.Secret) {
				assert.Equal(c, source.OwnerReferences[:1], copied.OwnerReferences)
			})
		}
	})
}

func dialectMistakes(run dialectRun) {
	for _, mistake := range []struct{ name, tool, key, value string }{
		{"a broken pattern", "mittwald", "replicate-to", "team-("},
		{"a glob", "mittwald", "replicate-to", "team-*"},
		{"an entry that no namespace can match", "mittwald", "replicate-to", "team-a team-b"},
		{"a broken selector", "kubed", "sync", "a in ("},
		{"a word for a boolean", "reflector", "reflection-allowed", "yes"},
		{"a broken lookahead", "reflector", "reflection-auto-namespaces", "(?!team"},
	} {
		run(mistake.name+" is warned of, and prunes nothing", func(t *testing.T, s dialectScene) {
			source := s.remoteSource(s.home, dialectPush(mistake.tool, s.a))
			copied := s.awaitSecret(s.a, source.Name)

			s.patch(source, `metadata: {annotations: {%s: %q}}`, dialectPrefixes[mistake.tool]+mistake.key, mistake.value)
			event := s.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation)
			assert.Equal(t, corev1.EventTypeWarning, event.Type)
			assert.Contains(t, event.Note, mistake.key)
			s.catchUp()
			s.assertUntouched(copied)
		})
	}

	run("an unknown key is warned of", func(t *testing.T, s dialectScene) {
		for tool := range dialectPrefixes {
			source := s.remoteSource(s.home, dialectKeys(tool, "copy-to", s.a))
			assert.Contains(t, s.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation).Note, "copy-to")
		}
	})
}

func dialectTakeOver(run dialectRun) {
	for tool := range dialectPrefixes {
		run(tool+"'s copy is adopted, its leftover reported, and a namesake left alone", func(t *testing.T, s dialectScene) {
			source := s.remoteSource(s.home, nil)
			old, leftover := dialectOldCopy(tool, source, s.a), dialectOldCopy(tool, source, s.b)
			foreign := newSecret(s.c, source.Name, map[string]string{"v": "theirs"})
			s.create(old, leftover, foreign)
			s.annotate(source, dialectPush(tool, s.a, s.c))

			adopted := s.awaitSecret(s.a, source.Name, dialectIsCopy)
			assert.Equal(t, old.UID, adopted.UID)
			assert.Equal(t, old.Data, adopted.Data)
			s.awaitEvent(source, v1alpha1.ReasonAdopted)
			s.awaitEvent(source, v1alpha1.ReasonConflict)
			assert.Contains(t, s.awaitEvent(source, v1alpha1.ReasonLeftover).Note, keyOf(leftover))

			s.setData(source, map[string]string{"v": "2"})
			assert.Equal(t, source.Data, s.remoteAwaitValue(s.a, source.Name, "2").Data, "a key that the source has lost goes")
			s.annotate(source, nil)
			s.awaitGone(adopted)
			s.assertUntouched(source, leftover, foreign)
		})
	}

	run("mittwald's copy is not adopted while two sources ask for it", func(_ *testing.T, s dialectScene) {
		first := s.remoteSource(s.home, nil)
		second, ambiguous := newSecret(s.namespace("trusted"), first.Name, nil), newSecret(s.a, first.Name, nil)
		s.create(second, ambiguous)
		for _, source := range []*corev1.Secret{first, second} {
			s.annotate(source, dialectPush("mittwald", s.a))
			s.awaitEvent(source, v1alpha1.ReasonConflict)
		}
		s.annotate(ambiguous, dialectOldCopy("mittwald", first, s.a).Annotations)
		s.catchUp()
		s.assertUntouched(ambiguous)

		s.annotate(second, nil)
		s.awaitCopies(first, s.a)
	})

	for _, tool := range []string{"mittwald", "kubed"} {
		run("a source with "+tool+"'s markers is not taken for a copy", func(_ *testing.T, s dialectScene) {
			source := s.remoteSource(s.home, nil)
			stamped := dialectOldCopy(tool, source, s.namespace("trusted"))
			maps.Copy(stamped.Annotations, dialectPush(tool, s.b))
			s.create(stamped)
			s.annotate(source, dialectPush(tool, stamped.Namespace))

			s.awaitEvent(source, v1alpha1.ReasonConflict)
			s.awaitCopies(stamped, s.b)
			s.assertUntouched(stamped)
		})
	}
}

func dialectTurnedOff(t *testing.T, s dialectScene) {
	pushed := s.remoteSource(s.home, dialectPush("kubed", s.a))
	mixed := s.remoteSource(s.home, dialectPush("kubed", s.a))
	s.patch(mixed, `metadata: {annotations: {replicator.v1.mittwald.de/replicate-to: %s}}`, s.b)
	s.awaitCopies(mixed, s.a, s.b)
	pulled := s.remoteSource(s.home, dialectKeys("reflector", "reflection-allowed", "true"))
	kept := []client.Object{
		s.awaitSecret(s.a, pushed.Name), s.awaitSecret(s.a, mixed.Name),
		s.remoteAwaitValue(s.a, s.placeholder("reflector", s.a, pulled).Name, "1"),
	}
	require.NoError(t, s.operator.Stop())

	for _, dialects := range []string{"mittwald", ""} {
		operator := s.hub.NewOperator(t, testbed.OperatorOptions{Flags: append([]string{"--annotations=" + dialects}, sceneFlags...)})
		ignored := s.remoteSource(s.home, dialectPush("kubed", s.a))
		s.catchUp()
		s.assertUntouched(kept...)
		s.awaitCopies(ignored)
		require.NoError(t, operator.Stop())
	}
}
