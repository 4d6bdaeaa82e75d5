package chaos

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/internal/edge/enroll"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

var sharedFlags = []string{"--verbose", "--watch-silence-timeout=3s"}

// replica is one operator process. Each reaches the hub through its own proxy.
type replica struct {
	*testbed.Operator
	proxy *proxy
}

func (env *testEnv) startReplicas(management *testbed.Hub) {
	token := env.clusters[hub].token(env.t, operatorNS, testbed.OperatorAccount)
	for i := range env.replicas {
		p := env.addProxy(hub)
		env.replicas[i] = replica{proxy: p, Operator: management.NewOperator(env.t, testbed.OperatorOptions{
			Kubeconfig: kubeconfig(env.t, p.url, p.ca, token),
			Flags:      append([]string{"--leader-elect", "--annotations=mittwald", "--probe-interval=2s"}, sharedFlags...),
		})}
	}
}

func (r replica) isLeader(env *testEnv) bool {
	metrics, err := r.Metrics(env.t.Context())
	return err == nil && strings.Contains(metrics, `leader_election_master_status{name="kubeferry"} 1`)
}

// awaitLeader waits until one replica is the leader, and returns both replicas.
func (env *testEnv) awaitLeader() (leader, standby replica) {
	env.await("a leader", func() bool {
		env.restartExitedReplicas()
		leader, standby = env.replicas[0], env.replicas[1]
		if leader.isLeader(env) {
			return true
		}
		leader, standby = standby, leader
		return leader.isLeader(env)
	})
	return leader, standby
}

// restartExitedReplicas restarts replicas as a kubelet would. It fails the test if the agent has exited, or if a replica has
// exited for any reason but a lost lease.
func (env *testEnv) restartExitedReplicas() {
	require.True(env.t, env.agent.current().Running(), "the agent has exited")
	for _, r := range env.replicas {
		if ended := r.Process(); !ended.Running() {
			require.Contains(env.t, ended.Logs(), "leader election lost", "a replica has exited")
			env.t.Log("    a replica has lost its lease, and is started again")
			require.NoError(env.t, r.Restart(env.t.Context()))
		}
	}
}

// agent is the edge agent. It runs with the permissions that edge-sync grants it in both clusters.
type agent struct {
	spec process.Spec
	runs []*process.Process
}

func (env *testEnv) installAgent() {
	t, dir := env.t, env.t.TempDir()
	binary, err := programs.Kubeferry(t.Context())
	require.NoError(t, err)
	environ, manifest := []string{"HOME=" + dir}, filepath.Join(dir, "edge.yaml")
	register, err := process.Start(process.Spec{Path: binary, Env: environ, Args: []string{
		"edge-sync", edgeName, "--syncer-image=kubeferry", "-o", manifest, "--kubeconfig", env.clusters[hub].KubeconfigPath(),
	}})
	require.NoError(t, err)
	require.NoError(t, register.Wait(t.Context()))
	_, err = env.clusters[west].Kubectl(t.Context(), "apply", "-f", manifest)
	require.NoError(t, err)

	writeKubeconfig := func(cluster int, namespace, name string) string {
		c, path := env.clusters[cluster], filepath.Join(dir, clusterNames[cluster])
		require.NoError(t, os.WriteFile(path, kubeconfig(t, c.proxy.url, c.proxy.ca, c.token(t, namespace, name)), 0o600))
		return path
	}
	env.agent.spec = process.Spec{Path: binary, Env: environ, Args: append([]string{
		"agent", "--name", edgeName,
		"--from-kubeconfig", writeKubeconfig(hub, enroll.AccountNamespace, edgeName),
		"--to-kubeconfig", writeKubeconfig(west, enroll.AgentNamespace(edgeName), "kubeferry-agent"),
	}, sharedFlags...)}
	env.startAgent()
	t.Cleanup(func() {
		assert.NoError(t, env.agent.current().Stop())
		if t.Failed() {
			t.Logf("last lines of the agent's log:\n%s", tail(env.agent.logs()))
		}
	})
}

func (env *testEnv) startAgent() {
	run, err := process.Start(env.agent.spec)
	require.NoError(env.t, err)
	env.agent.runs = append(env.agent.runs, run)
}

func (a *agent) current() *process.Process { return a.runs[len(a.runs)-1] }

func (a *agent) logs() string {
	var logs strings.Builder
	for _, run := range a.runs {
		logs.WriteString(run.Logs())
	}
	return logs.String()
}
