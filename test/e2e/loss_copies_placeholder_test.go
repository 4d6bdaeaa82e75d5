package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiesInPlaceholdersOutliveTheirSource(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	source, granted := env.createSource(env.ns, grantAnnotations("reflector", env.a)), env.createSource(env.ns, nil)
	grant := env.createGrant(`{sources: [{name: %s}], allowedNamespaces: [{name: %s}]}`, granted.Name, env.a)
	filled := env.awaitValue(env.a, env.createPlaceholder("reflector", env.a, source).Name, "1")
	throughGrant := env.awaitValue(env.a, env.createPlaceholder("reflector", env.a, granted).Name, "1")

	env.delete(source, granted)
	env.awaitReplicationSync()
	env.assertUnchanged(filled, throughGrant)
	require.False(t, t.Failed())
	env.awaitEvent(filled, v1alpha1.ReasonSourceGone)
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitReplicationSync()
	env.assertUnchanged(filled, throughGrant)

	env.delete(grant)
	env.awaitValue(env.a, throughGrant.Name, "")
	source.Data["v"] = []byte("2")
	env.createAgain(source)
	env.awaitValue(env.a, filled.Name, "2")
}

func TestCopiesInOpaquePlaceholdersOfARegistrySecretGetAWarning(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	source := newSecret(env.ns, "registry", map[string]string{corev1.DockerConfigJsonKey: `{"auths":{}}`})
	source.Type, source.Annotations = corev1.SecretTypeDockerConfigJson, grantAnnotations("reflector", env.a)
	env.create(source)
	placeholder := env.createPlaceholder("reflector", env.a, source)

	event := env.awaitEvent(placeholder, v1alpha1.ReasonTypeMismatch)
	assert.Equal(t, corev1.EventTypeWarning, event.Type)
	assert.Contains(t, event.Note, string(source.Type))
	assert.Equal(t, source.Data, env.awaitSecret(env.a, placeholder.Name).Data)
}
