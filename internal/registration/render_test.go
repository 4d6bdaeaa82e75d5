package registration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

func TestOneRecreationCountsOnce(t *testing.T) {
	s := compile(t, ``)
	var output *registration.Existing
	step := func(port int, probedServer string, uid types.UID) int {
		output, _ = write(t, registration.Decision{Candidate: read(t, s, source("a", "demo", port, 0)), Existing: output},
			registration.Facts{Probed: cluster.IdentityOf(probedServer, nil, uid)})
		return output.Incarnation()
	}
	assert.Equal(t, 1, step(1, "", ""))
	assert.Equal(t, 1, step(1, "https://127.0.0.1:1", "first"), "the first probe only learns the UID")
	assert.Equal(t, 2, step(2, "https://127.0.0.1:1", "first"), "a new server")
	assert.Equal(t, 2, step(2, "https://127.0.0.1:1", "first"), "a late probe of the old server")
	assert.Equal(t, 2, step(2, "https://127.0.0.1:2", "second"), "the new server's UID")
	assert.Equal(t, 2, step(2, "", ""), "a restart")
	assert.Equal(t, 3, step(2, "https://127.0.0.1:2", "third"), "a new UID at the same address")
}

func TestALabelThatVanishesStaysForTheGracePeriod(t *testing.T) {
	for name, spec := range map[string]string{
		"copied":    `cluster: {copyLabels: [team]}`,
		"templated": `cluster: {labels: {team: "{{ .Labels.team }}"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s, labelled := compile(t, spec), source("a", "demo", 1, 0)
			labelled.Labels = map[string]string{"team": "blue"}
			output, _ := write(t, registration.Decision{Candidate: read(t, s, labelled)}, registration.Facts{})

			bare := read(t, s, source("a", "demo", 1, 0))
			for _, after := range []time.Duration{0, time.Minute} {
				var rendering registration.Rendering
				output, rendering = write(t, registration.Decision{Candidate: bare, Existing: output}, registration.Facts{Now: epoch.Add(after)})
				assert.Equal(t, "blue", output.Secret.Labels["team"])
				assert.Equal(t, epoch.Add(5*time.Minute), rendering.Expires)
			}
			output, _ = write(t, registration.Decision{Candidate: bare, Existing: output}, registration.Facts{Now: epoch.Add(5 * time.Minute)})
			assert.NotContains(t, output.Secret.Labels, "team")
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
	c := read(t, compile(t, ``), source("a", "demo", 443, 0))
	handMade := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "theirs", Labels: map[string]string{argocd.LabelSecretType: "cluster"}},
		Data:       map[string][]byte{"name": []byte("theirs"), "server": []byte("https://127.0.0.1")},
	}
	output, _ := write(t, registration.Decision{Candidate: c, Existing: registration.ParseExisting(handMade, installation)}, registration.Facts{})
	output, rendering := write(t, registration.Decision{Candidate: c, Existing: output}, registration.Facts{})
	assert.Equal(t, "https://127.0.0.1", string(output.Secret.Data["server"]))
	assert.Equal(t, 1, output.Incarnation())
	assert.NoError(t, rendering.Objection)
}

func TestAnotherSynchronizersLabelsOutlastATakeover(t *testing.T) {
	output, _ := write(t, registration.Decision{Candidate: read(t, compile(t, `cluster: {labels: {env: prod}}`), source("a", "demo", 1, 0))}, registration.Facts{})
	output.Mark.Owner.Name, output.Mark.Labels = "deleted", []string{"env"}
	output, rendering := write(t, registration.Decision{Candidate: read(t, compile(t, ``), source("a", "demo", 1, 0)), Existing: output}, registration.Facts{Now: epoch})
	assert.Equal(t, "prod", output.Secret.Labels["env"])
	assert.Equal(t, epoch.Add(5*time.Minute), rendering.Expires)
}
