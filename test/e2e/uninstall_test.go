package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"kubeferry.dev/kubeferry/test/testbed"
)

func TestUninstallKeepsOutputsAndCompletes(t *testing.T) {
	t.Parallel()
	env := newPrivateEnv(t, testbed.Options{Controllers: true}, "--leader-elect=false")
	own := newEnvOn(t, env.hub, env.operator)
	own.ns = testbed.OperatorNamespace

	install := func(env *testEnv) (registration, *corev1.Secret) {
		team := env.createNamespace("team")
		r := env.register(`{deletion: {gracePeriod: 0s}, replicateTo: [{namespace: %s}]}`, team)
		return r, env.awaitCopyOf(r.output, team)
	}
	inside, insideCopy := install(own)
	outside, outsideCopy := install(env)
	allKept := func() bool {
		for _, output := range []*corev1.Secret{inside.output, insideCopy, outside.output, outsideCopy} {
			if current, err := env.current(output); err != nil || current.GetUID() != output.UID {
				return false
			}
		}
		return true
	}

	// Without its account the operator could delete nothing even if it tried.
	account := &corev1.ServiceAccount{ObjectMeta: named(testbed.OperatorNamespace, testbed.OperatorAccount)}
	env.patch(account, `metadata: {finalizers: [example.com/hold]}`)
	namespace := newNamespace(testbed.OperatorNamespace, nil)
	env.delete(namespace)
	env.awaitGone(inside.sync, inside.source)
	env.awaitRegistrationSync()
	assert.True(t, allKept(), "an output was deleted with the operator's namespace")

	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", "secretsynchronizers.kubeferry.dev")}
	env.delete(crd)
	env.awaitGone(crd)
	// The CRDs are gone, so the test cannot create a rule to find out when the operator has caught up.
	assert.Never(t, func() bool { return !allKept() }, 3*time.Second, pollInterval, "an output was deleted with the CRD")

	env.patch(account, `metadata: {finalizers: null}`)
	env.awaitGone(namespace)
	assert.True(t, allKept())
}
