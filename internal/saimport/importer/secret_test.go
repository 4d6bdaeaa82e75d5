package importer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/internal/model/satoken"
)

func TestADebtLastsAsLongAsTheLongestToken(t *testing.T) {
	now, of := time.Now(), account{Cluster: "a", Namespace: "b", Name: "c"}
	var r record
	for _, life := range []time.Duration{24 * time.Hour, time.Hour, 2 * time.Hour} {
		r.replaceToken(&issued{terms: terms{account: of}, Token: satoken.Token{Expires: now.Add(life)}})
		assert.Empty(t, r.Debts)
	}
	r.dropToken()
	assert.Equal(t, []debt{{of, now.Add(24 * time.Hour)}}, r.Debts)
}
