package edge_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/refusal"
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
		"with no conversion an object keeps its name":   {down, `kind: ConfigMap, namespace: a, name: x`, "x", "ConfigMap a/x", "ConfigMap a/x"},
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

	t.Run("upSyncNamespace receives all upsynced objects, under distinct names", func(t *testing.T) {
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

func TestShouldSync(t *testing.T) {
	const (
		owned      = `name: x, ownerReferences: [{kind: Owner, name: o, controller: true}]`
		markers    = `annotations: {kubeferry.dev/owner: EdgeSyncConfig//shop, ` + v1alpha1.AnnotationSyncedKind + `: ConfigMap}`
		downSynced = `name: x, namespace: a, labels: {kubeferry.dev/installation: edge-shop, kubeferry.dev/output: downsynced}, ` + markers
		upSynced   = `name: x, namespace: a, labels: {kubeferry.dev/installation: edge-shop, kubeferry.dev/output: upsynced}, ` + markers
		fromOther  = `name: x, namespace: a, labels: {kubeferry.dev/edge: other, kubeferry.dev/installation: edge-other, kubeferry.dev/output: upsynced}, annotations: {kubeferry.dev/owner: EdgeSyncConfig//other}`
	)
	for name, c := range map[string]struct {
		direction       v1alpha1.SyncDirection
		kind, metadata  string
		wildcard, named bool
	}{
		"an ordinary object is synced":                  {down, "ConfigMap", `name: x`, true, true},
		"the cluster's CA is synced only by name":       {up, "ConfigMap", `name: kube-root-ca.crt`, false, true},
		"the default account is synced only by name":    {down, "ServiceAccount", `name: default`, false, true},
		"a system namespace is synced only by name":     {down, "Namespace", `name: kube-system`, false, true},
		"a controller's object goes down only by name":  {down, "Pod", owned, false, true},
		"a controller's object goes up":                 {up, "Pod", owned, true, true},
		"what came down never goes up":                  {up, "ConfigMap", downSynced, false, false},
		"a child that inherits the markers goes up":     {up, "Secret", downSynced, true, true},
		"what went up never comes down":                 {down, "ConfigMap", upSynced, false, false},
		"another edge's object comes down only by name": {down, "ConfigMap", fromOther, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			obj := object(t, "metadata: {"+c.metadata+"}")
			for entryName, want := range map[string]bool{edge.Wildcard: c.wildcard, obj.GetName(): c.named} {
				p := plan(t, c.direction, both("kind: "+c.kind+", name: '"+entryName+"'"))
				assert.Equal(t, want, p.ShouldSync(p.Entries[0], obj), entryName)
			}
		})
	}
}

func TestEntry(t *testing.T) {
	entry := func(fields string) edge.Entry { return plan(t, down, both(fields)).Entries[0] }

	t.Run("it covers its own namespace and name", func(t *testing.T) {
		assert.True(t, entry(`namespace: a, matchLabels: {k: v}`).Covers(key("a", "x")))
		assert.True(t, entry(`namespace: "*", name: x`).Covers(key("b", "x")))
		assert.False(t, entry(`namespace: a, name: "*"`).Covers(key("b", "x")))
		assert.False(t, entry(`namespace: a, name: z`).Covers(key("a", "x")))
	})
	t.Run("its scope is a namespace, all of them, or for a bare name the default one", func(t *testing.T) {
		for fields, want := range map[string]string{`namespace: a, name: "*"`: "a", `namespace: "*", name: x`: "", `name: x`: "default"} {
			scope, err := entry(fields).Scope(true)
			require.NoError(t, err)
			assert.Equal(t, want, scope, fields)
			scope, err = entry(fields).Scope(false)
			require.NoError(t, err)
			assert.Empty(t, scope, fields)
		}
	})
	t.Run("a bad label, and a wildcard with no namespace, are refused", func(t *testing.T) {
		for _, fields := range []string{`namespace: a, matchLabels: {"not a key": v}`, `name: "*"`} {
			_, err := entry(fields).Scope(true)
			assert.True(t, refusal.Is(err, v1alpha1.ReasonInvalidSpec), fields)
		}
	})
}

func TestCheckVersion(t *testing.T) {
	const entry = `group: a.io, kind: Report, name: x`
	for name, c := range map[string]struct {
		conversions, read string
		refused           bool
	}{
		"the same version on both sides":    {``, "v2", false},
		"sides that prefer different ones":  {``, "v1", true},
		"a conversion to the version":       {`{upstream: {group: a.io, kind: Report}, downstream: {group: a.io, version: v2, kind: Report}}`, "v1", false},
		"a conversion to a kind of its own": {`{upstream: {group: a.io, kind: Report}, downstream: {group: b.io, kind: Report}}`, "v1", false},
	} {
		p := plan(t, down, both(entry)+"conversions: ["+c.conversions+"]")
		written := p.Destination(p.Entries[0], key("", "x")).WithVersion("v2")
		assert.Equal(t, c.refused, p.CheckVersion(p.Entries[0], key("", "x"), c.read, written) != nil, name)
	}
}

func TestInstallationOfALongNameFitsALabel(t *testing.T) {
	long := strings.Repeat("e", validation.LabelValueMaxLength-1)
	assert.Empty(t, validation.IsValidLabelValue(edge.Installation(long+"1")))
	assert.NotEqual(t, edge.Installation(long+"1"), edge.Installation(long+"2"))
}
