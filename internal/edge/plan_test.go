package edge_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/refusal"
)

func both(entry string) string {
	return "downSyncedResources: [{" + entry + "}], upSyncedResources: [{" + entry + "}], "
}

func TestDestination(t *testing.T) {
	const conversions = `conversions: [
		{upstream: {group: hub.io, kind: Report}, downstream: {group: edge.io, kind: Finding}},
		{upstream: {group: hub.io, kind: Report, name: special}, downstream: {group: edge.io, kind: Alarm, name: loud}},
		{upstream: {kind: Secret, namespace: a, name: there}, downstream: {kind: Secret, namespace: a, name: here}}]`
	for name, c := range map[string]struct {
		direction            v1alpha1.SyncDirection
		entry, source, reads string
		writes               string
	}{
		"with no conversion an object keeps its place":  {down, `kind: ConfigMap, namespace: a, name: x`, "x", "ConfigMap a/x", "ConfigMap a/x"},
		"a conversion with no name converts a kind":     {down, `group: hub.io, kind: Report, namespace: a, name: "*"`, "x", "Report.hub.io a/*", "Finding.edge.io a/x"},
		"a named conversion comes first":                {down, `group: hub.io, kind: Report, namespace: a, name: "*"`, "special", "Report.hub.io a/*", "Alarm.edge.io a/loud"},
		"going down, an entry may give the edge's kind": {down, `group: edge.io, kind: Finding, namespace: a, name: x`, "x", "Report.hub.io a/x", "Finding.edge.io a/x"},
		"going down, an entry may give the edge's name": {down, `kind: Secret, namespace: a, name: here`, "there", "Secret a/there", "Secret a/here"},
		"going up, a conversion is reversed":            {up, `kind: Secret, namespace: a, name: here`, "here", "Secret a/here", "Secret a/there"},
		"going up, an entry may give upstream's kind":   {up, `group: hub.io, kind: Report, namespace: a, name: "*"`, "x", "Finding.edge.io a/*", "Report.hub.io a/x"},
	} {
		t.Run(name, func(t *testing.T) {
			p := plan(t, c.direction, both(c.entry)+conversions)
			entry := p.Entries[0]
			to := p.Destination(entry, key("a", c.source))
			assert.Equal(t, c.reads, entry.Ref().String())
			assert.Equal(t, c.writes, to.String())
			assert.Contains(t, p.DestinationKinds(entry), to.WithVersion(""))
		})
	}

	t.Run("a conversion with a namespace leaves other namespaces alone", func(t *testing.T) {
		p := plan(t, down, both(`kind: Secret, namespace: "*", name: there`)+conversions)
		assert.Equal(t, "Secret b/there", p.Destination(p.Entries[0], key("b", "there")).String())
	})

	t.Run("upSyncNamespace gathers what goes up, under names that stay apart", func(t *testing.T) {
		spec := both(`kind: ConfigMap, namespace: "*", name: "*"`) + "upSyncNamespace: inbox"
		p := plan(t, up, spec)
		assert.Equal(t, key("inbox", "a.x"), p.Destination(p.Entries[0], key("a", "x")).NamespacedName)
		assert.Equal(t, key("inbox", "x"), p.Destination(p.Entries[0], key("", "x")).NamespacedName)
		assert.Equal(t, key("a", "x"), plan(t, down, spec).Destination(p.Entries[0], key("a", "x")).NamespacedName)

		long := strings.Repeat("x.", 126)
		first, second := p.Destination(p.Entries[0], key("a", long+"1")).Name, p.Destination(p.Entries[0], key("a", long+"2")).Name
		assert.NotEqual(t, first, second)
		assert.Empty(t, validation.IsDNS1123Subdomain(first))
	})
}

func TestTakes(t *testing.T) {
	const (
		owned      = `name: x, ownerReferences: [{kind: Owner, name: o, controller: true}]`
		downSynced = `name: x, namespace: a, labels: {kubeferry.dev/installation: edge-shop, kubeferry.dev/output: downsynced}, annotations: {kubeferry.dev/owner: EdgeSyncConfig//shop}`
		upSynced   = `name: x, namespace: a, labels: {kubeferry.dev/installation: edge-shop, kubeferry.dev/output: upsynced}, annotations: {kubeferry.dev/owner: EdgeSyncConfig//shop}`
		fromOther  = `name: x, namespace: a, labels: {kubeferry.dev/installation: edge-other, kubeferry.dev/output: upsynced}, annotations: {kubeferry.dev/owner: EdgeSyncConfig//other}`
	)
	for name, c := range map[string]struct {
		direction       v1alpha1.SyncDirection
		kind, metadata  string
		wildcard, named bool
	}{
		"an ordinary object travels":                    {down, "ConfigMap", `name: x`, true, true},
		"the cluster's CA travels only by name":         {up, "ConfigMap", `name: kube-root-ca.crt`, false, true},
		"the default account travels only by name":      {down, "ServiceAccount", `name: default`, false, true},
		"a system namespace travels only by name":       {down, "Namespace", `name: kube-system`, false, true},
		"a controller's object goes down only by name":  {down, "Pod", owned, false, true},
		"a controller's object goes up":                 {up, "Pod", owned, true, true},
		"what came down never goes up":                  {up, "ConfigMap", downSynced, false, false},
		"what went up never comes down":                 {down, "ConfigMap", upSynced, false, false},
		"another edge's object comes down only by name": {down, "ConfigMap", fromOther, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			obj := object(t, "metadata: {"+c.metadata+"}")
			for entryName, want := range map[string]bool{edge.Wildcard: c.wildcard, obj.GetName(): c.named} {
				p := plan(t, c.direction, both("kind: "+c.kind+", name: '"+entryName+"'"))
				assert.Equal(t, want, p.Takes(p.Entries[0], obj), entryName)
			}
		})
	}
}

func TestEntry(t *testing.T) {
	entry := func(fields string) edge.Entry { return plan(t, down, both(fields)).Entries[0] }

	t.Run("kinds that hold data are retained unless prune says otherwise", func(t *testing.T) {
		for kind, retained := range map[schema.GroupKind]bool{
			edge.Namespace: true, edge.CRD: true, {Kind: "PersistentVolume"}: true, {Kind: "PersistentVolumeClaim"}: true, {Kind: "Secret"}: false, edge.Job: false,
		} {
			assert.Equal(t, retained, entry(`name: x`).Retains(kind), kind)
			assert.False(t, entry(`name: x, prune: true`).Retains(kind), kind)
			assert.True(t, entry(`name: x, prune: false`).Retains(kind), kind)
		}
	})
	t.Run("it covers its own namespace and name", func(t *testing.T) {
		assert.True(t, entry(`namespace: a, matchLabels: {k: v}`).Covers(key("a", "x")))
		assert.True(t, entry(`namespace: "*", name: x`).Covers(key("b", "x")))
		assert.False(t, entry(`namespace: a, name: "*"`).Covers(key("b", "x")))
		assert.False(t, entry(`namespace: a, name: z`).Covers(key("a", "x")))
	})
	t.Run("a bad label and a missing namespace are refused", func(t *testing.T) {
		assert.True(t, refusal.Is(entry(`matchLabels: {"not a key": v}`).Fault, v1alpha1.ReasonInvalidSpec))
		assert.True(t, refusal.Is(entry(`kind: Secret, name: x`).CheckScope(true), v1alpha1.ReasonInvalidSpec))
		assert.NoError(t, entry(`kind: Node, name: x`).CheckScope(false))
	})
}

func TestInstallationOfALongNameFitsALabel(t *testing.T) {
	long := strings.Repeat("e", validation.LabelValueMaxLength-1)
	assert.Empty(t, validation.IsValidLabelValue(edge.Installation(long+"1")))
	assert.NotEqual(t, edge.Installation(long+"1"), edge.Installation(long+"2"))
}
