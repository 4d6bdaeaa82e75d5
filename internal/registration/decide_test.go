package registration_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

const noGrace = `deletion: {gracePeriod: 0s}`

var errUnreadable = errors.New("unreadable")

// registered returns a hub on which the source a/demo has been registered with a spec.
func registered(t require.TestingT, spec string) *hub {
	h := newHub(t, spec, source("a", "demo", 1, 0))
	require.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
	return h
}

func TestDecideForARegisteredCluster(t *testing.T) {
	respec := func(spec string) func(*hub) { return func(h *hub) { h.synchronizer = compile(t, spec) } }
	deleteSource := func(h *hub) { h.sources = nil }
	for name, tc := range map[string]struct {
		spec     string
		edit     func(*hub)
		action   change.Action
		reason   v1alpha1.Reason
		inStatus bool
	}{
		"nothing changes":                       {``, func(*hub) {}, change.None, "", true},
		"the server changes":                    {``, func(h *hub) { h.sources[0] = source("a", "demo", 2, 0) }, change.Update, "", true},
		"the name changes":                      {``, respec(`cluster: {name: other}`), change.None, v1alpha1.ReasonRenameRefused, true},
		"the source is deleted":                 {``, deleteSource, change.Mark, v1alpha1.ReasonSourceGone, true},
		"the source is deleted, with no grace":  {noGrace, deleteSource, change.Delete, "", true},
		"the source is deleted, under Retain":   {`deletion: {policy: Retain}`, deleteSource, change.None, v1alpha1.ReasonSourceGone, true},
		"the source is no longer selected":      {``, respec(`{source: {secrets: {names: [other]}}, ` + noGrace + `}`), change.Delete, "", true},
		"the source is emptied":                 {noGrace, func(h *hub) { h.sources[0].Data = nil }, change.None, v1alpha1.ReasonPending, true},
		"the source holds something else":       {noGrace, func(h *hub) { h.sources[0].Data = map[string][]byte{"a": []byte("b")} }, change.None, v1alpha1.ReasonInvalidKubeconfig, true},
		"the source cannot be read":             {noGrace, func(h *hub) { h.sources, h.sourceErr = nil, errUnreadable }, change.None, v1alpha1.ReasonFailed, true},
		"the namespace's labels are not known":  {noGrace, respec(`{source: {namespaces: {matchLabels: {a: b}}}, ` + noGrace + `}`), change.None, v1alpha1.ReasonPending, true},
		"the synchronizer is deleted":           {noGrace, func(h *hub) { h.synchronizer = nil }, change.Delete, "", false},
		"the synchronizer cannot be read":       {noGrace, func(h *hub) { h.synchronizer, h.synchronizerErr = nil, errUnreadable }, change.None, v1alpha1.ReasonFailed, false},
		"the synchronizer is suspended":         {noGrace, respec(`suspend: true`), change.None, v1alpha1.ReasonSuspended, false},
		"a suspended one is switched to Retain": {noGrace, respec(`{suspend: true, deletion: {policy: Retain}}`), change.Mark, v1alpha1.ReasonSuspended, false},
		"it is switched to Retain and deleted at once": {noGrace, func(h *hub) {
			h.DeletedPolicies, h.synchronizer = map[ownership.Owner]ownership.Deletion{h.synchronizer.Owner: {Retain: true}}, nil
		}, change.Mark, v1alpha1.ReasonSourceGone, false},
		"there is no token yet": {``, func(h *hub) {
			respec(`credentials: {mode: ServiceAccount}`)(h)
			h.Token = func(registration.TokenRequest) (*cluster.Token, error) { return nil, errUnreadable }
		}, change.None, v1alpha1.ReasonFailed, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := registered(t, tc.spec)
			tc.edit(h)
			d := h.reconcileOne(t)
			assert.Equal(t, tc.action, d.Change.Action)
			assert.True(t, tc.reason == "" && d.Err == nil || refusal.Is(d.Err, tc.reason), "the error is %v", d.Err)
			assert.Equal(t, tc.inStatus, d.InStatus())
		})
	}
}

func TestTheGracePeriodEndsInADeleteUnlessTheSourceReturns(t *testing.T) {
	h := registered(t, ``)
	sources := h.sources
	h.sources = nil
	assert.Equal(t, epoch.Add(5*time.Minute), h.reconcileOne(t).RecheckAt)

	h.sources, h.Now = sources, epoch.Add(4*time.Minute)
	assert.Zero(t, h.reconcileOne(t).Change.Mark.DeleteAfter)

	h.sources = nil
	h.Now = h.reconcileOne(t).RecheckAt
	assert.Equal(t, epoch.Add(9*time.Minute), h.Now)
	assert.Equal(t, change.Delete, h.reconcileOne(t).Change.Action)
}

func TestADeleteListsItsEvidence(t *testing.T) {
	h := registered(t, ``)
	h.synchronizer = compile(t, `{source: {namespaces: {matchLabels: {team: red}}}, `+noGrace+`}`)
	h.namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"team": "blue"}}}
	evidence := func() (kinds []string, all []change.Evidence) {
		d := h.decide()[0]
		require.Equal(t, change.Delete, d.Change.Action)
		for _, e := range d.Change.Evidence {
			kinds = append(kinds, fmt.Sprint(e.Ref, " absent=", e.Holds()))
		}
		return kinds, d.Change.Evidence
	}

	kinds, all := evidence()
	require.Equal(t, []string{"SecretSynchronizer home/clusters absent=false", "Secret a/demo absent=false", "Namespace a absent=false"}, kinds)
	assert.True(t, all[0].Holds(h.synchronizer.Resource) && all[1].Holds(h.sources[0]) && all[2].Holds(h.namespace))

	h.sources = nil
	kinds, _ = evidence()
	assert.Equal(t, []string{"SecretSynchronizer home/clusters absent=false", "Secret a/demo absent=true"}, kinds)

	h.DeletedPolicies, h.synchronizer = map[ownership.Owner]ownership.Deletion{h.synchronizer.Owner: {}}, nil
	kinds, _ = evidence()
	assert.Equal(t, []string{"SecretSynchronizer home/clusters absent=true", "Secret a/demo absent=true"}, kinds)
}

func TestAfterAChangeOfArgoCDNamespaceTheOldSecretGoesLast(t *testing.T) {
	h := registered(t, noGrace)
	h.synchronizer = compile(t, `{argocd: {namespace: new}, `+noGrace+`}`)
	assert.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
	assert.Equal(t, []string{"a/demo prune", "a/demo register"}, summary(h.reconcile()))
	require.Len(t, h.Existing, 1)
	assert.Equal(t, "new", h.Existing[0].Secret.Namespace)
}

func TestNothingUnreadableLeadsToADelete(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := rapid.SampledFrom([]string{``, `, source: {contexts: ["*"]}`, `, adopt: true`}).Draw(t, "spec")
		h := newHub(t, `{`+noGrace+spec+`}`)
		for i, namespace := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 4).Draw(t, "namespaces") {
			h.sources = append(h.sources, source(namespace, fmt.Sprint("s", i), rapid.IntRange(1, 3).Draw(t, "port"), i))
		}
		require.NotEmpty(t, h.reconcile())

		switch rapid.SampledFrom([]string{"synchronizer", "list", "content"}).Draw(t, "unreadable") {
		case "synchronizer":
			h.synchronizer, h.synchronizerErr = nil, errUnreadable
		case "list":
			h.sources, h.sourceErr = h.sources[:rapid.IntRange(0, len(h.sources)).Draw(t, "listed")], errUnreadable
		case "content":
			for _, secret := range h.sources {
				data := secret.Data["kubeconfig"]
				secret.Data["kubeconfig"] = data[:rapid.IntRange(0, len(data)).Draw(t, "length")]
			}
		}
		for _, d := range h.reconcile() {
			require.False(t, d.Change.Destructive)
			require.Zero(t, d.Change.Mark.DeleteAfter)
		}
	})
}
