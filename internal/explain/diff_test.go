package explain

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/internal/model/change"
)

var objectNames = []string{
	"Namespace /home", "Namespace /argocd", "Namespace /a", "Namespace /b",
	"Secret home/x", "Secret home/y", "Secret home/one", "Secret home/two", "SecretSynchronizer home/clusters",
	"ReplicationConfig home/first", "ReplicationConfig home/second", "ReplicationTargetConfig a/pull", "ReplicationSourceConfig home/grant",
}

// drawObject returns some version of one of objectNames, or nil for its absence.
func drawObject(t *rapid.T, name string) (objectID, change.Object) {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, name) }
	labels := func() string { return pick(`labels: {tier: gold}`, `labels: {tier: tin}`, ``) }
	deletion := func() string {
		return pick(`deletion: {}`, `deletion: {policy: Retain}`, `deletion: {gracePeriod: 0s}`, `deletion: {limit: 1}`, `suspend: true`)
	}
	var metadata, rest string
	switch name {
	case "Namespace /home", "Namespace /argocd", "Namespace /a", "Namespace /b":
		return parse(t, name, labels(), "")
	case "Secret home/x", "Secret home/y":
		metadata, rest = labels(), pick(`stringData: {k: one}`, `stringData: {k: two}`, `stringData: {l: one}`, "type: other\nstringData: {k: one}")
	case "Secret home/one", "Secret home/two":
		metadata, rest = labels(), kubeconfigData(rapid.IntRange(1, 3).Draw(t, "port"))
	case "SecretSynchronizer home/clusters":
		rest = fmt.Sprintf(`spec: {source: {%s}, cluster: {%s}, replicateTo: [%s], %s}`,
			pick(``, `secrets: {matchLabels: {tier: gold}}`), pick(`labels: {env: prod}`, `copyLabels: [tier]`, ``), pick(`{namespace: b}`, ``), deletion())
	case "ReplicationConfig home/first", "ReplicationConfig home/second":
		rest = fmt.Sprintf(`spec: {source: {name: %s}, targets: [%s], adopt: %s, %s}`, pick("x", `"y"`, "z"),
			pick(`{namespace: b, name: x}`, `{namespaces: {matchLabels: {tier: gold}, exclude: [home]}}`, `{namespace: a}`, `{name: z}`), pick("true", "false"), deletion())
	case "ReplicationTargetConfig a/pull":
		rest = fmt.Sprintf(`spec: {source: {namespace: home, name: %s}, %s}`, pick("x", `"y"`), deletion())
	case "ReplicationSourceConfig home/grant":
		rest = fmt.Sprintf(`spec: {sources: [{name: %s}], allowedNamespaces: [{name: %s}]}`, pick("x", `"y"`), pick("a", "b"))
	}
	id, obj := parse(t, name, metadata, rest)
	if rapid.IntRange(0, 4).Draw(t, "absent") == 4 {
		return id, nil
	}
	return id, obj
}

func TestDiffNamesWhatTheDecisionsThenDo(t *testing.T) {
	covered := map[change.Action]bool{}
	rapid.Check(t, func(t *rapid.T) {
		operator := newPlainOperator()
		operator.objects.set(parse(t, "Secret b/x", ``, `stringData: {foreign: key}`))
		for _, name := range objectNames {
			operator.objects.set(drawObject(t, name))
		}
		operator.run()

		// Each round starts from what the last one has left, such as retained outputs.
		for range 3 {
			made := edits{}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(objectNames), 1, 3).Draw(t, "edited") {
				id, obj := drawObject(t, name)
				made[id] = edit{operator.objects[id], obj}
			}
			changes, err := operator.present().foretell(made)
			require.NoError(t, err)

			before := maps.Clone(operator.objects)
			for id, e := range made {
				operator.objects.set(id, e.after)
			}
			operator.run()
			foretold := map[Place]change.Action{}
			for _, c := range changes {
				foretold[c.Place], covered[c.Action] = c.Action, true
			}
			require.Equal(t, operator.summary(before), foretold)
		}
	})
	for _, action := range []change.Action{change.Create, change.Update, change.Recreate, change.Adopt, change.Mark, change.Delete} {
		assert.True(t, covered[action], "no case had the action %s", action)
	}
}

// summary returns what the last run has done to each output in the end.
func (o *plainOperator) summary(before objects) map[Place]change.Action {
	done := map[Place]change.Action{}
	for id, actions := range o.actions {
		switch existed, exists := before[id] != nil, o.objects[id] != nil; {
		case equality.Semantic.DeepEqual(before[id], o.objects[id]):
		case !existed:
			done[id.place()] = change.Create
		case !exists:
			done[id.place()] = change.Delete
		default:
			done[id.place()] = slices.MaxFunc(actions, func(a, b change.Action) int { return slices.Index(bySignificance, a) - slices.Index(bySignificance, b) })
		}
	}
	return done
}

func TestDiffNotes(t *testing.T) {
	const synchronizer = "SecretSynchronizer home/clusters"
	for name, tc := range map[string]struct {
		spec   string
		action change.Action
		note   string
	}{
		"a grace period":    {`source: {secrets: {names: [typo]}}`, change.Delete, "waits for a grace period of 5m0s"},
		"a label":           {`cluster: {labels: {evn: prod}}`, change.Update, "no longer gives it the labels env"},
		"within the limit":  {`deletion: {limit: 2}`, change.Update, "counts towards the rule's deletion limit of 2"},
		"more than a limit": {`source: {secrets: {names: [typo]}}, deletion: {limit: 1}`, change.Delete, "held until it is approved"},
	} {
		t.Run(name, func(t *testing.T) {
			operator := newPlainOperator()
			operator.objects.set(parse(t, "Namespace /home", ``, ``))
			operator.objects.set(parse(t, "Namespace /argocd", ``, ``))
			operator.objects.set(parse(t, "Secret home/one", ``, kubeconfigData(1)))
			operator.objects.set(parse(t, "Secret home/two", ``, kubeconfigData(2)))
			operator.objects.set(parse(t, synchronizer, ``, `spec: {cluster: {labels: {env: prod}}}`))
			operator.run()

			id, edited := parse(t, synchronizer, ``, "spec: {"+tc.spec+"}")
			changes, err := operator.present().foretell(edits{id: {operator.objects[id], edited}})
			require.NoError(t, err)
			require.Len(t, changes, 2)
			assert.Equal(t, tc.action, changes[0].Action)
			assert.Contains(t, changes[0].Note, tc.note)
			assert.Equal(t, "prod", changes[0].RemovedLabels["env"])
		})
	}
}
