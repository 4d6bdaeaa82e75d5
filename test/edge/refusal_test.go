package edge

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/explain"
)

func TestObjectRejectedByEdge(t *testing.T) {
	t.Parallel()
	const password = "correct-horse-battery"
	env := newEnv(t, "picky", sharedEdge)
	policy := ref{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", env.name}
	binding := ref{policy.apiVersion, "ValidatingAdmissionPolicyBinding", "", env.name}
	refused, accepted := env.ref("v1", "Secret", "refused"), env.ref("v1", "Secret", "accepted")
	service, sales := env.ref("v1", "Service", "till"), env.configMap("sales")
	content := `stringData: {password: ` + password + `}`

	env.edge.create(namespace(env.name), ``)
	env.edge.create(policy, `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE], resourceNames: [refused]}]},
		validations: [{expression: "false", messageExpression: "'too weak: ' + string(object.data.password)"}]}`)
	env.edge.create(binding, `spec: {policyName: picky, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: picky}}}}`)
	eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, sharedEdge.Client.Create(t.Context(), refused.object(t, content), client.DryRunAll), "too weak")
	})
	env.setSpec(`upSyncNamespace: edge-picky, upSyncedResources: [{kind: ConfigMap, namespace: $name, name: "*"}],
		downSyncedResources: [{kind: Secret, namespace: $name, name: "*"}, {kind: Service, namespace: $name, name: "*"}]`)
	env.connect()
	env.hub.create(refused, content)
	problem := env.awaitProblem("refused", v1alpha1.ReasonFailed, "too weak")

	t.Run("is reported upstream with the error, but without its data", func(t *testing.T) {
		assert.Equal(t, "Down Secret picky", fmt.Sprint(problem.Direction, " ", problem.Kind, " ", problem.Namespace))
		for _, leak := range []string{password, base64.StdEncoding.EncodeToString([]byte(password))} {
			assert.NotContains(t, problem.Message+env.agent().Logs(), leak)
		}
	})

	t.Run("does not block other objects", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.create(accepted, content)
		env.hub.create(service, `spec: {ports: [{port: 80}]}`)
		env.edge.create(sales, ``)
		env.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) {
			assert.Equal(c, []int32{2, 1, 1}, []int32{status.DownSynced, status.UpSynced, status.ProblemCount})
		})
		env.edge.get(accepted)
	})

	t.Run("shows in status", func(t *testing.T) {
		table, stderr, _ := env.forSubtest(t).kubeferry("status")
		assert.Regexp(t, `picky +False +Failed +2 +1 +1 `, table, stderr)
		assert.Contains(t, table+stderr, "too weak")

		var status explain.Status
		encoded, stderr, _ := env.forSubtest(t).kubeferry("status", "-o", "json")
		require.NoError(t, json.Unmarshal([]byte(encoded), &status), stderr)
		var problems []v1alpha1.SyncProblem
		for _, edge := range status.Edges {
			problems = append(problems, edge.Problems...)
		}
		assert.Contains(t, problems, problem)
	})

	t.Run("shows in explain, as do the others", func(t *testing.T) {
		env := env.forSubtest(t)
		for _, c := range []struct {
			userKubeconfig   []byte
			kind, name, want string
		}{
			{env.userKubeconfig, "Secret", "picky/refused", "too weak"},
			{env.userKubeconfig, "Secret", "picky/accepted", "Synced: it goes to edge picky as Secret picky/accepted"},
			{env.userKubeconfig, "Service", "picky/till", "Synced: it goes to edge picky as Service picky/till"},
			{env.userKubeconfig, "ConfigMap", "edge-picky/picky.sales", "it is upsynced from picky/sales on edge picky"},
			{sharedEdge.TokenKubeconfig(), "Secret", "picky/accepted", "it is downsynced from picky/accepted"},
			{sharedEdge.TokenKubeconfig(), "Service", "picky/till", "it is downsynced from picky/till"},
		} {
			env.userKubeconfig = c.userKubeconfig
			answer, stderr, err := env.kubeferry("explain", "--kind", c.kind, c.name)
			require.NoError(t, err, stderr)
			assert.Contains(t, answer, c.want)
			assert.NotContains(t, answer, explain.ReasonCRDsMissing)
		}
	})

	t.Run("is synced once the edge accepts it", func(t *testing.T) {
		env := env.forSubtest(t)
		env.edge.delete(binding)
		env.edge.await(refused)
		env.awaitCounts(3, 1)
	})
}
