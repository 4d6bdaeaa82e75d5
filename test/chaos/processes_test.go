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

// replica is one of the operator's. Each has a proxy of its own to the hub.
type replica struct {
	*testbed.Operator
	proxy *proxy
}

func (w *world) startReplicas(management *testbed.Hub) {
	token := w.clusters[hub].token(w.t, home, testbed.OperatorAccount)
	for i := range w.replicas {
		p := w.addProxy(hub)
		w.replicas[i] = replica{proxy: p, Operator: management.NewOperator(w.t, testbed.OperatorOptions{
			Kubeconfig: kubeconfig(w.t, p.url, p.ca, token),
			Flags:      append([]string{"--leader-elect", "--annotations=mittwald", "--probe-interval=2s"}, sharedFlags...),
		})}
	}
}

func (r replica) leads(w *world) bool {
	metrics, err := r.Metrics(w.t.Context())
	return err == nil && strings.Contains(metrics, `leader_election_master_status{name="kubeferry"} 1`)
}

// roles waits until a replica leads.
func (w *world) roles() (leader, standby replica) {
	w.await("a leader", func() bool {
		w.supervise()
		leader, standby = w.replicas[0], w.replicas[1]
		if leader.leads(w) {
			return true
		}
		leader, standby = standby, leader
		return leader.leads(w)
	})
	return leader, standby
}

// supervise does as a kubelet would. The one good reason for a process to end by itself is a lease that it could not renew.
func (w *world) supervise() {
	require.True(w.t, w.agent.current().Running(), "the agent has ended")
	for _, r := range w.replicas {
		if ended := r.Process(); !ended.Running() {
			require.Contains(w.t, ended.Logs(), "leader election lost", "a replica has ended")
			w.t.Log("    a replica has lost its lease, and is started again")
			require.NoError(w.t, r.Restart(w.t.Context()))
		}
	}
}

// agent is the edge's, with the rights that edge-sync gives it on both sides.
type agent struct {
	spec process.Spec
	runs []*process.Process
}

func (w *world) installAgent() {
	t, dir := w.t, w.t.TempDir()
	binary, err := programs.Kubeferry(t.Context())
	require.NoError(t, err)
	env, manifest := []string{"HOME=" + dir}, filepath.Join(dir, "edge.yaml")
	register, err := process.Start(process.Spec{Path: binary, Env: env, Args: []string{
		"edge-sync", edgeName, "--syncer-image=kubeferry", "-o", manifest, "--kubeconfig", w.clusters[hub].KubeconfigPath(),
	}})
	require.NoError(t, err)
	require.NoError(t, register.Wait(t.Context()))
	_, err = w.clusters[west].Kubectl(t.Context(), "apply", "-f", manifest)
	require.NoError(t, err)

	loginFile := func(cluster int, namespace, name string) string {
		c, path := w.clusters[cluster], filepath.Join(dir, clusterNames[cluster])
		require.NoError(t, os.WriteFile(path, kubeconfig(t, c.proxy.url, c.proxy.ca, c.token(t, namespace, name)), 0o600))
		return path
	}
	w.agent.spec = process.Spec{Path: binary, Env: env, Args: append([]string{
		"agent", "--name", edgeName,
		"--from-kubeconfig", loginFile(hub, enroll.AccountNamespace, edgeName),
		"--to-kubeconfig", loginFile(west, enroll.AgentNamespace(edgeName), "kubeferry-agent"),
	}, sharedFlags...)}
	w.startAgent()
	t.Cleanup(func() {
		assert.NoError(t, w.agent.current().Stop())
		if t.Failed() {
			t.Logf("the agent's log ends:\n%s", tail(w.agent.logs()))
		}
	})
}

func (w *world) startAgent() {
	run, err := process.Start(w.agent.spec)
	require.NoError(w.t, err)
	w.agent.runs = append(w.agent.runs, run)
}

func (a *agent) current() *process.Process { return a.runs[len(a.runs)-1] }

func (a *agent) logs() string {
	var logs strings.Builder
	for _, run := range a.runs {
		logs.WriteString(run.Logs())
	}
	return logs.String()
}
