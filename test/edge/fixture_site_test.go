package edge

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

const image = "kubeferry:test"

// site is one edge. Its name is also that of the namespace that its test works in.
type site struct {
	t         *testing.T
	name, dir string
	hub, edge admin
	// user is the kubeconfig of whoever runs the commands upstream.
	user []byte
	// toEdge, if set, stands between the agent and the edge.
	toEdge *proxy
	// agents is shared with the subtests.
	agents *[]*process.Process
}

func newSite(t *testing.T, name string, edge *testbed.Cluster) *site {
	s := &site{t: t, name: name, dir: t.TempDir(), hub: admin{hub, t}, edge: admin{edge, t}, user: hub.TokenKubeconfig(), agents: new([]*process.Process)}
	t.Cleanup(func() {
		for _, agent := range *s.agents {
			if agent.Running() {
				assert.NoError(t, agent.Stop())
			}
			if t.Failed() {
				t.Logf("the log of agent %s ends:\n%s", name, process.Tail(agent.Logs(), 40))
			}
		}
	})
	return s
}

// in returns the site for the use of a subtest.
func (s *site) in(t *testing.T) *site {
	sub := *s
	sub.t, sub.hub.t, sub.edge.t = t, t, t
	return &sub
}

// openSite starts a site on the shop, and waits until it is in sync.
func openSite(t *testing.T, name, spec string) *site {
	s := newSite(t, name, shop)
	s.configure(spec)
	s.connect()
	s.awaitReady()
	return s
}

func (s *site) ref(apiVersion, kind, name string) ref { return ref{apiVersion, kind, s.name, name} }

func (s *site) configMap(name string) ref { return s.ref("v1", "ConfigMap", name) }

func (s *site) config() ref {
	return ref{v1alpha1.GroupVersion.String(), v1alpha1.KindEdgeSyncConfig, "", s.name}
}

// configure makes the site's config, or replaces the fields that are given. $site stands for its name.
func (s *site) configure(spec string) {
	s.t.Helper()
	if spec = "spec: {" + strings.ReplaceAll(spec, "$site", s.name) + "}"; s.hub.lacks(s.config()) {
		s.hub.create(s.config(), spec)
	} else {
		s.hub.patch(s.config(), spec)
	}
}

func (s *site) write(name string, content []byte) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.WriteFile(path, content, 0o600))
	return path
}

// kubeferry runs a command as the user, and returns both its streams.
func (s *site) kubeferry(args ...string) (stdout, stderr string, err error) {
	s.t.Helper()
	var out, problems bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), binary, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "KUBECONFIG=" + s.write("user", s.user)}
	cmd.Stdout, cmd.Stderr = &out, &problems
	err = cmd.Run()
	return out.String(), problems.String(), err
}

// register runs edge-sync, and returns the manifest and what the user is told.
func (s *site) register(flags ...string) (manifest, told string) {
	s.t.Helper()
	_, told, err := s.kubeferry(append([]string{"edge-sync", s.name, "--syncer-image", image, "-o", "edge.yaml"}, flags...)...)
	require.NoError(s.t, err, told)
	written, err := os.ReadFile(filepath.Join(s.dir, "edge.yaml"))
	require.NoError(s.t, err)
	return string(written), told
}

// connect registers the site, applies its manifest on the edge, and starts its agent.
func (s *site) connect(flags ...string) {
	s.t.Helper()
	manifest, _ := s.register(flags...)
	s.edge.apply(manifest)
	s.startAgent()
}

func (s *site) agentNamespace() string { return "kubeferry-edge-" + s.name }

// upstreamKubeconfig is the one that the manifest has put on the edge.
func (s *site) upstreamKubeconfig() []byte {
	s.t.Helper()
	var secret corev1.Secret
	require.NoError(s.t, s.edge.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.agentNamespace(), Name: "upstream"}, &secret))
	return secret.Data["kubeconfig"]
}

// startAgent does a kubelet's job: it runs the Deployment's arguments, with its Secret and its account.
func (s *site) startAgent() {
	s.t.Helper()
	var deployment appsv1.Deployment
	require.NoError(s.t, s.edge.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.agentNamespace(), Name: "kubeferry-agent"}, &deployment))
	pod := deployment.Spec.Template.Spec
	require.Equal(s.t, "upstream", pod.Volumes[0].Secret.SecretName)
	s.write("kubeconfig", s.upstreamKubeconfig())
	own, err := s.edge.AccountKubeconfig(s.t.Context(), deployment.Namespace, pod.ServiceAccountName)
	require.NoError(s.t, err)
	if s.toEdge != nil {
		own = s.toEdge.reroute(own)
	}

	var args []string
	for _, arg := range pod.Containers[0].Args {
		args = append(args, strings.Replace(arg, pod.Containers[0].VolumeMounts[0].MountPath, s.dir, 1))
	}
	args = append(args, "--to-kubeconfig="+s.write("own", own), "--heartbeat-interval=1s")
	agent, err := process.Start(process.Spec{Path: binary, Args: args, Dir: s.dir, Env: []string{"HOME=" + s.dir}})
	require.NoError(s.t, err)
	*s.agents = append(*s.agents, agent)
}

func (s *site) agent() *process.Process { return (*s.agents)[len(*s.agents)-1] }

// asEdge returns a client that has the edge's credential upstream.
func (s *site) asEdge() client.Client {
	s.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(s.upstreamKubeconfig())
	require.NoError(s.t, err)
	c, err := client.New(config, client.Options{Scheme: testbed.Scheme, Mapper: hub.Client.RESTMapper()})
	require.NoError(s.t, err)
	return c
}

// awaitStatus waits for a status of the current spec that passes check.
func (s *site) awaitStatus(check func(*assert.CollectT, v1alpha1.EdgeSyncConfigStatus)) v1alpha1.EdgeSyncConfigStatus {
	s.t.Helper()
	var config v1alpha1.EdgeSyncConfig
	eventually(s.t, func(c *assert.CollectT) {
		config = v1alpha1.EdgeSyncConfig{}
		require.NoError(c, hub.Client.Get(s.t.Context(), client.ObjectKey{Name: s.name}, &config))
		require.Equal(c, config.Generation, config.Status.ObservedGeneration)
		check(c, config.Status)
	})
	return config.Status
}

func (s *site) awaitReason(reason v1alpha1.Reason) v1alpha1.EdgeSyncConfigStatus {
	s.t.Helper()
	return s.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		require.NotNil(c, ready)
		assert.EqualValues(c, reason, ready.Reason, ready.Message)
		assert.Equal(c, reason == v1alpha1.ReasonSynced, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
	})
}

func (s *site) awaitReady() { s.t.Helper(); s.awaitReason(v1alpha1.ReasonSynced) }

// awaitCounts waits until so many objects are in sync, and nothing else is to be done.
func (s *site) awaitCounts(down, up int32) {
	s.t.Helper()
	s.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) {
		assert.Equal(c, []int32{down, up}, []int32{status.DownSynced, status.UpSynced})
		assert.True(c, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady), status.Conditions)
	})
}

// awaitProblem waits for the status to list a name with a reason.
func (s *site) awaitProblem(name string, reason v1alpha1.Reason) (problem v1alpha1.SyncProblem) {
	s.t.Helper()
	s.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) {
		i := slices.IndexFunc(status.Problems, func(p v1alpha1.SyncProblem) bool { return p.Name == name && p.Reason == reason })
		require.GreaterOrEqual(c, i, 0, "no %s for %s in %v", reason, name, status.Problems)
		problem = status.Problems[i]
	})
	return problem
}

// awaitHeartbeats gives the agent the time to do what it should not, by its own clock.
func (s *site) awaitHeartbeats(count int) {
	s.t.Helper()
	seen := sets.New[int64]()
	s.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) {
		require.NotNil(c, status.LastSyncerHeartbeatTime)
		assert.Greater(c, seen.Insert(status.LastSyncerHeartbeatTime.Unix()).Len(), count)
	})
}

// requests returns what the agent has asked of each side.
func (s *site) requests() (upstream, onEdge testbed.Requests) {
	s.t.Helper()
	upstream, upstreamErr := hub.RequestsBy("system:serviceaccount:kubeferry-edges:" + s.name)
	onEdge, edgeErr := s.edge.RequestsBy(fmt.Sprintf("system:serviceaccount:%s:kubeferry-agent", s.agentNamespace()))
	require.NoError(s.t, errors.Join(upstreamErr, edgeErr))
	return upstream, onEdge
}

// writes returns the agent's writes on both sides, less its heartbeats and its questions about its own rights.
func (s *site) writes() (upstream, onEdge testbed.Requests) {
	s.t.Helper()
	counts := func(r testbed.Request) bool {
		return r.Resource != "edgesyncconfigs" && r.Resource != "selfsubjectrulesreviews"
	}
	upstream, onEdge = s.requests()
	return upstream.Writes().Where(counts), onEdge.Writes().Where(counts)
}

// assertQuiet checks that the agent writes nothing but its heartbeat, from before meanwhile is called until a while after.
func (s *site) assertQuiet(meanwhile func()) {
	s.t.Helper()
	s.awaitHeartbeats(2)
	upstreamBefore, edgeBefore := s.writes()
	meanwhile()
	s.awaitHeartbeats(4)
	upstream, onEdge := s.writes()
	assert.Empty(s.t, upstream[len(upstreamBefore):], "writes upstream")
	assert.Empty(s.t, onEdge[len(edgeBefore):], "writes on the edge")
}

func (s *site) assertNothingForbidden() {
	s.t.Helper()
	upstream, onEdge := s.requests()
	assert.NotEmpty(s.t, upstream, "the agent must use its own account upstream")
	assert.NotEmpty(s.t, onEdge, "the agent must use its own account on the edge")
	assert.Empty(s.t, slices.Concat(upstream, onEdge).Forbidden())
}

func deletes(requests testbed.Requests) testbed.Requests {
	return requests.Where(func(r testbed.Request) bool { return r.Verb == "delete" })
}
