package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// The stored sets have no Crossplane claim, and no cluster in the middle of a move. Users' cluster Secrets do, so this text must stay readable.
func TestAStoredRecordOfAPausedClaimIsRead(t *testing.T) {
	const stored = `{"composite":{"name":"shop","claimNamespace":"team-a"},"pausedFor":"Move"}`
	record := cluster.RecordOf(&metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationRegistration: stored}})
	assert.Equal(t, cluster.Record{Composite: &cluster.Composite{Name: "shop", ClaimNamespace: "team-a"}, PausedFor: cluster.PausedForMove}, record)
}
