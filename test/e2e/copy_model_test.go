package e2e

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	_ "kubeferry.dev/kubeferry/test/seeded"
)

// copyEdit is one step of a sequence. Each kind of edit takes the fields that it needs.
type copyEdit struct {
	kind, source, tier string
	rule, namespace    int
	// settle makes the test check the result before the next edit. Otherwise that edit races with the operator.
	settle bool
}

var copyEdits = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) copyEdit {
	return copyEdit{
		kind: rapid.SampledFrom([]string{
			"write rule", "write source", "relabel", "edit copy", "delete copy", "delete source", "delete rule", "add namespace",
		}).Draw(t, "kind"),
		source:    rapid.SampledFrom([]string{"a", "b"}).Draw(t, "source"),
		tier:      rapid.SampledFrom([]string{"gold", "silver"}).Draw(t, "tier"),
		rule:      rapid.IntRange(0, 2).Draw(t, "rule"),
		namespace: rapid.IntRange(0, 5).Draw(t, "namespace"),
		settle:    rapid.IntRange(0, 3).Draw(t, "settle") == 0,
	}
}), 30, 40)

// The sequences are drawn up front rather than by rapid.Check: they can then run side by side,
// and a failure, which takes a long wait to show, is not replayed hundreds of times to shrink it.
func TestCopiesEqualTheModel(t *testing.T) {
	t.Parallel()
	first, err := strconv.Atoi(flag.Lookup("rapid.seed").Value.String())
	require.NoError(t, err)

	for seed := first; seed < first+5; seed++ {
		run(t, fmt.Sprintf("after the edits of seed %d", seed), func(t *testing.T, env *testEnv) {
			m := newCopyModel(env)
			edits := copyEdits.Example(seed)
			t.Logf("%v", edits)
			for _, edit := range edits {
				if m.apply(edit); edit.settle {
					m.verify()
				}
			}
			env.awaitReplicationSync()
			m.verify()
		})
	}
}

// copyModel is the desired state: each rule copies a source to the namespaces with one value of the label tier.
type copyModel struct {
	*testEnv
	sources map[string]*corev1.Secret
	foreign *corev1.Secret
	// tiers has the label of each namespace.
	tiers map[string]string
	rules map[int]copyModelRule
}

type copyModelRule struct {
	resource     replicationRule
	source, tier string
}

func newCopyModel(env *testEnv) *copyModel {
	m := &copyModel{testEnv: env, sources: map[string]*corev1.Secret{}, tiers: map[string]string{}, rules: map[int]copyModelRule{}}
	m.foreign = newSecret(m.addNamespace("gold"), "a", map[string]string{"token": secretValue()})
	env.create(m.foreign)
	m.addNamespace("gold")
	m.addNamespace("silver")
	for i, name := range []string{"a", "b"} {
		m.sources[name] = env.createSecret(name)
		m.apply(copyEdit{kind: "write rule", rule: i, source: name, tier: "gold"})
	}
	return m
}

func (m *copyModel) addNamespace(tier string) string {
	namespace := newNamespace(uniqueName("team"), map[string]string{m.ns: tier})
	m.create(namespace)
	m.tiers[namespace.Name] = tier
	return namespace.Name
}

func (m *copyModel) apply(edit copyEdit) {
	namespace := slices.Sorted(maps.Keys(m.tiers))[edit.namespace%len(m.tiers)]
	source, rule, replica := m.sources[edit.source], m.rules[edit.rule].resource, newSecret(namespace, edit.source, nil)
	isCopy := keyOf(replica) != keyOf(m.foreign)

	switch {
	case edit.kind == "write rule":
		spec := fmt.Sprintf(`{source: {name: %s}, targets: [{namespaces: {matchLabels: {%s: %s}}}], deletion: {gracePeriod: 0s}}`, edit.source, m.ns, edit.tier)
		if rule == nil {
			rule = m.createPushRule("%s", spec)
		} else {
			m.patch(rule, `spec: %s`, spec)
		}
		m.rules[edit.rule] = copyModelRule{rule, edit.source, edit.tier}
	case edit.kind == "delete rule" && rule != nil:
		m.delete(rule)
		delete(m.rules, edit.rule)
	case edit.kind == "write source" && source == nil:
		m.sources[edit.source] = m.createSecret(edit.source)
	case edit.kind == "write source":
		m.setData(source, map[string]string{"token": secretValue(), edit.tier: "a key that comes and goes"})
	case edit.kind == "delete source" && source != nil:
		m.assertUnchanged(source)
		m.delete(source)
		delete(m.sources, edit.source)
	case edit.kind == "add namespace":
		m.addNamespace(edit.tier)
	case edit.kind == "relabel":
		m.patch(newNamespace(namespace, nil), `metadata: {labels: {%s: %s}}`, m.ns, edit.tier)
		m.tiers[namespace] = edit.tier
	case edit.kind == "edit copy" && isCopy:
		patch := client.RawPatch(types.MergePatchType, []byte(`{"stringData": {"token": "edited"}}`))
		require.NoError(m.t, client.IgnoreNotFound(m.hub.Client.Patch(m.t.Context(), replica, patch)))
	case edit.kind == "delete copy" && isCopy:
		require.NoError(m.t, client.IgnoreNotFound(m.hub.Client.Delete(m.t.Context(), replica)))
	}
}

// wanted returns the data of every Secret that the namespaces should hold.
func (m *copyModel) wanted() map[string]map[string][]byte {
	wanted := map[string]map[string][]byte{}
	for _, rule := range m.rules {
		for namespace, tier := range m.tiers {
			if source := m.sources[rule.source]; source != nil && tier == rule.tier {
				wanted[namespace+"/"+source.Name] = source.Data
			}
		}
	}
	wanted[keyOf(m.foreign)] = m.foreign.Data
	return wanted
}

func (m *copyModel) verify() {
	m.t.Helper()
	m.eventually(func(c *assert.CollectT) {
		found := map[string]map[string][]byte{}
		for namespace := range m.tiers {
			var secrets corev1.SecretList
			require.NoError(c, m.hub.Client.List(m.t.Context(), &secrets, client.InNamespace(namespace)))
			for _, secret := range secrets.Items {
				found[keyOf(&secret)] = secret.Data
			}
		}
		assert.Equal(c, m.wanted(), found)
	})
	m.assertUnchanged(m.foreign)
	for _, source := range m.sources {
		m.assertUnchanged(source)
	}
}
