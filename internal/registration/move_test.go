package registration_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/registration"
)

const skipInSpec = `cluster: {annotations: {argocd.argoproj.io/skip-reconcile: "true"}}`

// writes reconciles until nothing is due. It returns the port of each version of the cluster Secret that is written,
// followed by the value of Argo CD's skip-reconcile annotation if it has one.
func (h *hub) writes(t *testing.T) (versions []string) {
	for d := h.step()[0]; d.Change.Action != change.None; d = h.step()[0] {
		require.Less(t, len(versions), 5, "the writes do not end: %q", versions)
		if d.Change.Action == change.Delete {
			return append(versions, "deleted")
		}
		secret := h.Existing[0].Secret
		port := strings.TrimPrefix(string(secret.Data["server"]), "https://127.0.0.1:")
		versions = append(versions, strings.TrimSpace(fmt.Sprint(port, " ", secret.Annotations[argocd.AnnotationSkipReconcile])))
	}
	assert.Equal(t, cluster.NotPaused, h.Existing[0].Record.PausedFor)
	return versions
}

func (h *hub) moveTo(port int) { h.sources = []*corev1.Secret{source("a", "demo", port, 0)} }

func (h *hub) denyWrites() {
	h.Observed = func(*registration.Existing) registration.Observation {
		return registration.Observation{WriteDenied: true}
	}
}

func TestAChangeOfServer(t *testing.T) {
	annotate := func(value string) func(*hub) {
		return func(h *hub) { h.Existing[0].Secret.Annotations[argocd.AnnotationSkipReconcile] = value }
	}
	for name, tc := range map[string]struct {
		spec string
		edit func(*hub)
		want []string
	}{
		"pauses the cluster at its old server first": {``, func(*hub) {}, []string{"1 true", "2"}},
		"does so with onRecreate: None too":          {`argocd: {onRecreate: None}`, func(*hub) {}, []string{"1 true", "2"}},
		"keeps a person's pause":                     {``, annotate("true"), []string{"2 true"}},
		"keeps a person's choice not to pause":       {``, annotate("false"), []string{"2 false"}},
		"keeps the synchronizer's pause":             {skipInSpec, func(*hub) {}, []string{"2 true"}},
		"keeps a pause that the spec gains with it":  {``, func(h *hub) { h.synchronizer = compile(t, skipInSpec) }, []string{"1 true", "2 true"}},
		"goes ahead if the pause is denied":          {``, (*hub).denyWrites, []string{"2"}},
		"needs no pause if Argo CD ignores the Secret": {``, func(h *hub) {
			delete(h.Existing[0].Secret.Labels, argocd.LabelSecretType)
		}, []string{"2"}},
		"pauses nothing if the Secret is immutable": {``, func(h *hub) { h.Existing[0].Secret.Immutable = new(true) }, nil},
		"pauses nothing until there is a token": {`credentials: {mode: ServiceAccount}`, func(h *hub) {
			h.Token = func(registration.TokenRequest) (*cluster.Token, error) { return nil, errUnreadable }
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h := registered(t, tc.spec)
			h.moveTo(2)
			tc.edit(h)
			assert.Equal(t, tc.want, h.writes(t))
		})
	}
}

func TestAPauseForAChangeOfServerAlwaysEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		edit        func(*hub)
		want        []string
		incarnation int
	}{
		"nothing else changes":          {func(*hub) {}, []string{"2"}, 2},
		"the server changes again":      {func(h *hub) { h.moveTo(3) }, []string{"3"}, 2},
		"the server changes back":       {func(h *hub) { h.moveTo(1) }, []string{"1"}, 1},
		"the source is emptied":         {func(h *hub) { h.sources[0].Data = nil }, []string{"1"}, 1},
		"the source is deleted":         {func(h *hub) { h.sources = nil }, []string{"1", "1"}, 1},
		"the source cannot be read":     {func(h *hub) { h.sources, h.sourceErr = nil, errUnreadable }, []string{"1"}, 1},
		"the synchronizer is suspended": {func(h *hub) { h.synchronizer = compile(t, `suspend: true`) }, []string{"1"}, 1},
		"the synchronizer is deleted":   {func(h *hub) { h.synchronizer = nil }, []string{"1", "1"}, 1},
		"the new server is denied":      {(*hub).denyWrites, []string{"1", "2"}, 2},
		"someone takes the annotation off": {func(h *hub) {
			delete(h.Existing[0].Secret.Annotations, argocd.AnnotationSkipReconcile)
		}, []string{"2"}, 2},
		"someone replaces the labels": {func(h *hub) {
			secret := h.Existing[0].Secret
			secret.Labels = map[string]string{argocd.LabelSecretType: argocd.SecretTypeCluster}
			h.Existing[0] = registration.ParseExisting(secret, installation)
		}, []string{"2"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			h := registered(t, ``)
			before := h.Existing[0].Secret
			h.moveTo(2)
			require.True(t, h.step()[0].Intermediate)
			paused := h.Existing[0].Secret
			require.Equal(t, "true", paused.Annotations[argocd.AnnotationSkipReconcile])
			require.Equal(t, before.Data, paused.Data)
			require.Equal(t, before.Labels, paused.Labels)
			require.Equal(t, "1", paused.Annotations[v1alpha1.AnnotationIncarnation])

			tc.edit(h)
			assert.Equal(t, tc.want, h.writes(t))
			assert.Equal(t, tc.incarnation, h.Existing[0].Incarnation())
		})
	}
}

func TestAnEditedServerIsRepairedInOneWrite(t *testing.T) {
	h := registered(t, ``)
	h.Existing[0].Secret.Data["server"] = []byte("https://127.0.0.1:2")
	assert.Equal(t, []string{"1"}, h.writes(t))
}

func TestAClusterWaitsForTheServerOfOneThatIsYetToBePaused(t *testing.T) {
	h := newHub(t, ``, source("a", "x", 1, 0), source("a", "y", 2, 0), source("a", "z", 3, 0))
	h.step()
	h.sources[0], h.sources[1] = source("a", "x", 4, 0), source("a", "y", 5, 0)
	h.step()

	h.sources = []*corev1.Secret{source("a", "x", 2, 0), source("a", "y", 3, 0), source("a", "z", 1, 0)}
	assert.Equal(t, []string{"a/x Pending", "a/y Pending", "a/z Pending"}, summary(h.step()))
	assert.Equal(t, []string{"a/x register", "a/y register", "a/z register"}, summary(h.step()))
}
