package chaos

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// hold is how long a fault lasts after the last edit, for the operator to draw the wrong conclusions in.
const hold = 1500 * time.Millisecond

// fault is one way to break things. It has both halves of the step's edits made, where they hurt most.
type fault struct {
	name    string
	inflict func(w *world, first, second func())
}

var faults = []fault{
	{"cut every connection", cutConnections},
	{"freeze every connection", freezeConnections},
	{"stall the watches of rules", stall(rules)},
	{"stall the watches of namespaces and owners", stall(oneOf("namespaces", "clusters"))},
	{"stall the watches of sources and outputs", stall(sources)},
	{"compact every watch", compact},
	{"answer 409", answer(http.StatusConflict)},
	{"answer 429", answer(http.StatusTooManyRequests)},
	{"answer 500", answer(http.StatusInternalServerError)},
	{"fail over to a replica whose watches are stalled", failOver},
	{"kill the leader and the agent", kill},
	{"restart the hub's API server", restart(hub)},
	{"restart the other API servers", restart(east, west)},
}

func oneOf(resources ...string) func(string) bool {
	return func(resource string) bool { return slices.Contains(resources, resource) }
}

var sources = oneOf("secrets", "configmaps")

func rules(resource string) bool {
	return strings.HasSuffix(resource, "configs") || resource == "secretsynchronizers" || resource == "serviceaccountimports"
}

func (w *world) eachProxy(f func(*proxy)) {
	for _, p := range w.proxies {
		f(p)
	}
}

// hurt runs f, and then waits until the proxies have done harm, so that no fault passes for having missed.
func (w *world) hurt(f func()) {
	w.eachProxy(func(p *proxy) { p.hits.Store(0) })
	f()
	w.await("the fault to hit a request", func() bool {
		return slices.ContainsFunc(w.proxies, func(p *proxy) bool { return p.hits.Load() > 0 })
	})
}

func cutConnections(w *world, first, second func()) {
	var cut int
	for _, edit := range []func(){first, second} {
		edit()
		w.eachProxy(func(p *proxy) { cut += p.cut() })
	}
	require.Positive(w.t, cut)
}

func freezeConnections(w *world, first, second func()) {
	var frozen int
	w.eachProxy(func(p *proxy) { frozen += p.freeze() })
	require.Positive(w.t, frozen)
	first()
	second()
}

// during makes the edits while every proxy misbehaves.
func during(misbehave func(*proxy)) func(w *world, first, second func()) {
	return func(w *world, first, second func()) {
		w.hurt(func() {
			w.eachProxy(misbehave)
			first()
			second()
		})
		time.Sleep(hold)
	}
}

func stall(picked func(resource string) bool) func(w *world, first, second func()) {
	return during(func(p *proxy) { p.stall(picked) })
}

func answer(code int) func(w *world, first, second func()) {
	return during(func(p *proxy) { p.refuseWith(code) })
}

func compact(w *world, first, second func()) {
	stall(func(string) bool { return true })(w, first, second)
	w.hurt(func() { w.eachProxy((*proxy).compact) })
}

// failOver hands the lead to a replica that sees the latest outputs, but cannot have heard of the rules that they follow.
func failOver(w *world, first, second func()) {
	leader, standby := w.roles()
	standby.proxy.stall(func(resource string) bool { return !sources(resource) })
	first()
	w.await("the leader to catch up", func() bool {
		outputs, err := w.converged()
		if err == nil {
			w.witness.begin(outputs) // From here on, to go back to an earlier value is a breach.
		}
		return err == nil || !leader.Process().Running()
	})
	_ = leader.Stop() // It fails if it has lost the lead already, which will do.
	w.await("the other replica to lead", func() bool { return standby.leads(w) || !standby.Process().Running() })
	time.Sleep(hold)
	second()
	standby.proxy.heal()
	require.NoError(w.t, leader.Restart(w.t.Context()))
}

func kill(w *world, first, second func()) {
	leader, _ := w.roles()
	first()
	leader.Kill()
	w.agent.current().Kill()
	second()
	w.startAgent()
	require.NoError(w.t, leader.Restart(w.t.Context()))
}

func restart(clusters ...int) func(w *world, first, second func()) {
	return func(w *world, first, second func()) {
		first()
		for _, i := range clusters {
			w.clusters[i].StopAPIServer()
		}
		for _, i := range clusters {
			require.NoError(w.t, w.clusters[i].StartAPIServer(w.t.Context()))
		}
		second()
	}
}
