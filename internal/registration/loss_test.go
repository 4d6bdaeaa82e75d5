package registration_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// editOutput changes the only cluster Secret, as another tool would.
func (h *hub) editOutput(edit func(*corev1.Secret)) {
	secret := h.Existing[0].Secret.DeepCopy()
	edit(secret)
	h.Existing[0] = registration.ParseExisting(secret, installation)
}

// remember makes the cluster Secret, as it is now, the one that was last seen.
func (h *hub) remember() {
	last := h.Existing[0].Secret
	h.LastSeen = func(registration.Claim) *corev1.Secret { return last }
}

// replaceInSource edits the kubeconfig of a source.
func replaceInSource(secret *corev1.Secret, old, replacement string) *corev1.Secret {
	secret.Data["kubeconfig"] = bytes.Replace(secret.Data["kubeconfig"], []byte(old), []byte(replacement), 1)
	return secret
}

// asFirstRelease takes off a cluster Secret what the first release did not write.
func asFirstRelease(secret *corev1.Secret) {
	record := cluster.RecordOf(secret)
	record.Origins, record.DerivedAnnotations = nil, nil
	text, _ := json.Marshal(record)
	secret.Annotations[v1alpha1.AnnotationRegistration] = string(text)
}

// recreated returns a hub whose cluster is at its second incarnation.
func recreated(t *testing.T, spec string) *hub {
	h := registered(t, spec)
	h.sources[0] = source("a", "demo", 2, 0)
	require.Equal(t, 2, h.reconcileOne(t).Registration.Incarnation)
	return h
}

func TestReplacedMarkersArePutBack(t *testing.T) {
	labels := func(s *corev1.Secret) { s.Labels = map[string]string{"a": "b", argocd.LabelSecretType: "cluster"} }
	annotations := func(s *corev1.Secret) { s.Annotations = map[string]string{"a": "b"} }
	for name, tc := range map[string]struct {
		replace     func(*corev1.Secret)
		remembered  bool
		port, count int
	}{
		"labels":                            {labels, false, 2, 2},
		"annotations":                       {annotations, false, 2, 2},
		"annotations, and a new cluster":    {annotations, false, 3, 3},
		"both, while the operator looks on": {func(s *corev1.Secret) { labels(s); annotations(s) }, true, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			h := recreated(t, noGrace)
			if tc.remembered {
				h.remember()
			}
			h.editOutput(tc.replace)
			h.sources = nil
			assert.Empty(t, h.decide(), "it is never deleted on half of its markers")

			h.sources = []*corev1.Secret{replaceInSource(source("a", "demo", tc.port, 0), `: "token"`, `: "rotated"`)}
			require.NoError(t, h.reconcileOne(t).Err)
			output := h.Existing[0]
			assert.True(t, output.Ours)
			assert.Equal(t, tc.count, output.Incarnation())
			assert.Contains(t, string(output.Secret.Data["config"]), "rotated")
			assert.Equal(t, change.None, h.reconcileOne(t).Change.Action)
		})
	}

	t.Run("a tenant does not get it by naming its server", func(t *testing.T) {
		h := registered(t, `source: {tenants: true}`)
		h.editOutput(annotations)
		h.sources[0] = source("b", "demo", 1, 0)
		assert.Equal(t, []string{"b/demo Conflict"}, summary(h.decide()))
	})
}

func TestAMissingOwnerTakesNothingAway(t *testing.T) {
	const spec = `{cluster: {name: "{{ .Owner.Name }}", copyLabels: [env], copyAnnotations: [account], labels: {size: "x-{{ .Owner.Labels.size }}"}},
  argocd: {project: '{{ index .Owner.Labels "env" | default "none" }}'}, ` + noGrace + `}`
	owner := registration.Owner{Kind: "Cluster", Name: "shop", Object: &metav1.ObjectMeta{
		Labels: map[string]string{"env": "prod", "size": "large"}, Annotations: map[string]string{"account": "42"},
	}}
	for name, tc := range map[string]struct {
		next   registration.Owner
		stored func(*corev1.Secret)
	}{
		"no owner":                 {registration.Owner{}, func(*corev1.Secret) {}},
		"only the controller left": {registration.Owner{Kind: "ControlPlane", Name: "cp", Object: &metav1.ObjectMeta{}, Fallback: true}, func(*corev1.Secret) {}},
		"from the first release":   {registration.Owner{}, asFirstRelease},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, spec, source("a", "demo", 1, 0))
			h.owner = owner
			h.reconcileOne(t)
			h.editOutput(tc.stored)
			require.Equal(t, change.None, h.reconcileOne(t).Change.Action)
			before := h.Existing[0].Secret

			h.owner = tc.next
			assert.Equal(t, change.None, h.reconcileOne(t).Change.Action)
			replaceInSource(h.sources[0], `: "token"`, `: "rotated"`)
			for range 2 {
				assert.Equal(t, v1alpha1.ReasonOwnerMissing, refusal.ReasonOf(h.reconcileOne(t).Err))
			}
			after := h.Existing[0].Secret
			assert.Equal(t, before.Labels, after.Labels)
			assert.Equal(t, "42", after.Annotations["account"])
			assert.Equal(t, "prod", string(after.Data["project"]))
			assert.Contains(t, string(after.Data["config"]), "rotated")

			h.owner = owner
			require.NoError(t, h.reconcileOne(t).Err)
		})
	}
}

func TestAnUnreadableNamespaceTakesNoLabelAway(t *testing.T) {
	h := newHub(t, `{cluster: {copyLabels: [env]}, `+noGrace+`}`, source("a", "demo", 1, 0))
	h.namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"env": "prod"}}}
	h.reconcileOne(t)

	h.namespace = nil
	d := h.reconcileOne(t)
	assert.Equal(t, change.None, d.Change.Action)
	assert.Contains(t, d.Registration.Warning, "--watch-namespaces")
}

func TestADeletedClusterSecretKeepsItsIncarnation(t *testing.T) {
	h := recreated(t, ``)
	h.remember()
	h.Existing = nil
	assert.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
	assert.Equal(t, 2, h.Existing[0].Incarnation())
}

func TestARenameDoesNotCopyASecretThatLacksItsPayload(t *testing.T) {
	h := registered(t, ``)
	h.synchronizer = compile(t, `cluster: {name: "new-{{ .Name }}"}`)
	h.editOutput(func(s *corev1.Secret) { s.Annotations[v1alpha1.AnnotationRenameTo] = "new-demo" })
	h.reconcileOne(t)
	require.False(t, argocd.IsCluster(h.Existing[0].Secret), "the old Secret is hidden first")

	h.editOutput(func(s *corev1.Secret) { change.SetOversized(s) })
	d := h.reconcileOne(t)
	require.ErrorIs(t, d.Err, change.ErrTrimmed)
	assert.Equal(t, change.None, d.Change.Action)
}

func TestRename(t *testing.T) {
	allow := func(name string) func(*corev1.Secret) {
		return func(s *corev1.Secret) {
			s.Annotations[v1alpha1.AnnotationRenameTo], s.Annotations["theirs"] = name, "kept"
		}
	}
	h := recreated(t, ``)
	h.synchronizer = compile(t, `cluster: {name: "new-{{ .Name }}"}`)
	h.editOutput(allow("other"))
	assert.Equal(t, []string{"a/demo RenameRefused"}, summary(h.reconcile()))

	h.editOutput(allow("new-demo"))
	taken := registration.ParseExisting(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "cluster-new-demo"}}, installation)
	h.Existing = append(h.Existing, taken)
	d := h.reconcileOne(t)
	assert.Equal(t, change.None, d.Change.Action)
	assert.Equal(t, v1alpha1.ReasonConflict, refusal.ReasonOf(d.Err))

	h.Existing = h.Existing[:1]
	h.reconcileOne(t)
	assert.False(t, argocd.IsCluster(h.Existing[0].Secret), "the old Secret is hidden first")
	assert.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
	assert.Equal(t, []string{"a/demo prune", "a/demo register"}, summary(h.reconcile()))
	require.Len(t, h.Existing, 1)
	renamed := h.Existing[0]
	assert.Equal(t, "cluster-new-demo", renamed.Secret.Name)
	assert.Equal(t, "new-demo", string(renamed.Secret.Data["name"]))
	assert.Equal(t, "kept", renamed.Secret.Annotations["theirs"])
	assert.NotContains(t, renamed.Secret.Annotations, v1alpha1.AnnotationRenameTo)
	assert.Equal(t, 2, renamed.Incarnation())
	assert.True(t, argocd.IsCluster(renamed.Secret))
}

func TestServersThatDifferInTheirQuery(t *testing.T) {
	withQuery := func(team string) *corev1.Secret {
		return replaceInSource(source("a", team, 1, 0), `:1"`, `:1?team=`+team+`"`)
	}
	servers := func(h *hub) (all []string) {
		for _, output := range h.Existing {
			assert.Equal(t, 1, output.Incarnation())
			all = append(all, string(output.Secret.Data["server"]))
		}
		return all
	}
	h := newHub(t, `adopt: true`, withQuery("red"), withQuery("blue"))
	h.reconcile()
	assert.ElementsMatch(t, []string{"https://127.0.0.1:1?team=red", "https://127.0.0.1:1?team=blue"}, servers(h))

	h = newHub(t, ``, source("a", "red", 1, 0))
	h.reconcile()
	h.editOutput(asFirstRelease)
	h.sources[0] = withQuery("red")
	assert.Equal(t, change.None, h.reconcileOne(t).Change.Action, "the first release dropped the query")
	h.sources = append(h.sources, withQuery("blue"))
	h.reconcile()
	assert.ElementsMatch(t, []string{"https://127.0.0.1:1", "https://127.0.0.1:1?team=blue"}, servers(h))
}

func TestARestoredClusterSecretWaitsForTheRestOfItsBackup(t *testing.T) {
	for name, lose := range map[string]func(*hub){"source": func(h *hub) { h.sources = nil }, "synchronizer": func(h *hub) { h.synchronizer = nil }} {
		t.Run(name, func(t *testing.T) {
			h := registered(t, noGrace)
			h.Now = epoch.Add(24 * time.Hour)
			h.editOutput(func(s *corev1.Secret) { s.CreationTimestamp = metav1.NewTime(h.Now) })
			lose(h)
			deadline := h.reconcileOne(t).RecheckAt
			assert.Equal(t, h.Now.Add(time.Hour), deadline)

			seen := *h
			seen.Observed = func(*registration.Existing) registration.Observation {
				return registration.Observation{SourceSeen: true}
			}
			assert.Equal(t, change.Delete, seen.decide()[0].Change.Action)
			h.Now = deadline
			assert.Equal(t, change.Delete, h.reconcileOne(t).Change.Action)
		})
	}
}

func TestAnotherArgoCDNamespaceFlagDeletesNothing(t *testing.T) {
	h := registered(t, noGrace)
	h.synchronizer.Namespace = "argcod"
	h.reconcile()
	for _, d := range h.reconcile() {
		assert.Equal(t, change.None, d.Change.Action)
		if d.Registration != nil {
			assert.Contains(t, d.Registration.Warning, "--argocd-namespace")
		}
	}
	assert.Len(t, h.Existing, 2)
}

func TestOnlyNamesThatArgoCDGeneratesAreDistrusted(t *testing.T) {
	for _, tc := range []struct {
		name, server string
		trusted      bool
	}{
		{"prod", "https://prod", true},
		{"prod-1", "https://127.0.0.1", true},
		{"prod-1", "https://PROD:6443/x", false},
		{"2001-db8--1-42", "https://[2001:db8:0::1]", false},
	} {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "cluster-" + tc.name, Labels: map[string]string{argocd.LabelSecretType: "cluster"}},
			Data:       map[string][]byte{"name": []byte(tc.name), "server": []byte(tc.server)},
		}
		assert.Equal(t, tc.trusted, registration.ParseExisting(secret, installation).HasTrustedName(), tc)
	}
}
