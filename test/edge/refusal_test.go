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

func TestAnObjectThatTheEdgeRefuses(t *testing.T) {
	t.Parallel()
	const password = "correct-horse-battery"
	s := newSite(t, "picky", shop)
	policy := ref{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", s.name}
	binding := ref{policy.apiVersion, "ValidatingAdmissionPolicyBinding", "", s.name}
	refused, accepted := s.ref("v1", "Secret", "refused"), s.ref("v1", "Secret", "accepted")
	service, sales := s.ref("v1", "Service", "till"), s.configMap("sales")
	content := `stringData: {password: ` + password + `}`

	s.edge.create(namespace(s.name), ``)
	s.edge.create(policy, `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE], resourceNames: [refused]}]},
		validations: [{expression: "false", messageExpression: "'too weak: ' + string(object.data.password)"}]}`)
	s.edge.create(binding, `spec: {policyName: picky, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: picky}}}}`)
	eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, shop.Client.Create(t.Context(), refused.with(t, content), client.DryRunAll), "too weak")
	})
	s.configure(`upSyncNamespace: edge-picky, upSyncedResources: [{kind: ConfigMap, namespace: $site, name: "*"}],
		downSyncedResources: [{kind: Secret, namespace: $site, name: "*"}, {kind: Service, namespace: $site, name: "*"}]`)
	s.connect()
	s.hub.create(refused, content)
	problem := s.awaitProblem("refused", v1alpha1.ReasonFailed)

	t.Run("is named upstream with its error, less its data", func(t *testing.T) {
		assert.Equal(t, "Down Secret picky", fmt.Sprint(problem.Direction, " ", problem.Kind, " ", problem.Namespace))
		assert.Contains(t, problem.Message, "too weak")
		for _, leak := range []string{password, base64.StdEncoding.EncodeToString([]byte(password))} {
			assert.NotContains(t, problem.Message+s.agent().Logs(), leak)
		}
	})

	t.Run("stops no other", func(t *testing.T) {
		s := s.in(t)
		s.hub.create(accepted, content)
		s.hub.create(service, `spec: {ports: [{port: 80}]}`)
		s.edge.create(sales, ``)
		s.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) {
			assert.Equal(c, []int32{2, 1, 1}, []int32{status.DownSynced, status.UpSynced, status.ProblemCount})
		})
		s.edge.get(accepted)
	})

	t.Run("shows in status", func(t *testing.T) {
		table, told, _ := s.in(t).kubeferry("status")
		assert.Regexp(t, `picky +False +Failed +2 +1 +1 `, table, told)
		assert.Contains(t, table+told, "too weak")

		var status explain.Status
		encoded, told, _ := s.in(t).kubeferry("status", "-o", "json")
		require.NoError(t, json.Unmarshal([]byte(encoded), &status), told)
		var problems []v1alpha1.SyncProblem
		for _, edge := range status.Edges {
			problems = append(problems, edge.Problems...)
		}
		assert.Contains(t, problems, problem)
	})

	t.Run("shows in explain, as do the others", func(t *testing.T) {
		s := s.in(t)
		for _, c := range []struct {
			user             []byte
			kind, name, want string
		}{
			{s.user, "Secret", "picky/refused", "too weak"},
			{s.user, "Secret", "picky/accepted", "Synced: it goes to edge picky as Secret picky/accepted"},
			{s.user, "Service", "picky/till", "Synced: it goes to edge picky as Service picky/till"},
			{s.user, "ConfigMap", "edge-picky/picky.sales", "it is upsynced from picky/sales on edge picky"},
			{shop.TokenKubeconfig(), "Secret", "picky/accepted", "it is downsynced from picky/accepted"},
			{shop.TokenKubeconfig(), "Service", "picky/till", "it is downsynced from picky/till"},
		} {
			s.user = c.user
			answer, told, err := s.kubeferry("explain", "--kind", c.kind, c.name)
			require.NoError(t, err, told)
			assert.Contains(t, answer, c.want)
			assert.NotContains(t, answer, explain.ReasonCRDsMissing)
		}
	})

	t.Run("lands once the edge takes it", func(t *testing.T) {
		s := s.in(t)
		s.edge.remove(binding)
		s.edge.await(refused)
		s.awaitCounts(3, 1)
	})
}
