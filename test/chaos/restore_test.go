package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const (
	// lostWrites is how far a rewind takes etcd back. It is more than a step writes, so a watch that resumes gets nothing.
	lostWrites = 400
	// minBackupAge is the age from which the operator can tell that an output was restored.
	minBackupAge = 6 * time.Second
	// restoreInterval lets the operator act on each part of a restore.
	restoreInterval = 50 * time.Millisecond
)

// rewindEtcd takes the hub or the edge back to a backup, after its clients have seen later versions. The edits follow.
func rewindEtcd(env *testEnv, first, second func()) {
	rewound := pick(env.random.IntN(2) == 0, hub, west)
	c, backedUp := env.clusters[rewound], maps.Clone(env.stored)
	env.t.Log("    in", clusterNames[rewound])
	env.whileUnavailable(rewound, c.Backup)

	var writing errgroup.Group
	writing.SetLimit(16)
	for i := range lostWrites {
		writing.Go(func() error {
			return c.Client.Create(env.t.Context(), &coordinationv1.Lease{ObjectMeta: named("default", fmt.Sprint("lost-", i), nil)})
		})
	}
	require.NoError(env.t, writing.Wait())
	// Each watch now starts again from a version that is about to be lost, even if its kind is not written to.
	for _, p := range env.proxiesOf(rewound) {
		p.compactWatches()
	}
	env.applyEdits(rotateSources)
	env.awaitConverged()

	env.whileUnavailable(rewound, c.Restore)
	var leases coordinationv1.LeaseList
	require.NoError(env.t, c.Client.List(env.t.Context(), &leases, client.InNamespace("default")))
	require.Empty(env.t, leases.Items, "etcd was not rewound")
	// The first edit repeats the lost rotation.
	maps.DeleteFunc(backedUp, func(id objectKey, _ *storedInput) bool { return id.cluster != rewound })
	maps.Copy(env.stored, backedUp)
	first()
	second()
}

// whileUnavailable runs an operation that restarts a cluster, and has the proxies ask its clients to try again meanwhile.
func (env *testEnv) whileUnavailable(cluster int, operation func(context.Context) error) {
	for _, p := range env.proxiesOf(cluster) {
		p.unavailable.Store(true)
	}
	require.NoError(env.t, operation(env.t.Context()))
	env.eachProxy((*proxy).clearFaults)
}

func (env *testEnv) proxiesOf(cluster int) []*proxy {
	proxies := []*proxy{env.clusters[cluster].proxy}
	if cluster == hub {
		proxies = append(proxies, env.replicas[0].proxy, env.replicas[1].proxy)
	}
	return proxies
}

// restoreInRandomOrder empties the hub, starts the operator and the agent, and then creates the hub's rules, sources and
// outputs again, one at a time. An output must last from the moment that it is restored, and one in another cluster throughout.
func restoreInRandomOrder(env *testEnv, first, second func()) {
	leader, standby := env.awaitLeader()
	standby.Kill()
	_ = leader.Stop() // An error means that it has already lost its lease, which is fine.
	env.agent.current().Kill()
	oldEnough := time.After(minBackupAge)
	inputs, outputs := env.emptyHub()
	env.startAgent()
	for _, r := range env.replicas {
		require.NoError(env.t, r.Restart(env.t.Context()))
	}
	env.awaitLeader()
	<-oldEnough

	// One copy always comes first, to show that the operator gets to see an output without its rule.
	early := unchangingCopy(hub, 0)
	env.restoreOutput(early, outputs[early])
	delete(outputs, early)
	env.await("a restored copy to wait for its rule", func() bool {
		obj := early.object()
		require.NoError(env.t, env.clusters[hub].Client.Get(env.t.Context(), client.ObjectKeyFromObject(obj), obj))
		return obj.GetAnnotations()[v1alpha1.AnnotationDeleteAfter] != ""
	})

	order := slices.Concat(sortedKeys(inputs), sortedKeys(outputs))
	env.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	for _, id := range order {
		if in, ok := inputs[id]; ok {
			env.stored[id] = env.write(id, in)
		} else {
			env.restoreOutput(id, outputs[id])
		}
		time.Sleep(restoreInterval)
	}

	// Until it is written again, an output counts as restored, and may rightly outlive its rule by an hour.
	env.applyEdits(rotateSources, importAnotherAccount)
	env.awaitConverged()
	first()
	second()
}

// emptyHub deletes the hub's inputs and outputs, and returns them. It leaves the namespaces, and the Secret that is in the way
// of a copy, since the copy would take its place.
func (env *testEnv) emptyHub() (map[objectKey]input, map[objectKey]client.Object) {
	outputs, err := env.outputs()
	require.NoError(env.t, err)
	maps.DeleteFunc(outputs, func(id objectKey, _ client.Object) bool { return id.cluster != hub })
	for id, obj := range outputs {
		env.monitor.allowDeletion(id)
		require.NoError(env.t, env.clusters[hub].Client.Delete(env.t.Context(), obj))
	}
	inputs := map[objectKey]input{}
	for id, old := range env.stored {
		if id.cluster == hub && id.kind != "Namespace" && id.namespace != "taken" {
			require.NoError(env.t, env.clusters[hub].Client.Delete(env.t.Context(), old.stored))
			inputs[id] = old.input
			delete(env.stored, id)
		}
	}
	return inputs, outputs
}

// restoreOutput creates an output again. Like Velero, it skips one that the operator has made in the meantime.
func (env *testEnv) restoreOutput(id objectKey, obj client.Object) {
	obj.SetUID("")
	obj.SetResourceVersion("")
	err := env.clusters[hub].Client.Create(env.t.Context(), obj)
	require.NoError(env.t, client.IgnoreAlreadyExists(err))
	if err == nil {
		env.monitor.protect(id, obj)
	}
}
