package replication_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

// edit changes the rules, the grants, the source, the namespace and the time at random.
func edit(t *rapid.T, h *hub) {
	options := []func(*v1alpha1.ReplicationConfig){elsewhere, suspended, adopting, retaining, byLabel}
	h.rules, h.grants, h.dialects, h.dest = nil, nil, nil, dest
	for _, name := range []string{"a", "b"} {
		if rapid.Bool().Draw(t, "rule "+name) {
			h.rules = append(h.rules, push(name, rapid.SliceOfN(rapid.SampledFrom(options), 0, 2).Draw(t, "options")...))
		}
	}
	if rapid.Bool().Draw(t, "pull") {
		h.rules = append(h.rules, pull())
	}
	if rapid.Bool().Draw(t, "grant") {
		h.grants = grant(rapid.Bool().Draw(t, "suspended"))
	}
	h.source = secret("home", rapid.SampledFrom([]string{"password", "token"}).Draw(t, "key"), rapid.SampledFrom([]string{"one", "two"}).Draw(t, "value"))
	switch rapid.IntRange(0, 5).Draw(t, "source and namespace") {
	case 0:
		h.source = nil
	case 1:
		annotate(h)
	case 2:
		h.dest.NamespaceObject = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
	}
	h.now = h.now.Add(rapid.SampledFrom([]time.Duration{0, time.Second, time.Hour}).Draw(t, "time"))
}

// anyHub returns a hub that has been edited and reconciled a few times, and then edited again.
func anyHub(t *rapid.T) *hub {
	h := newHub(push("a"))
	for range rapid.IntRange(1, 4).Draw(t, "edits") {
		h.reconcile()
		edit(t, h)
	}
	return h
}

// A hub where all is in place may lose the right to read any of its parts, for any time, and nothing is destroyed.
func TestNothingUnreadableGivesADelete(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := anyHub(t)
		if h.reconcile(); h.existing == nil || !h.reconcile().Change.Mark.DeleteAfter.IsZero() {
			h = newHub(push("a", byLabel))
			h.reconcile()
		}
		err := rapid.SampledFrom([]error{
			errUnreadable, refusal.New(v1alpha1.ReasonPending, "not read yet"), refusal.New(v1alpha1.ReasonNotWatched, "not watched"),
		}).Draw(t, "error")
		for _, part := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 5).Draw(t, "unreadable parts") {
			[]func(){
				func() { h.source, h.sourceErr = nil, err },
				func() { h.grants, h.grantsErr = nil, err },
				func() { h.rules, h.rulesErr = nil, err },
				func() { h.existingErr = err },
				func() { h.dest.NamespaceObject, h.dest.NamespaceErr = nil, err },
			}[part]()
		}
		for range 2 {
			c := h.reconcile().Change
			require.False(t, c.Destructive, "%s, since %s", c.Action, c.Reason)
			require.Zero(t, c.Mark.DeleteAfter)
			h.now = h.now.Add(24 * time.Hour)
		}
	})
}

func TestWhatIsDestroyedHasAReasonAndEvidence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := anyHub(t).reconcile().Change
		require.True(t, c.Destructive || c.Action != change.Delete && c.Action != change.Recreate)
		if c.Destructive {
			require.NotEmpty(t, c.Reason)
			require.NotEmpty(t, c.Evidence)
		}
	})
}

func TestDecisionsComeToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := anyHub(t)
		h.reconcile()
		h.reconcile() // Another rule may get the name that a delete has freed.
		require.Equal(t, change.None, h.reconcile().Change.Action)
	})
}

func TestTheOrderOfSourcesDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := anyHub(t)
		in := h.input()
		decide := func() replication.Decision {
			d, err := h.decider().Decide(in)
			require.NoError(t, err)
			return d
		}
		first := decide().Change
		slices.Reverse(in.Sources)
		second := decide().Change
		require.Equal(t, first.Action, second.Action)
		require.Equal(t, first.Object, second.Object)
	})
}

func TestSomeoneElsesObjectIsNeverDestroyed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := anyHub(t)
		h.existing = secret("team", "theirs", "x")
		require.Contains(t, []change.Action{change.None, change.Adopt}, h.reconcile().Change.Action)
		require.Equal(t, "x", string(h.existing.Data["theirs"]))
	})
}
