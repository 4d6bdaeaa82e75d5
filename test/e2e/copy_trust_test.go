package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyTrust(t *testing.T) {
	t.Parallel()

	run(t, "a tenant writes to another namespace only once that accepts it", func(t *testing.T, s *scene) {
		tenant, team := s.ruleTenant(), s.namespace("team")
		source := tenant.copySource("db")
		s.copyAccept(team, "tenant, other")
		rule := tenant.rulePush(`{source: {name: db}, targets: [{namespace: %s}]}`, team)
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNotAllowed), v1alpha1.AnnotationAcceptFrom)
		s.copyAssertAbsent(team, "db")

		s.copyAccept(team, "other, tenant-.*")
		s.copyAwait(source, team, "db")
	})

	run(t, "a tenant neither writes to a trusted namespace nor creates one of any sort", func(t *testing.T, s *scene) {
		tenant, missing := s.ruleTenant(), newNamespace(uniqueName("team"), nil)
		tenant.copySource("db")
		s.copyAccept(s.home, ".*")
		rule := tenant.rulePush(`{source: {name: db}, targets: [{namespace: %s}, {namespace: %s, createNamespace: true}]}`, s.home, missing.Name)

		for _, entry := range s.ruleAwaitCounts(rule, 2, 0).Targets {
			assert.Equal(t, v1alpha1.ReasonNotAllowed, entry.Phase)
		}
		s.copyAssertAbsent(s.home, "db")
		s.awaitGone(missing)
	})

	for state, hold := range copyHolds {
		run(t, "a withdrawn accept-from removes the copy of a rule that "+state, func(_ *testing.T, s *scene) {
			tenant, team := s.ruleTenant(), s.namespace("team")
			source := tenant.copySource("db")
			s.copyAccept(team, tenant.home)
			rule := tenant.rulePush(`{source: {name: db}, targets: [{namespace: %s}], deletion: {policy: Retain}}`, team)
			made := s.copyAwait(source, team, "db")
			hold(s, rule)
			s.copyAssertKept(made)

			s.patch(newNamespace(team, nil), `metadata: {annotations: null}`)
			s.awaitGone(made)
		})
	}

	run(t, "a tenant adopts in its own namespace alone", func(t *testing.T, s *scene) {
		tenant, other := s.ruleTenant(), s.ruleTenant()
		source, own, theirs := tenant.copySource("db"), tenant.copySource("own"), other.copySource("db")
		s.copyAccept(other.home, tenant.home)
		rule := tenant.rulePush(`{source: {name: db}, targets: [{name: own}, {namespace: %s}], adopt: true}`, other.home)

		assert.Equal(t, own.UID, s.copyAwait(source, tenant.home, "own").UID)
		s.ruleAwaitProblem(rule, v1alpha1.ReasonConflict)
		s.assertUntouched(theirs)
	})

	run(t, "only a trusted rule puts privileged metadata on a copy", func(t *testing.T, s *scene) {
		tenant := s.ruleTenant()
		for _, author := range []*scene{s, tenant} {
			s.patch(author.copySource("db"), `metadata: {labels: {%s: repository}, annotations: {argocd.argoproj.io/hook: Sync, kubeferry.dev/accept-from: a}}`, secretTypeLabel)
			author.rulePush(`{source: {name: db}, targets: [{name: copied}], copyAnnotations: [".*"]}`)
		}
		assert.Contains(t, s.awaitSecret(s.home, "copied").Labels, secretTypeLabel)
		made := s.awaitSecret(tenant.home, "copied")
		assert.Empty(t, copyUnmarked(made.Labels))
		assert.Empty(t, copyUnmarked(made.Annotations))
		assert.NotContains(t, made.Annotations, v1alpha1.AnnotationAcceptFrom)

		for _, metadata := range []string{`labels: {` + secretTypeLabel + `: repository}`, `annotations: {kubeferry.dev/accept-from: a}`} {
			spec := `{source: {name: db}, targets: [{name: ` + uniqueName("added") + `, ` + metadata + `}]}`
			s.ruleAwaitCounts(s.rulePush("%s", spec), 1, 1)
			s.ruleAwaitProblem(tenant.rulePush("%s", spec), v1alpha1.ReasonNotAllowed)
			s.ruleAwaitProblem(tenant.rulePull("%s", spec), v1alpha1.ReasonNotAllowed)
		}
		assert.Equal(t, []string{"copied", "db"}, s.secretNames(tenant.home))
	})

	run(t, "a tenant replicates no Role, RoleBinding or ServiceAccount", func(t *testing.T, s *scene) {
		tenant := s.ruleTenant()
		for kind, object := range map[string]client.Object{
			"Role":           &rbacv1.Role{ObjectMeta: named(tenant.home, "app")},
			"RoleBinding":    copyRoleBinding(tenant.home, "view"),
			"ServiceAccount": &corev1.ServiceAccount{ObjectMeta: named(tenant.home, "app")},
		} {
			s.create(object)
			rule := tenant.rulePush(`{source: {kind: %s, name: app}, targets: [{name: copy}]}`, kind)
			assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNotAllowed), "trusted")
			object.SetName("copy")
			s.awaitGone(object)
		}
	})
}
