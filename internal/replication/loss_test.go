package replication_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

type steps = []func(*hub)

func restart(h *hub)      { h.seen = replication.Seen{} }
func reconcile(h *hub)    { h.reconcile() }
func deleteSource(h *hub) { h.source = nil }
func deleteGrants(h *hub) { h.grants = nil }

func trustOnly(namespace string) func(*hub) {
	return func(h *hub) { h.policy, h.seen = access.Policy{Namespace: namespace}, replication.Seen{} }
}

func acceptFrom(namespace string) func(*hub) {
	return func(h *hub) {
		h.dest.NamespaceObject = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Annotations: map[string]string{v1alpha1.AnnotationAcceptFrom: namespace}}}
	}
}

func pass(d time.Duration) func(*hub) { return func(h *hub) { h.now = h.now.Add(d) } }

func restore(h *hub) {
	h.now, h.seen = h.now.Add(24*time.Hour), replication.Seen{}
	h.existing.CreationTimestamp = metav1.NewTime(h.now)
}

func asFirstRelease(h *hub) {
	mark, _ := ownership.Read(h.existing)
	mark.Notes, h.seen = ownership.Notes{}, replication.Seen{}
	mark.Stamp(h.existing)
}

func gracePeriod(d time.Duration) func(*v1alpha1.ReplicationConfig) {
	return func(c *v1alpha1.ReplicationConfig) { c.Spec.Deletion.GracePeriod = &metav1.Duration{Duration: d} }
}

func TestWhatLeadsToALoss(t *testing.T) {
	tenant := steps{trustOnly("other"), acceptFrom("home")}
	trustedPull := steps{trustOnly("team"), rules(pull())}
	graceful := steps{rules(push("a", gracePeriod(3*time.Hour)))}
	adoptOver := func(key string) steps {
		return steps{rules(push("a", adopting)), func(h *hub) { h.existing = secret("team", key, "x") }}
	}
	remote := steps{
		rules(push("a", func(c *v1alpha1.ReplicationConfig) {
			c.Spec.Targets[0].Clusters = &v1alpha1.Selector{Names: []v1alpha1.Pattern{"west"}}
		})),
		func(h *hub) { h.dest.Cluster = replication.Cluster{Name: "west", UID: "west-uid"} },
	}
	copyBack := func(h *hub) {
		ownership.Mark{Installation: "west-uid", Output: v1alpha1.OutputCopy, Owner: push("back").Owner, Source: h.dest.NamespacedName}.Stamp(h.source)
	}
	misspelt := func(c *v1alpha1.ReplicationConfig) { c.Spec.Source.Name = "bd" }
	addKey := func(h *hub) { h.existing.Data["theirs"] = []byte("x") }
	replaceGrant := func(h *hub) { h.grants = []replication.Grants{h.grants[0].Deleted(h.now)} }

	for name, tc := range map[string]struct {
		// before sets up the hub that the copy is made in, which starts with one push rule.
		before, then steps
		action       change.Action
		// wait is how long the copy has left, if it is due to be deleted later.
		wait time.Duration
	}{
		"the rule's namespace loses its trust":   {then: steps{trustOnly("hoem")}},
		"under a copy of the first release":      {then: steps{asFirstRelease, trustOnly("hoem")}},
		"and the rule is deleted":                {then: steps{trustOnly("hoem"), rules()}, action: change.Delete},
		"a namespace that pulls loses its trust": {before: trustedPull, then: steps{trustOnly("taem")}},
		"under a pull of the first release":      {before: trustedPull, then: steps{asFirstRelease, trustOnly("taem")}},
		"the copy's namespace becomes trusted":   {before: tenant, then: steps{trustOnly("team")}},
		"accept-from goes during a restart":      {before: tenant, then: steps{restart, acceptFrom("")}, action: change.Delete},
		"from a copy that does not record it":    {before: tenant, then: steps{asFirstRelease, acceptFrom("")}},
		"from such a copy, after it was seen":    {before: tenant, then: steps{asFirstRelease, reconcile, acceptFrom("")}, action: change.Delete},
		"a grant goes during a restart":          {before: steps{granted}, then: steps{restart, deleteGrants}, action: change.Delete},
		"from a copy of the first release":       {before: steps{granted}, then: steps{asFirstRelease, deleteGrants}},
		"from that copy, after it was seen":      {before: steps{granted}, then: steps{asFirstRelease, reconcile, deleteGrants}, action: change.Delete},
		"a grant may be being replaced":          {before: steps{granted}, then: steps{replaceGrant}},
		"a copy of the first release is wanted":  {then: steps{asFirstRelease}},
		"a rule with a grace period is deleted":  {before: graceful, then: steps{rules()}, action: change.Delete},
		"or is missing at the start":             {before: graceful, then: steps{restart, rules()}, action: change.Mark, wait: 3 * time.Hour},
		"one that sets the default is missing":   {before: steps{rules(push("a", gracePeriod(30*time.Second)))}, then: steps{restart, rules()}, action: change.Mark, wait: 30 * time.Second},
		"one that sets none is missing":          {then: steps{restart, rules()}, action: change.Delete},
		"a copy is restored before its rule":     {then: steps{restore, rules()}, action: change.Mark, wait: time.Hour},
		"which does not come":                    {then: steps{restore, rules(), reconcile, pass(time.Hour)}, action: change.Delete},
		"before its source":                      {then: steps{restore, deleteSource}, action: change.Mark, wait: time.Hour},
		"before its annotated source":            {before: steps{annotate}, then: steps{restore, deleteSource}, action: change.Mark, wait: time.Hour},
		"before its grant":                       {before: steps{granted}, then: steps{restore, deleteGrants}, action: change.Mark, wait: time.Hour},
		"a restored copy's grant is withdrawn":   {before: steps{granted}, then: steps{restore, reconcile, deleteGrants}, action: change.Delete},
		"a restored copy's rule is deleted":      {then: steps{restore, reconcile, rules()}, action: change.Delete},
		"a cluster Secret is restored first":     {before: remote, then: steps{restart, pass(time.Hour), func(h *hub) { h.dest.Cluster.Registered = h.now }, rules()}, action: change.Mark, wait: time.Hour},
		"the source's name is misspelt":          {then: steps{rules(push("a", misspelt, gracePeriod(time.Hour)))}, action: change.Mark, wait: time.Hour},
		"an adopted object is no longer wanted":  {before: adoptOver("password"), then: steps{rules()}, action: change.Delete},
		"and has a key of its own":               {before: adoptOver("theirs"), then: steps{rules()}, action: change.Release},
		"and is immutable":                       {before: adoptOver("theirs"), then: steps{func(h *hub) { h.existing.Immutable = new(true) }, rules()}, action: change.Recreate},
		"and has become another hub's source":    {before: adoptOver("password"), then: steps{func(h *hub) { h.remoteSource = true }, rules()}, action: change.Release},
		"a created copy has someone's key":       {then: steps{addKey, rules()}, action: change.Delete},
		"a copy of the first release has one":    {then: steps{asFirstRelease, addKey, rules()}, action: change.Release},
		"two hubs have adopted each other's":     {before: remote, then: steps{copyBack, func(h *hub) { h.source.Data["password"] = nil }}},
		"and the rule of one of them is deleted": {before: remote, then: steps{copyBack, rules()}, action: change.Release},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(push("a"))
			for _, step := range tc.before {
				step(h)
			}
			require.True(t, h.reconcile().Writes)
			for _, step := range tc.then {
				step(h)
			}
			c := h.reconcile().Change
			assert.Equal(t, tc.action, c.Action)
			if tc.wait == 0 {
				assert.Zero(t, c.Mark.DeleteAfter)
			} else {
				assert.Equal(t, h.now.Add(tc.wait), c.Mark.DeleteAfter)
			}
		})
	}
}

func TestWhatIsNotAdopted(t *testing.T) {
	for name, edit := range map[string]func(*hub){
		"another type":         func(h *hub) { h.existing.Type = corev1.SecretTypeTLS },
		"an immutable object":  func(h *hub) { h.existing.Immutable = new(true) },
		"another hub's source": func(h *hub) { h.remoteSource = true },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(push("a", adopting))
			h.existing = secret("team", "theirs", "x")
			edit(h)
			d := h.reconcile()
			assert.Equal(t, change.None, d.Change.Action)
			assert.Equal(t, v1alpha1.ReasonConflict, refusal.ReasonOf(d.Claims[0].Err))
		})
	}
}

func TestAKeyThatMittwaldListedGoesOnce(t *testing.T) {
	h := newHub(push("a"))
	h.reconcile()
	asFirstRelease(h)
	h.existing.Annotations[v1alpha1.PrefixMittwald+"replicated-keys"] = "lost,password"
	h.existing.Data["lost"] = []byte("x")
	assert.True(t, h.reconcile().Change.Destructive)
	assert.Equal(t, h.source.Data, h.existing.Data)

	h.existing.Data["lost"] = []byte("now someone's own")
	assert.Equal(t, change.None, h.reconcile().Change.Action)
}

func TestACopyWhoseGrantWentWithItsSourceWaitsForTheLimit(t *testing.T) {
	rule := pull()
	rule.Deletion.Limit = ownership.LimitOf(new(int32(0)))
	h := newHub(rule)
	h.dialects = annotations.All
	h.source.Annotations = map[string]string{
		v1alpha1.PrefixMittwald + "replication-allowed": "true", v1alpha1.PrefixMittwald + "replication-allowed-namespaces": "team",
	}
	require.Equal(t, change.Create, h.reconcile().Change.Action)

	h.source = nil
	h.reconcile()
	h.now = h.now.Add(time.Hour)
	c := h.reconcile().Change
	assert.Equal(t, change.Mark, c.Action)
	assert.NotZero(t, c.Mark.Due)
}

func TestACopyThatWaitsForItsFinalizersNeedsNoTimer(t *testing.T) {
	h := newHub(push("a"))
	h.reconcile()
	h.source = nil
	h.reconcile()
	h.now = h.now.Add(time.Hour)
	h.existing.DeletionTimestamp = &metav1.Time{Time: h.now}
	assert.Zero(t, h.reconcile().Change.GraceEnds())
}

func TestTheCopyOfANewClusterSecretKeepsItsLabelsWhileTheOwnerIsMissing(t *testing.T) {
	resource := &v1alpha1.SecretSynchronizer{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "clusters"}}
	resource.Spec.ReplicateTo = []v1alpha1.Target{{Namespace: "team"}}
	rule := replication.ForSynchronizer(cluster.SecretSet{Resource: resource, Namespace: "home"})
	rule.Source = sourceRef
	h := newHub(rule)
	h.source.Labels = map[string]string{"team": "shop"}
	require.Equal(t, change.Create, h.reconcile().Change.Action)

	h.now = h.now.Add(time.Minute)
	h.source.CreationTimestamp, h.source.Labels = metav1.NewTime(h.now), nil
	h.source.Annotations = map[string]string{v1alpha1.AnnotationRegistration: `{"ownerNeverFound": true}`}
	assert.Equal(t, v1alpha1.ReasonOwnerMissing, refusal.ReasonOf(h.reconcile().Claims[0].Err))
	assert.Contains(t, h.existing.Labels, "team")

	h.source.Annotations = nil
	h.reconcile()
	assert.NotContains(t, h.existing.Labels, "team")
}
