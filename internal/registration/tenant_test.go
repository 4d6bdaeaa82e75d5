package registration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const anyTenant = `source: {tenants: true}`

// setNamespaces makes these the hub's only namespaces. Each has the label name, whose value is its name.
func (h *hub) setNamespaces(names ...string) {
	namespaces := map[string]*corev1.Namespace{}
	for _, name := range names {
		namespaces[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
	}
	h.Namespace = func(name string) (*corev1.Namespace, error) { return namespaces[name], nil }
	h.namespace = namespaces[h.sources[0].Namespace]
}

func TestATenantsNewNameBelongsToTheLongestSelectedNamespace(t *testing.T) {
	// Namespace team asks for the name team-a-b-prod.
	for name, tc := range map[string]struct {
		spec      string
		others    []string
		belongsTo string
	}{
		"no other namespace":            {anyTenant, nil, ""},
		"a longer namespace":            {anyTenant, []string{"team-a"}, "team-a"},
		"the longest of two":            {anyTenant, []string{"team-a", "team-a-b"}, "team-a-b"},
		"a match that ends in a word":   {anyTenant, []string{"team-a-b-pro"}, ""},
		"a namespace of the whole name": {anyTenant, []string{"team-a-b-prod"}, ""},
		"listed, and not created yet":   {`source: {tenants: true, namespaces: {names: [team, team-a]}}`, nil, "team-a"},
		"excluded":                      {`source: {tenants: true, namespaces: {exclude: [team-a]}}`, []string{"team-a"}, ""},
		"not selected by label":         {`source: {tenants: true, namespaces: {matchLabels: {name: team}}}`, []string{"team-a"}, ""},
		"selected by label":             {`source: {tenants: true, namespaces: {matchExpressions: [{key: name, operator: Exists}]}}`, []string{"team-a"}, "team-a"},
		"from a template":               {`{source: {tenants: true}, cluster: {name: team-a-b-prod}}`, []string{"team-a"}, "team-a"},
		"without tenants":               {`cluster: {name: team-a-b-prod}`, []string{"team-a"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, tc.spec, source("team", "a-b-prod", 1, 0))
			h.setNamespaces(append([]string{"team"}, tc.others...)...)
			d := h.reconcileOne(t)
			if tc.belongsTo == "" {
				require.NoError(t, d.Err)
				assert.Equal(t, "team-a-b-prod", h.Existing[0].Name)
				return
			}
			require.ErrorContains(t, d.Err, "belongs to namespace "+tc.belongsTo+",")
			assert.Equal(t, v1alpha1.ReasonNameConflict, refusal.ReasonOf(d.Err))
			assert.True(t, d.RecheckAt.After(h.Now))
			assert.Empty(t, h.Existing)
		})
	}
}

func TestTheLongerNamespaceGetsItsNameFromAnOlderSource(t *testing.T) {
	h := newHub(t, anyTenant, source("team", "a-prod", 1, 1), source("team-a", "prod", 2, 0))
	h.setNamespaces("team", "team-a")
	h.reconcile()
	require.Len(t, h.Existing, 1)
	assert.Equal(t, "team-a-prod", h.Existing[0].Name)
	assert.Equal(t, "team-a", h.Existing[0].Mark.Source.Namespace)
}

func TestARegisteredTenantKeepsItsName(t *testing.T) {
	h := newHub(t, anyTenant, source("team", "a-prod", 1, 0))
	h.setNamespaces("team")
	require.NoError(t, h.reconcileOne(t).Err)

	h.setNamespaces("team", "team-a")
	kept := h.reconcileOne(t)
	require.NoError(t, kept.Err)
	assert.Equal(t, change.None, kept.Change.Action)

	h.remember()
	h.Existing = nil
	assert.Equal(t, change.Create, h.reconcileOne(t).Change.Action, "a deleted cluster Secret is put back")
}

func TestATenantsRenameIsCheckedUntilItBegins(t *testing.T) {
	h := newHub(t, anyTenant, source("team", "prod", 1, 0))
	h.setNamespaces("team", "team-a")
	require.NoError(t, h.reconcileOne(t).Err)
	h.synchronizer = compile(t, `{source: {tenants: true}, cluster: {name: team-a-prod}}`)
	h.editOutput(func(s *corev1.Secret) { s.Annotations[v1alpha1.AnnotationRenameTo] = "team-a-prod" })

	refused := h.reconcileOne(t)
	require.ErrorContains(t, refused.Err, "belongs to namespace team-a,")
	assert.True(t, refused.RecheckAt.After(h.Now))
	assert.True(t, argocd.IsCluster(h.Existing[0].Secret))

	h.setNamespaces("team")
	h.reconcileOne(t)
	require.False(t, argocd.IsCluster(h.Existing[0].Secret), "the rename has begun")

	h.setNamespaces("team", "team-a")
	assert.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
}

func TestATenantsNewNameWaitsWhileTheNamespacesAreNotKnown(t *testing.T) {
	h := newHub(t, anyTenant, source("team", "a-prod", 1, 0))
	h.Namespace = func(string) (*corev1.Namespace, error) {
		return nil, refusal.New(v1alpha1.ReasonPending, "not read yet")
	}
	d := h.reconcileOne(t)
	assert.Equal(t, v1alpha1.ReasonPending, refusal.ReasonOf(d.Err))
	assert.True(t, d.RecheckAt.After(h.Now))
	assert.Empty(t, h.Existing)
}
