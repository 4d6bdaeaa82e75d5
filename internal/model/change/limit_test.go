package change_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

func TestALabelWaitsForTheLimit(t *testing.T) {
	planner := change.Planner{Installation: "test", Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	deletion := ownership.Deletion{Limit: ownership.LimitOf(new(int32(1)))}
	put := func(label string, existing change.Object) change.Change {
		c, err := planner.Put(change.Output{
			Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "cluster-a", Labels: map[string]string{label: "prod"}}},
			Type:   v1alpha1.OutputCluster, Owner: ownership.Owner{Kind: v1alpha1.KindSecretSynchronizer}, Deletion: deletion,
		}, existing)
		require.NoError(t, err)
		return c
	}
	held := put("evn", put("env", nil).Object)
	assert.Subset(t, held.Object.GetLabels(), map[string]string{"env": "prod", "evn": "prod"})
	assert.Equal(t, change.None, put("evn", held.Object).Action)
	undone := put("env", held.Object)
	assert.Zero(t, undone.Mark.Due)
	assert.NotContains(t, undone.Object.GetLabels(), "evn")

	planner.Now = planner.Now.Add(time.Minute)
	planner.Limits.Released = func(_ types.UID, due time.Time) bool { return due.Equal(held.Mark.Due) }
	released := put("evn", held.Object)
	assert.True(t, released.Destructive)
	assert.NotContains(t, released.Object.GetLabels(), "env")
	assert.Equal(t, change.Mark, planner.Prune(held.Object, deletion, change.Cause{}).Action, "the release of a label does not cover a deletion")
}
