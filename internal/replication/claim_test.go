package replication_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

func TestASelectorDoesNotTellATenantWhoRefusesIt(t *testing.T) {
	tenant := loaded("a", v1alpha1.Shape{})
	tenant.Policy = access.Policy{}
	claim, _ := tenant.Claim(dest)
	assert.False(t, claim.Hidden)
	require.ErrorContains(t, claim.Err, "team", "a namespace that the rule names is no secret")

	tenant.Targets[0].Namespaces, _ = selector.New(&v1alpha1.Selector{Names: []v1alpha1.Pattern{"*"}})
	claim, _ = tenant.Claim(dest)
	assert.True(t, claim.Hidden)
	assert.Equal(t, v1alpha1.ReasonNotAllowed, refusal.ReasonOf(claim.Err))
	assert.NotContains(t, claim.Err.Error(), "team")
}

func TestAnUnusableSelectorHidesNoLaterTarget(t *testing.T) {
	source := loaded("a", v1alpha1.Shape{})
	byLabel := source.Targets[0]
	byLabel.Namespaces, _ = selector.New(&v1alpha1.Selector{MatchLabels: map[string]string{"a": "b"}})
	source.Targets = []replication.Target{byLabel, source.Targets[0]}
	unlisted := replication.Destination{Cluster: dest.Cluster, Ref: dest.Ref, NamespaceErr: refusal.New(v1alpha1.ReasonNotWatched, "not listed")}

	claim, wanted := source.Claim(unlisted)
	assert.True(t, wanted)
	require.NoError(t, claim.Err)
	unlisted.Namespace = "other"
	claim, _ = source.Claim(unlisted)
	assert.Equal(t, unlisted.NamespaceErr, claim.Err, "what the selector might match is kept")
}
