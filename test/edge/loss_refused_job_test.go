package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestJobStaysIfItsReplacementIsRefused(t *testing.T) {
	t.Parallel()
	const work = `spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}`
	env := newSyncedEnv(t, "nojobs", `downSyncedResources: [{group: batch, kind: Job, namespace: $name, name: hook}]`)
	job, policy := env.ref("batch/v1", "Job", "hook"), ref{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", env.name}
	env.hub.create(job, work)
	before := env.edge.await(job)

	env.edge.create(policy, `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}],
			namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: nojobs}}},
		validations: [{expression: "false", message: no new jobs}]}`)
	env.edge.create(ref{policy.apiVersion, "ValidatingAdmissionPolicyBinding", "", env.name}, `spec: {policyName: nojobs, validationActions: [Deny]}`)
	eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, sharedEdge.Client.Create(t.Context(), job.object(t, work), client.DryRunAll), "no new jobs")
	})

	env.agent().Kill()
	env.hub.delete(job)
	env.hub.create(job, work)
	env.startAgent()
	env.awaitProblem("hook", v1alpha1.ReasonFailed, "no new jobs")
	assert.Equal(t, before.GetUID(), env.edge.get(job).GetUID())
}
