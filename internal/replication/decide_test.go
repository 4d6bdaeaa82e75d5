package replication_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

var errUnreadable = errors.New("unreadable")

func rules(list ...*replication.Rule) func(*hub) { return func(h *hub) { h.rules = list } }

func annotate(h *hub) {
	h.rules, h.dialects = nil, annotations.All
	h.source.Annotations = map[string]string{v1alpha1.PrefixMittwald + "replicate-to": "team"}
}

func granted(h *hub) { h.rules, h.grants = []*replication.Rule{pull()}, grant(false) }

func TestDecideAfterAnEdit(t *testing.T) {
	alias := replication.Alias{Cluster: replication.Cluster{Name: "hub"}, Confirmed: true}
	toAlias := func(c *v1alpha1.ReplicationConfig) {
		c.Spec.Targets[0].Clusters = &v1alpha1.Selector{Names: []v1alpha1.Pattern{"hub"}}
	}
	for name, tc := range map[string]struct {
		// before sets up the hub that the copy is made in. Nil is one push rule.
		before, edit func(*hub)
		action       change.Action
		// reason is that of the first claim's error, if it has one.
		reason v1alpha1.Reason
	}{
		"nothing changes":                    {edit: func(*hub) {}},
		"the source changes":                 {edit: func(h *hub) { h.source = secret("home", "password", "two") }, action: change.Update},
		"the source changes its type":        {edit: func(h *hub) { h.source.Type = "example.com/other" }, action: change.Recreate},
		"the source goes":                    {edit: func(h *hub) { h.source = nil }, action: change.Mark, reason: v1alpha1.ReasonSourceGone},
		"the source cannot be read":          {edit: func(h *hub) { h.sourceErr = errUnreadable }, reason: v1alpha1.ReasonFailed},
		"the copy cannot be read":            {edit: func(h *hub) { h.existingErr = errUnreadable }, reason: v1alpha1.ReasonFailed},
		"the rule goes":                      {edit: rules(), action: change.Delete},
		"the rules cannot be read":           {edit: func(h *hub) { h.rulesErr = errUnreadable }},
		"the rule selects another namespace": {edit: rules(push("a", elsewhere)), action: change.Delete},
		"and retains":                        {edit: rules(push("a", elsewhere, retaining)), action: change.Mark},
		"and is suspended":                   {edit: rules(push("a", elsewhere, suspended))},
		"a retaining rule goes":              {before: rules(push("a", retaining)), edit: rules()},
		"another rule takes over":            {edit: rules(push("b")), action: change.Mark},
		"but not from a suspended one":       {edit: rules(push("a", suspended), push("b")), reason: v1alpha1.ReasonConflict},
		"the namespace loses its label": {
			before: rules(push("a", byLabel)), action: change.Delete,
			edit: func(h *hub) { h.dest.NamespaceObject = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}} },
		},
		"the namespace cannot be read": {
			before: rules(push("a", byLabel)), reason: v1alpha1.ReasonFailed,
			edit: func(h *hub) { h.dest.NamespaceObject, h.dest.NamespaceErr = nil, errUnreadable },
		},
		"the rule selects the cluster by another name": {edit: func(h *hub) {
			h.rules, h.aliases = []*replication.Rule{push("a", toAlias)}, []replication.Alias{alias}
		}},
		"the grant of a retained copy goes": {before: granted, edit: func(h *hub) { h.grants = nil }, action: change.Delete, reason: v1alpha1.ReasonNotAllowed},
		"the grant is suspended":            {before: granted, edit: func(h *hub) { h.grants = grant(true) }, reason: v1alpha1.ReasonSuspended},
		"the grants cannot be read":         {before: granted, edit: func(h *hub) { h.grants, h.grantsErr = nil, errUnreadable }, reason: v1alpha1.ReasonFailed},
		"the annotation goes":               {before: annotate, edit: func(h *hub) { h.source.Annotations = nil }, action: change.Delete},
		"the annotated source goes":         {before: annotate, edit: func(h *hub) { h.source = nil }, action: change.Mark},
		"the dialect is turned off":         {before: annotate, edit: func(h *hub) { h.dialects = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(push("a"))
			if tc.before != nil {
				tc.before(h)
			}
			require.Equal(t, change.Create, h.reconcile().Change.Action)
			tc.edit(h)

			d := h.reconcile()
			assert.Equal(t, tc.action, d.Change.Action)
			var reason v1alpha1.Reason
			if len(d.Claims) > 0 && d.Claims[0].Err != nil {
				reason = refusal.ReasonOf(d.Claims[0].Err)
			}
			assert.Equal(t, tc.reason, reason)
		})
	}
}

func TestACopyGoesWhenItsGracePeriodEnds(t *testing.T) {
	h := newHub(push("a"))
	h.reconcile()
	h.source = nil
	deadline := h.reconcile().Change.Mark.DeleteAfter
	require.Equal(t, h.now.Add(replication.DefaultGracePeriod), deadline)

	h.now = deadline.Add(-time.Second)
	assert.Equal(t, change.None, h.reconcile().Change.Action)
	h.now = deadline
	c := h.reconcile().Change
	assert.Equal(t, change.Delete, c.Action)
	assert.Contains(t, c.Evidence, change.Absent(sourceRef.OnHub()))
}

func TestTheEvidenceOnAClusterHoldsWhileItsSecretIsUnchanged(t *testing.T) {
	for _, annotated := range []map[string]string{nil, {"other": "x"}, {v1alpha1.AnnotationAcceptFrom: "team"}} {
		h := newHub(push("a"))
		h.reconcile()
		clusterSecret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "hub", Annotations: annotated}}
		h.dest.Cluster = replication.ClusterOf(cluster.Cluster{Name: v1alpha1.InCluster, Annotations: annotated}, cluster.Record{}, clusterSecret)
		h.rules = []*replication.Rule{push("a", elsewhere)}

		evidence := slices.DeleteFunc(h.reconcile().Change.Evidence, func(e change.Evidence) bool { return e.Ref.Name != clusterSecret.Name })
		require.NotEmpty(t, evidence)
		for _, e := range evidence {
			assert.True(t, e.Holds(clusterSecret), "annotations %v", annotated)
		}
	}
}

func TestSomeoneElsesObject(t *testing.T) {
	h := newHub(push("a"))
	h.existing = secret("team", "theirs", "x")
	d := h.reconcile()
	assert.Equal(t, change.None, d.Change.Action)
	assert.True(t, refusal.Is(d.Claims[0].Err, v1alpha1.ReasonConflict))

	h.rules = []*replication.Rule{push("a", adopting)}
	assert.Equal(t, change.Adopt, h.reconcile().Change.Action)
	assert.Equal(t, map[string][]byte{"theirs": []byte("x"), "password": []byte("one")}, h.existing.Data)
}

func TestWhichRuleWins(t *testing.T) {
	createdAt := func(name string, seconds int64, edits ...func(*v1alpha1.ReplicationConfig)) *replication.Rule {
		return push(name, append(edits, func(c *v1alpha1.ReplicationConfig) { c.CreationTimestamp = metav1.Unix(seconds, 0) })...)
	}
	named := func(name string) func(*v1alpha1.ReplicationConfig) {
		return func(c *v1alpha1.ReplicationConfig) { c.Spec.Targets[0].Name = name }
	}
	old, a, b := createdAt("old", 1), createdAt("a", 2), createdAt("b", 2)
	sourceless := createdAt("sourceless", 0, named("db"), func(c *v1alpha1.ReplicationConfig) { c.Spec.Source.Name = "missing" })

	for name, tc := range map[string]struct {
		rules          []*replication.Rule
		writer, winner *replication.Rule
	}{
		"the one that wrote the copy":              {[]*replication.Rule{old, b}, b, b},
		"then the older":                           {[]*replication.Rule{a, old}, nil, old},
		"then the first by name":                   {[]*replication.Rule{a, b}, old, a},
		"a rule that cannot write blocks no other": {[]*replication.Rule{sourceless, a}, nil, a},
		"but it keeps the copy that it wrote":      {[]*replication.Rule{sourceless, a}, push("sourceless"), sourceless},
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				h := newHub()
				if tc.writer != nil {
					h.rules = []*replication.Rule{tc.writer}
					h.reconcile()
				}
				h.rules = tc.rules
				d := h.reconcile()
				require.Len(t, d.Claims, 2)
				assert.True(t, d.Won)
				assert.Same(t, tc.winner, d.Claims[0].Source.Rule)
				require.Error(t, d.Claims[1].Err)
				slices.Reverse(tc.rules)
			}
		})
	}

	t.Run("a rule with nothing to write or keep does not win", func(t *testing.T) {
		assert.False(t, newHub(sourceless).reconcile().Won)
	})
	t.Run("a rule for another name has no claim", func(t *testing.T) {
		assert.Empty(t, newHub(push("a", named("other"))).reconcile().Claims)
	})
}
