package change_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

func TestAwaitRestore(t *testing.T) {
	now := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
	yesterday := now.Add(-24 * time.Hour)
	for name, tc := range map[string]struct {
		created, running time.Time
		grace            time.Duration
		// deadline is zero if the output does not wait.
		deadline time.Time
	}{
		"created with its marker":       {created: yesterday},
		"by a slow server":              {created: yesterday.Add(3 * time.Second)},
		"restored":                      {created: now, deadline: now.Add(time.Hour)},
		"long before the start":         {created: now.Add(-5 * time.Hour), deadline: now.Add(time.Hour)},
		"by a server that is ahead":     {created: now.Add(time.Minute), deadline: now.Add(61 * time.Minute)},
		"with a longer grace period":    {created: now, grace: 3 * time.Hour, deadline: now.Add(3 * time.Hour)},
		"with the deadline of a backup": {created: now, running: yesterday, deadline: now.Add(time.Hour)},
		"while it waits":                {created: now.Add(-time.Hour), running: now.Add(time.Minute), deadline: now.Add(time.Minute)},
		"once it has waited":            {created: now.Add(-time.Hour), running: now},
	} {
		t.Run(name, func(t *testing.T) {
			mark := ownership.Mark{Installation: "test", Output: v1alpha1.OutputCopy, Owner: ownership.Owner{Kind: "Rule", Namespace: "a", Name: "b"}, DeleteAfter: tc.running}
			mark.At, mark.Deletion = metav1.NewTime(yesterday), ownership.Deletion{Retain: true, Grace: metav1.Duration{Duration: tc.grace}}
			output := &corev1.Secret{}
			mark.Stamp(output)
			planner := change.Planner{Installation: "test", Now: now}

			c, waits := planner.AwaitRestore(output, tc.created, change.Cause{})
			require.Equal(t, !tc.deadline.IsZero(), waits)
			assert.Equal(t, tc.deadline, c.Mark.DeleteAfter)
			if c.Object != nil {
				assert.Equal(t, mark.Deletion, c.Mark.Deletion)
				planner.Now = now.Add(time.Second)
				again, _ := planner.AwaitRestore(c.Object, tc.created, change.Cause{})
				assert.Equal(t, change.None, again.Action)
			}
		})
	}
}

func TestAnOutputThatHasLostItsAnnotationsGetsATimeAgain(t *testing.T) {
	planner := change.Planner{Installation: "test", Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	want := change.Output{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "db"}}, Type: "copy", Owner: ownership.Owner{Kind: "Rule"}}
	created, err := planner.Put(want, nil)
	require.NoError(t, err)
	created.Object.SetAnnotations(nil)

	repaired, err := planner.Put(want, created.Object)
	require.NoError(t, err)
	assert.True(t, change.Restored(repaired.Mark, planner.Now.Add(time.Hour)))
}
