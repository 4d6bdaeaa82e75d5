package registration_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

func TestOneRecreationCountsOnce(t *testing.T) {
	h := newHub(t, ``)
	step := func(port int, probedServer string, uid types.UID) int {
		h.sources = []*corev1.Secret{source("a", "demo", port, 0)}
		h.Observed = func(*registration.Existing) registration.Observation {
			return registration.Observation{Identity: cluster.IdentityOf(probedServer, nil, uid)}
		}
		h.reconcileOne(t)
		return h.Existing[0].Incarnation()
	}
	assert.Equal(t, 1, step(1, "", ""))
	assert.Equal(t, 1, step(1, "https://127.0.0.1:1", "first"), "the first probe only learns the UID")
	assert.Equal(t, 2, step(2, "https://127.0.0.1:1", "first"), "a new server")
	assert.Equal(t, 2, step(2, "https://127.0.0.1:1", "first"), "a late probe of the old server")
	assert.Equal(t, 2, step(2, "https://127.0.0.1:2", "second"), "the new server's UID")
	assert.Equal(t, 2, step(2, "", ""), "a restart")
	assert.Equal(t, 3, step(2, "https://127.0.0.1:2", "third"), "a new UID at the same address")
}

func TestARemovedLabelOrAnnotationStaysForTheGracePeriod(t *testing.T) {
	labels := func(s *corev1.Secret) *map[string]string { return &s.Labels }
	annotations := func(s *corev1.Secret) *map[string]string { return &s.Annotations }
	for name, tc := range map[string]struct {
		spec  string
		field func(*corev1.Secret) *map[string]string
		// observed says that the operator remembers where the values came from.
		observed, firstRelease bool
	}{
		"a copied label":                       {spec: `cluster: {copyLabels: [team]}`, field: labels},
		"a templated label":                    {spec: `cluster: {labels: {team: "{{ .Labels.team }}"}}`, field: labels},
		"an annotation":                        {spec: `cluster: {copyAnnotations: ["*"]}`, field: annotations, observed: true},
		"an annotation from the first release": {spec: `cluster: {copyAnnotations: ["*"]}`, field: annotations, observed: true, firstRelease: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, tc.spec, source("a", "demo", 1, 0))
			*tc.field(h.sources[0]) = map[string]string{"team": "blue"}
			origins := h.reconcileOne(t).Registration.Record.Origins
			if tc.observed {
				h.Observed = func(*registration.Existing) registration.Observation {
					return registration.Observation{Origins: origins}
				}
			}
			if tc.firstRelease {
				h.editOutput(asFirstRelease)
			}

			*tc.field(h.sources[0]) = nil
			for _, after := range []time.Duration{0, time.Minute} {
				h.Now = epoch.Add(after)
				assert.Equal(t, epoch.Add(5*time.Minute), h.reconcileOne(t).RecheckAt)
				assert.Equal(t, "blue", (*tc.field(h.Existing[0].Secret))["team"])
			}
			h.Now = epoch.Add(5 * time.Minute)
			h.reconcileOne(t)
			assert.NotContains(t, *tc.field(h.Existing[0].Secret), "team")
		})
	}
}

func TestNames(t *testing.T) {
	for spec, want := range map[string]string{
		``:                                  "demo",
		`cluster: {name: "EU_{{ .Name }}"}`: "eu-demo",
		`source: {tenants: true}`:           "team-demo",
		`{source: {tenants: true}, cluster: {name: "{{ .Namespace }}-{{ .Name }}"}}`: "team-demo",
		`{source: {tenants: true}, cluster: {name: prod}}`:                           "team-prod",
		`cluster: {name: '{{ .SecretName | trimSuffix "config" }}'}`:                 "demo-kube",
	} {
		assert.Equal(t, want, read(t, compile(t, spec), source("team", "demo-kubeconfig", 1, 0)).Cluster.Name, spec)
	}
}

func TestATemplateThatFailsRefusesOnlyItsSource(t *testing.T) {
	for spec, cause := range map[string]string{
		`cluster: {name: "{{ .Labels.missing }}"}`:                             "spec.cluster.name",
		`cluster: {name: "{{ range 5000 }}x{{ end }}"}`:                        "4 KiB",
		`argocd: {project: '{{ index .Labels "missing" }}'}`:                   "gives nothing",
		`cluster: {labels: {a: "{{ .Server }}"}}`:                              "spec.cluster.labels[a]",
		`cluster: {labels: {a: "{{ .Name }}` + strings.Repeat("x", 63) + `"}}`: "63",
	} {
		err := read(t, compile(t, spec), source("a", "demo", 1, 0)).Err
		require.ErrorContains(t, err, cause)
		assert.Equal(t, v1alpha1.ReasonInvalidTemplate, refusal.ReasonOf(err))
	}
}

func TestTheServerKeepsItsFirstSpelling(t *testing.T) {
	h := newHub(t, `adopt: true`, source("a", "demo", 443, 0))
	handMade := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "theirs", Labels: map[string]string{argocd.LabelSecretType: "cluster"}},
		Data:       map[string][]byte{"name": []byte("theirs"), "server": []byte("https://127.0.0.1")},
	}
	h.Existing = append(h.Existing, registration.ParseExisting(handMade, installation))
	assert.Equal(t, change.Adopt, h.reconcileOne(t).Change.Action)
	require.NoError(t, h.reconcileOne(t).Err)
	assert.Equal(t, "https://127.0.0.1", string(h.Existing[0].Secret.Data["server"]))
	assert.Equal(t, 1, h.Existing[0].Incarnation())
}

func TestAnotherSynchronizersLabelsGetTheGracePeriodAfterATakeover(t *testing.T) {
	h := registered(t, `cluster: {labels: {env: prod}}`)
	h.synchronizer = compile(t, ``)
	h.synchronizer.Owner.Name = "successor"
	assert.Equal(t, epoch.Add(5*time.Minute), h.reconcileOne(t).RecheckAt)
	assert.Equal(t, "prod", h.Existing[0].Secret.Labels["env"])
}
