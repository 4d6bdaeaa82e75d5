package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportSecretWaitsForTheRestOfABackup(t *testing.T) {
	t.Parallel()
	env := newImportEnv(newCopyEnv(t).testEnv, sharedSourceCluster.get(t))
	imp, secret := env.bootstrapAndImport()

	require.NoError(t, env.operator.Stop())
	env.delete(imp)
	env.restoreCopies(secret)
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitCopyDeadline(secret, time.Hour)

	env.createAgain(imp)
	env.awaitNoCopyDeadline(secret)
	assert.Equal(t, env.user("pod-lister"), env.userOf(t, secret))
	env.delete(imp)
	env.awaitGone(secret)
}
