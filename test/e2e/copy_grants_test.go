package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// copyPull is the TLS Secret "tls" of one tenant, which another pulls through a grant.
type copyPull struct {
	owner, reader *scene
	grant, rule   copyRule
	source, made  *corev1.Secret
}

func (s *scene) copyPullGranted() copyPull {
	s.t.Helper()
	p := copyPull{owner: s.ruleTenant(), reader: s.ruleTenant()}
	p.source = p.owner.copyTLSSource()
	p.grant = p.owner.ruleGrant(`{sources: [{name: tls}], allowedNamespaces: [{name: %s}]}`, p.reader.home)
	p.rule = p.reader.rulePull(`{source: {namespace: %s, name: tls}, deletion: {policy: Retain}}`, p.owner.home)
	p.made = s.copyAwait(p.source, p.reader.home, "tls")
	return p
}

// copyHolds are the states in which a rule with Retain would leave its copy alone, were no permission withdrawn.
var copyHolds = map[string]func(*scene, copyRule){
	"retains": func(*scene, copyRule) {},
	"is suspended": func(s *scene, rule copyRule) {
		s.patch(rule, `spec: {suspend: true}`)
		s.ruleAwaitReason(rule, v1alpha1.ReasonSuspended)
	},
	"is gone, and has left the copy behind": func(s *scene, rule copyRule) {
		s.delete(rule)
		s.copyCatchUp()
	},
}

func TestCopyGrants(t *testing.T) {
	t.Parallel()

	run(t, "a pull is refused until a grant lists both its source and its namespace", func(t *testing.T, s *scene) {
		owner, reader := s.ruleTenant(), s.ruleTenant()
		source := owner.copyTLSSource()
		owner.ruleGrant(`{sources: [{name: other}, {kind: ConfigMap, name: tls}], allowedNamespaces: [{name: %s}]}`, reader.home)
		reader.ruleGrant(`{sources: [{name: tls}], allowedNamespaces: [{name: ".*"}]}`)
		grant := owner.ruleGrant(`{sources: [{name: tls}], allowedNamespaces: [{name: tenant}]}`)
		rule := reader.rulePull(`source: {namespace: %s, name: tls}`, owner.home)
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNotAllowed), "ReplicationSourceConfig")
		assert.Nil(t, s.ruleAwaitCounts(rule, 1, 0).Source, "whether the source exists is not the reader's to know")
		s.copyAssertAbsent(reader.home, "tls")

		s.patch(grant, `spec: {allowedNamespaces: [{name: "tenant-.*"}]}`)
		s.copyAwait(source, reader.home, "tls")
		s.ruleAwaitVersion(rule, source)
		s.assertUntouched(source)
	})

	run(t, "no grant is needed in the source's own namespace, or in a trusted one", func(_ *testing.T, s *scene) {
		owner := s.ruleTenant()
		source := owner.copySource("db")
		owner.rulePull(`{source: {name: db}, targets: [{name: copy}]}`)
		s.rulePull(`source: {namespace: %s, name: db}`, owner.home)
		s.copyAwait(source, owner.home, "copy")
		s.copyAwait(source, s.home, "db")
	})

	run(t, "a grant's status follows its sources", func(_ *testing.T, s *scene) {
		grant := s.ruleGrant(`{sources: [{name: db}], allowedNamespaces: [{name: a}]}`)
		s.ruleAwaitReason(grant, v1alpha1.ReasonSourceGone)
		source := s.copySource("db")
		s.ruleAwaitReason(grant, v1alpha1.ReasonGranted)

		s.copyRotate(source)
		copyAwaitObject(s, s.home, grant.GetName(), func(c *assert.CollectT, grant *v1alpha1.ReplicationSourceConfig) {
			assert.Equal(c, []v1alpha1.GrantedSourceStatus{{
				LocalSource:  v1alpha1.LocalSource{Kind: "Secret", Name: "db"},
				SourceStatus: v1alpha1.SourceStatus{Found: true, Version: source.ResourceVersion},
			}}, grant.Status.Sources)
		})
	})

	run(t, "a grant of tls.crt never lets tls.key out", func(t *testing.T, s *scene) {
		source, reader := s.copyTLSSource(), s.ruleTenant()
		s.ruleGrant(`{sources: [{name: tls, keys: [tls.crt]}], allowedNamespaces: [{name: %s}]}`, reader.home)
		rule := reader.rulePull(`{source: {namespace: %s, name: tls}, targets: [{name: all}, {name: key, keys: [{from: tls.key, to: tls.crt}]}]}`, s.home)

		made := s.awaitSecret(reader.home, "all")
		assert.Equal(t, map[string][]byte{"tls.crt": source.Data["tls.crt"]}, made.Data)
		assert.Equal(t, corev1.SecretTypeOpaque, made.Type)
		s.ruleAwaitCounts(rule, 2, 1)
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNotAllowed), "tls.key")
		assert.Equal(t, []string{"all"}, s.secretNames(reader.home))
	})

	for state, hold := range copyHolds {
		run(t, "a withdrawn grant removes the copy of a rule that "+state, func(_ *testing.T, s *scene) {
			p := s.copyPullGranted()
			hold(s, p.rule)
			s.copyAssertKept(p.made)

			s.delete(p.grant)
			s.awaitGone(p.made)
			s.assertUntouched(p.source)
		})

		run(t, "a grant narrowed to tls.crt takes tls.key from a rule that "+state, func(t *testing.T, s *scene) {
			p := s.copyPullGranted()
			hold(s, p.rule)

			s.patch(p.grant, `spec: {sources: [{name: tls, keys: [tls.crt]}]}`)
			s.copyAwaitNoPrivateKey(p.made)
			if state == "retains" {
				assert.Equal(t, map[string][]byte{"tls.crt": p.source.Data["tls.crt"]}, s.awaitSecret(p.reader.home, "tls").Data)
			}
		})
	}

	run(t, "a suspended grant holds its copies, and still takes back what is struck from it", func(_ *testing.T, s *scene) {
		p := s.copyPullGranted()
		s.patch(p.grant, `spec: {suspend: true}`)
		s.ruleAwaitReason(p.rule, v1alpha1.ReasonSuspended)
		s.patch(p.source, `stringData: {tls.crt: renewed}`)
		s.copyCatchUp()
		s.assertUntouched(p.made)

		s.patch(p.grant, `spec: {sources: [{name: tls, keys: [tls.crt]}]}`)
		s.copyAwaitNoPrivateKey(p.made)
	})

	run(t, "beside a suspended grant, a narrower one serves new copies and takes nothing from the old", func(t *testing.T, s *scene) {
		p := s.copyPullGranted()
		s.patch(p.grant, `spec: {suspend: true}`)
		s.ruleAwaitReason(p.rule, v1alpha1.ReasonSuspended)
		p.owner.ruleGrant(`{sources: [{name: tls, keys: [tls.crt]}], allowedNamespaces: [{name: "tenant-.*"}]}`)
		reader := s.ruleTenant()
		reader.rulePull(`source: {namespace: %s, name: tls}`, p.owner.home)

		assert.Equal(t, map[string][]byte{"tls.crt": p.source.Data["tls.crt"]}, s.awaitSecret(reader.home, "tls").Data)
		s.copyCatchUp()
		s.ruleAwaitReason(p.rule, v1alpha1.ReasonSuspended)
		s.assertUntouched(p.made)
	})

	run(t, "a grant with a broken pattern holds its copies, and an empty one removes them", func(_ *testing.T, s *scene) {
		p := s.copyPullGranted()
		s.patch(p.grant, `spec: {allowedNamespaces: [{name: "tenant-("}]}`)
		s.ruleAwaitProblem(p.grant, v1alpha1.ReasonInvalidSpec)
		s.ruleAwaitReason(p.rule, v1alpha1.ReasonInvalidSpec)
		s.assertUntouched(p.made)

		s.patch(p.grant, `spec: {allowedNamespaces: []}`)
		s.awaitGone(p.made)
	})

	run(t, "forged markers grant no read", func(t *testing.T, s *scene) {
		p, forger := s.copyPullGranted(), s.ruleTenant()
		rule := forger.rulePull(`{source: {namespace: %s, name: tls}, targets: [{name: own}], adopt: true}`, p.owner.home)
		for name, owner := range map[string]copyRule{"own": rule, "tls": p.rule} {
			forged := newSecret(forger.home, name, map[string]string{"tls.crt": "", "tls.key": ""})
			forged.Type, forged.Labels, forged.Annotations = p.made.Type, p.made.Labels, p.made.Annotations
			forged.Annotations[v1alpha1.AnnotationOwner] = owner.GetKind() + "/" + keyOf(owner)
			s.create(forged)
		}
		s.ruleAwaitReason(rule, v1alpha1.ReasonNotAllowed)

		s.patch(p.source, `stringData: {tls.crt: renewed}`)
		s.copyAwait(p.source, p.reader.home, "tls")
		s.copyCatchUp()
		requests, err := s.hub.Requests()
		require.NoError(t, err)
		assert.Empty(t, requests.For("secrets").Writes().Where(func(r testbed.Request) bool { return r.Namespace == forger.home && r.Verb != "delete" }))
	})
}

// copyAwaitNoPrivateKey waits until a copy has lost tls.key, or has gone.
func (s *scene) copyAwaitNoPrivateKey(made *corev1.Secret) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		var current corev1.Secret
		require.NoError(c, client.IgnoreNotFound(s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(made), &current)))
		assert.NotContains(c, current.Data, corev1.TLSPrivateKeyKey)
	})
}
