package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"kubeferry.dev/kubeferry/test/testbed"
)

func TestUninstallingDeletesNothingAndHangsNothing(t *testing.T) {
	t.Parallel()
	s := newPrivateScene(t, testbed.Options{Controllers: true}, "--leader-elect=false")
	own := newSceneOn(t, s.hub, s.operator)
	own.home = testbed.OperatorNamespace

	install := func(s *scene) (registration, *corev1.Secret) {
		team := s.namespace("team")
		r := s.register(`{deletion: {gracePeriod: 0s}, replicateTo: [{namespace: %s}]}`, team)
		return r, s.awaitCopyOf(r.output, team)
	}
	inside, insideCopy := install(own)
	outside, outsideCopy := install(s)
	allKept := func() bool {
		for _, output := range []*corev1.Secret{inside.output, insideCopy, outside.output, outsideCopy} {
			if current, err := s.current(output); err != nil || current.GetUID() != output.UID {
				return false
			}
		}
		return true
	}

	// Without its account the operator could delete nothing even if it tried.
	account := &corev1.ServiceAccount{ObjectMeta: named(testbed.OperatorNamespace, testbed.OperatorAccount)}
	s.patch(account, `metadata: {finalizers: [example.com/hold]}`)
	namespace := newNamespace(testbed.OperatorNamespace, nil)
	s.delete(namespace)
	s.awaitGone(inside.sync, inside.source)
	s.catchUp()
	assert.True(t, allKept(), "an output went with the operator's namespace")

	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", "secretsynchronizers.kubeferry.dev")}
	s.delete(crd)
	s.awaitGone(crd)
	// With no kind left, there is no work by which to tell that the operator has caught up.
	assert.Never(t, func() bool { return !allKept() }, 3*time.Second, pollInterval, "an output went with the CRD")

	s.patch(account, `metadata: {finalizers: null}`)
	s.awaitGone(namespace)
	assert.True(t, allKept())
}
