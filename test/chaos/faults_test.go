package chaos

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// faultDuration is how long a fault lasts after the last edit. It gives the operator time to act on stale data.
const faultDuration = 1500 * time.Millisecond

// fault is one kind of failure. inject causes it, and calls first and second, which each apply half of the step's edits, at
// the moments when they are most likely to expose a bug.
type fault struct {
	name   string
	inject func(env *testEnv, first, second func())
}

var faults = []fault{
	{"cut every connection", cutConnections},
	{"freeze every connection", freezeConnections},
	{"stall the watches of rules", stall(isRuleResource)},
	{"stall the watches of namespaces and owners", stall(oneOf("namespaces", "clusters"))},
	{"stall the watches of sources and outputs", stall(isSourceResource)},
	{"expire every watch", compactWatches},
	{"answer 409", respondWith(http.StatusConflict)},
	{"answer 429", respondWith(http.StatusTooManyRequests)},
	{"answer 500", respondWith(http.StatusInternalServerError)},
	{"fail over to a replica whose watches are stalled", failOver},
	{"kill the leader and the agent", kill},
	{"restart the hub's API server", restart(hub)},
	{"restart the other API servers", restart(east, west)},
	{"let the pages of every list expire", expirePages},
	{"rewind etcd", rewindEtcd},
	{"restore the hub's objects in random order", restoreInRandomOrder},
	{"rewrite outputs in a webhook", rewriteOutputs},
	{"undo every repair", undoRepairs},
	{"replace the markers", replaceMarkers},
	{"delete the owner", deleteOwner},
}

func oneOf(resources ...string) func(string) bool {
	return func(resource string) bool { return slices.Contains(resources, resource) }
}

var isSourceResource = oneOf("secrets", "configmaps")

func isRuleResource(resource string) bool {
	return strings.HasSuffix(resource, "configs") || resource == "secretsynchronizers" || resource == "serviceaccountimports"
}

func (env *testEnv) eachProxy(f func(*proxy)) {
	for _, p := range env.proxies {
		f(p)
	}
}

// requireFaultHit runs f, and then waits until a proxy has disturbed a request, so that a fault cannot pass by having no
// effect.
func (env *testEnv) requireFaultHit(f func()) {
	env.eachProxy(func(p *proxy) { p.hits.Store(0) })
	f()
	env.await("the fault to hit a request", func() bool {
		return slices.ContainsFunc(env.proxies, func(p *proxy) bool { return p.hits.Load() > 0 })
	})
}

func cutConnections(env *testEnv, first, second func()) {
	var cut int
	for _, edit := range []func(){first, second} {
		edit()
		env.eachProxy(func(p *proxy) { cut += p.cut() })
	}
	require.Positive(env.t, cut)
}

func freezeConnections(env *testEnv, first, second func()) {
	var frozen int
	env.eachProxy(func(p *proxy) { frozen += p.freeze() })
	require.Positive(env.t, frozen)
	first()
	second()
}

// withProxyFault returns a fault that calls setFault on every proxy and then applies the edits.
func withProxyFault(setFault func(*proxy)) func(env *testEnv, first, second func()) {
	return func(env *testEnv, first, second func()) {
		env.requireFaultHit(func() {
			env.eachProxy(setFault)
			first()
			second()
		})
		time.Sleep(faultDuration)
	}
}

func stall(matches func(resource string) bool) func(env *testEnv, first, second func()) {
	return withProxyFault(func(p *proxy) { p.stall(matches) })
}

func respondWith(code int) func(env *testEnv, first, second func()) {
	return withProxyFault(func(p *proxy) { p.refuseWith(code) })
}

// compactWatches stalls every watch during the edits, and then answers each attempt to resume with 410 Gone.
func compactWatches(env *testEnv, first, second func()) {
	stall(func(string) bool { return true })(env, first, second)
	env.requireFaultHit(func() { env.eachProxy((*proxy).compactWatches) })
}

// failOver moves leadership to a replica that sees the latest sources and outputs, but whose other watches are stalled, so
// that its rules are stale.
func failOver(env *testEnv, first, second func()) {
	leader, standby := env.awaitLeader()
	standby.proxy.stall(func(resource string) bool { return !isSourceResource(resource) })
	first()
	env.await("the leader to catch up", func() bool {
		outputs, err := env.converged()
		if err == nil {
			env.monitor.reset(outputs) // From now on, reverting to an earlier value is a violation.
		}
		return err == nil || !leader.Process().Running()
	})
	_ = leader.Stop() // An error means that it has already lost its lease, which is fine.
	env.await("the other replica to lead", func() bool { return standby.isLeader(env) || !standby.Process().Running() })
	time.Sleep(faultDuration)
	second()
	standby.proxy.clearFaults()
	require.NoError(env.t, leader.Restart(env.t.Context()))
}

func kill(env *testEnv, first, second func()) {
	leader, _ := env.awaitLeader()
	first()
	leader.Kill()
	env.agent.current().Kill()
	second()
	env.startAgent()
	require.NoError(env.t, leader.Restart(env.t.Context()))
}

func restart(clusters ...int) func(env *testEnv, first, second func()) {
	return func(env *testEnv, first, second func()) {
		first()
		for _, i := range clusters {
			env.clusters[i].StopAPIServer()
		}
		for _, i := range clusters {
			require.NoError(env.t, env.clusters[i].StartAPIServer(env.t.Context()))
		}
		second()
	}
}

// deleteOwner takes east's Cluster away for longer than the grace period. The label that was copied from it must stay.
func deleteOwner(env *testEnv, first, second func()) {
	first()
	env.applyEdits(newEdit("delete the owner", func(s *desiredState) { s.ownerMissing = true }))
	env.awaitStatuses()
	second()
	time.Sleep(faultDuration)
	env.applyEdits(newEdit("create the owner again", func(s *desiredState) { s.ownerMissing = false }))
}
