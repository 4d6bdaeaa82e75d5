package ownership_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// stored is the form that users' outputs have. Every later release must read it as this one does.
func stored() *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Namespace: "team-a", Name: "registry",
		Labels: map[string]string{"kubeferry.dev/installation": "hub-1", "kubeferry.dev/output": "copy"},
		Annotations: map[string]string{
			"kubeferry.dev/owner":        "SecretSynchronizer/ops/clusters",
			"kubeferry.dev/source":       "ops/registry",
			"kubeferry.dev/delete-after": "2030-01-02T03:04:05Z",
			"kubeferry.dev/written":      `{"as":"team-a/registry","via":"edge","labels":["env"],"keys":["a","b"],"grace":"30s"}`,
		},
	}
}

func TestTheStoredFormIsReadAndWrittenUnchanged(t *testing.T) {
	mark, ours := ownership.Installation("hub-1").Owns(stored(), v1alpha1.OutputCopy)
	require.True(t, ours)
	assert.Equal(t, ownership.Mark{
		Installation: "hub-1", Output: "copy",
		Owner:       ownership.Owner{Kind: "SecretSynchronizer", Namespace: "ops", Name: "clusters"},
		Source:      types.NamespacedName{Namespace: "ops", Name: "registry"},
		DeleteAfter: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		Written: ownership.Written{
			As: "team-a/registry", Via: "edge", Labels: []string{"env"}, Keys: []string{"a", "b"},
			Deletion: ownership.Deletion{Grace: metav1.Duration{Duration: 30 * time.Second}},
		},
	}, mark)

	written := &metav1.ObjectMeta{Namespace: "team-a", Name: "registry"}
	mark.Stamp(written)
	assert.Equal(t, stored(), written)
}

func TestMarkersClaimNothingElse(t *testing.T) {
	_, ours := ownership.Installation("hub-2").Owns(stored(), v1alpha1.OutputCopy)
	assert.False(t, ours, "another installation's")

	cloned := stored()
	cloned.Namespace = "team-b"
	_, marked := ownership.Read(cloned)
	assert.False(t, marked, "carried to another object")
}

func TestADamagedRecordKeepsTheOutput(t *testing.T) {
	obj := stored()
	obj.Annotations[v1alpha1.AnnotationWritten] = `{"as":`
	mark, marked := ownership.Read(obj)
	assert.True(t, marked)
	assert.True(t, mark.Retain)
}

func TestHalfOfTheMarkersLetOnlyTheOwnerTakeAnOutputBack(t *testing.T) {
	const hub = ownership.Installation("hub-1")
	whole, _ := ownership.Read(stored())
	replaceLabels := func(obj *metav1.ObjectMeta) { obj.Labels = map[string]string{"a": "b"} }
	replaceAnnotations := func(obj *metav1.ObjectMeta) { obj.Annotations = map[string]string{"a": "b"} }
	for name, tc := range map[string]struct {
		replace, edit func(*metav1.ObjectMeta)
		reclaimed     bool
	}{
		"labels replaced":      {replaceLabels, func(*metav1.ObjectMeta) {}, true},
		"annotations replaced": {replaceAnnotations, func(*metav1.ObjectMeta) {}, true},
		"both replaced":        {replaceLabels, replaceAnnotations, false},
		"carried elsewhere":    {replaceLabels, func(obj *metav1.ObjectMeta) { obj.Namespace = "team-b" }, false},
		"another rule's":       {replaceLabels, func(obj *metav1.ObjectMeta) { obj.Annotations[v1alpha1.AnnotationOwner] = "Secret/a/b" }, false},
		"another hub's":        {replaceAnnotations, func(obj *metav1.ObjectMeta) { obj.Labels[v1alpha1.LabelInstallation] = "hub-2" }, false},
		"another kind":         {replaceAnnotations, func(obj *metav1.ObjectMeta) { obj.Labels[v1alpha1.LabelOutput] = v1alpha1.OutputToken }, false},
	} {
		t.Run(name, func(t *testing.T) {
			obj := stored()
			tc.replace(obj)
			tc.edit(obj)
			_, reclaimed := hub.Reclaims(obj, whole.Owner, v1alpha1.OutputCopy)
			assert.Equal(t, tc.reclaimed, reclaimed)
			_, mayDelete := hub.Owns(obj, v1alpha1.OutputCopy)
			assert.False(t, mayDelete)
		})
	}

	obj := stored()
	replaceLabels(obj)
	mark, _ := hub.Reclaims(obj, whole.Owner, v1alpha1.OutputCopy)
	assert.Equal(t, whole, mark)
}
