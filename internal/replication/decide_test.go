package replication_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

// slot is the Secret team/db of the local cluster.
var slot = replication.Slot{
	Cluster:         replication.Cluster{Name: v1alpha1.InCluster, Hub: true},
	Ref:             replication.RefTo(v1alpha1.LocalSource{Name: "db"}, "team"),
	NamespaceObject: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}},
}

// feed returns that of a trusted rule which copies the Secret home/db to slot.
func feed(name string, created int64, shape v1alpha1.Shape) *replication.Feed {
	policy := access.Policy{Namespace: "home"}
	rule := replication.ForConfig(&v1alpha1.ReplicationConfig{
		ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: name, CreationTimestamp: metav1.NewTime(time.Unix(created, 0))},
		Spec: v1alpha1.ReplicationConfigSpec{
			Source: v1alpha1.LocalSource{Name: "db"}, Targets: []v1alpha1.Target{{Namespace: "team", Shape: shape}},
		},
	}, policy)
	return &replication.Feed{Rule: rule, Policy: policy, Ref: rule.Source, Object: &corev1.Secret{}}
}

func TestDecide(t *testing.T) {
	old, a, b := feed("old", 1, v1alpha1.Shape{}), feed("a", 2, v1alpha1.Shape{}), feed("b", 2, v1alpha1.Shape{})
	sourceless := feed("sourceless", 0, v1alpha1.Shape{})
	sourceless.Object, sourceless.Err = nil, refusal.New(v1alpha1.ReasonSourceGone, "gone")
	markOf := func(f *replication.Feed) *ownership.Mark {
		return &ownership.Mark{Owner: f.Owner, Source: f.Ref.NamespacedName}
	}

	for name, tc := range map[string]struct {
		feeds     []*replication.Feed
		incumbent *ownership.Mark
		winner    *replication.Feed
	}{
		"the incumbent wins":                         {[]*replication.Feed{old, b}, markOf(b), b},
		"then the older":                             {[]*replication.Feed{a, old}, nil, old},
		"then the first by name":                     {[]*replication.Feed{a, b}, markOf(old), a},
		"a rule that cannot write blocks no other":   {[]*replication.Feed{sourceless, a}, nil, a},
		"an incumbent that cannot write still keeps": {[]*replication.Feed{sourceless, a}, markOf(sourceless), sourceless},
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				d := replication.Decide(slot, tc.feeds, tc.incumbent)
				require.Len(t, d.Claims, 2)
				assert.True(t, d.Held)
				assert.Same(t, tc.winner, d.Claims[0].Feed)
				require.Error(t, d.Claims[1].Err)
				slices.Reverse(tc.feeds)
			}
		})
	}

	t.Run("a rule with nothing to write or keep does not hold the slot", func(t *testing.T) {
		assert.False(t, replication.Decide(slot, []*replication.Feed{sourceless}, nil).Held)
	})

	t.Run("a rule for another name has no claim", func(t *testing.T) {
		assert.Empty(t, replication.Decide(slot, []*replication.Feed{feed("a", 0, v1alpha1.Shape{Name: "other"})}, nil).Claims)
	})
}

func TestASelectorDoesNotTellATenantWhoRefusesIt(t *testing.T) {
	tenant := feed("a", 0, v1alpha1.Shape{})
	tenant.Policy = access.Policy{}
	claim, _ := tenant.Claim(slot)
	assert.False(t, claim.Unnamed)
	require.ErrorContains(t, claim.Err, "team", "a namespace that the rule names is no secret")

	tenant.Targets[0].Namespaces, _ = selector.New(&v1alpha1.Selector{Names: []v1alpha1.Pattern{"*"}})
	claim, _ = tenant.Claim(slot)
	assert.True(t, claim.Unnamed)
	assert.Equal(t, v1alpha1.ReasonNotAllowed, refusal.ReasonOf(claim.Err))
	assert.NotContains(t, claim.Err.Error(), "team")
}

func TestAnUnusableSelectorHidesNoLaterTarget(t *testing.T) {
	f := feed("a", 0, v1alpha1.Shape{})
	byLabel := f.Targets[0]
	byLabel.Namespaces, _ = selector.New(&v1alpha1.Selector{MatchLabels: map[string]string{"a": "b"}})
	f.Targets = []replication.Target{byLabel, f.Targets[0]}
	blind := replication.Slot{Cluster: slot.Cluster, Ref: slot.Ref, NamespaceErr: refusal.New(v1alpha1.ReasonNotWatched, "not listed")}

	claim, wanted := f.Claim(blind)
	assert.True(t, wanted)
	require.NoError(t, claim.Err)
	blind.Namespace = "other"
	claim, _ = f.Claim(blind)
	assert.Equal(t, blind.NamespaceErr, claim.Err, "what the selector might match is kept")
}
