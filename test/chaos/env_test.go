package chaos

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

// clusterAPICRD is a minimal CRD for Cluster API's Cluster kind.
const clusterAPICRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions: [{name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// testEnv holds the clusters, the processes under test, and the inputs that the test has written.
type testEnv struct {
	t        *testing.T
	clusters [clusterCount]*cluster
	// brokenServerURL is the address of a server that never works.
	brokenServerURL string
	proxies         []*proxy

	replicas [2]replica
	agent    agent
	monitor  monitor

	state  desiredState
	stored map[objectKey]*storedInput
	// random makes the choices within a fault.
	random *rand.Rand
	// steps counts the faults that have been injected and checked.
	steps int
}

type cluster struct {
	*testbed.Cluster
	proxy   *proxy
	webhook *rewritingWebhook
	// tokens holds a token for each of the cluster-admin ServiceAccounts.
	tokens [accountCount]string
}

// storedInput pairs an input with the object that the API server returned when the test last wrote it.
type storedInput struct {
	input
	stored client.Object
}

func newEnv(t *testing.T, random *rand.Rand) *testEnv {
	env := &testEnv{t: t, random: random, state: initialState(), stored: map[objectKey]*storedInput{}, monitor: monitor{last: map[objectKey]client.Object{}}}
	management := env.startClusters()
	require.NoError(t, management.Apply(t.Context(), clusterAPICRD))
	require.NoError(t, management.WaitForCRDs(t.Context()))

	broken := httptest.NewUnstartedServer(http.NotFoundHandler())
	broken.Config.ErrorLog = discardLog
	broken.StartTLS()
	t.Cleanup(broken.Close)
	env.brokenServerURL = broken.URL

	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	for i, c := range env.clusters {
		c.proxy, c.webhook = env.addProxy(i), newRewritingWebhook(t, c.Cluster)
		if i != hub {
			c.createAccounts(t)
		}
		for kind := range watchedKinds {
			watching.Go(func() { env.monitor.watchKind(t.Context(), c.Client, i, kind) })
		}
	}
	env.apply()
	env.startReplicas(management)
	env.installAgent()
	return env
}

func (env *testEnv) startClusters() (management *testbed.Hub) {
	var starting errgroup.Group
	for i, name := range clusterNames {
		c := &cluster{}
		env.clusters[i] = c
		starting.Go(func() (err error) {
			if i != hub {
				c.Cluster, err = testbed.StartCluster(env.t.Context(), testbed.Options{Name: name, NoAudit: true})
			} else if management, err = testbed.StartHub(env.t.Context(), testbed.Options{Controllers: true, NoAudit: true}); err == nil {
				c.Cluster = management.Cluster
			}
			if err == nil {
				env.t.Cleanup(func() { require.NoError(env.t, c.Close()) })
			}
			return err
		})
	}
	require.NoError(env.t, starting.Wait())
	return management
}

func (env *testEnv) addProxy(cluster int) *proxy {
	p := newProxy(env.t, env.clusters[cluster].Cluster)
	env.proxies = append(env.proxies, p)
	return p
}

func (c *cluster) createAccounts(t *testing.T) {
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: named("", "logins", nil), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}}
	for i := range accountCount {
		require.NoError(t, c.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named("default", accountName(i), nil)}))
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: accountName(i)})
		c.tokens[i] = c.token(t, "default", accountName(i))
	}
	require.NoError(t, c.Client.Create(t.Context(), binding))
}

func (c *cluster) token(t *testing.T, namespace, name string) string {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	require.NoError(t, c.Client.SubResource("token").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(namespace, name, nil)}, request))
	return request.Status.Token
}

func (env *testEnv) applyEdits(edits ...edit) {
	for _, e := range edits {
		env.t.Log("   ", e.name)
		for _, change := range e.changes {
			change(&env.state)
			env.monitor.expect(env.expectedOutputs(env.state))
			env.apply()
		}
	}
}

// apply creates, updates and deletes inputs to match env.state. It fails if anyone else has written to an input, except to a
// rule, whose status the operator writes.
func (env *testEnv) apply() {
	ctx, stored := env.t.Context(), map[objectKey]*storedInput{}
	for _, in := range env.inputs(env.state) {
		id := objectKey{in.cluster, reflect.TypeOf(in.Object).Elem().Name(), in.GetNamespace(), in.GetName()}
		stored[id] = env.write(id, in)
	}
	for id, old := range env.stored {
		if stored[id] == nil {
			untouched := client.Preconditions{ResourceVersion: pick(old.ready == "", new(old.stored.GetResourceVersion()), nil)}
			require.NoError(env.t, env.clusters[id.cluster].Client.Delete(ctx, old.stored, untouched), "deleting %s", id)
		}
	}
	env.stored = stored
}

func (env *testEnv) write(id objectKey, in input) *storedInput {
	ctx, c, old, obj := env.t.Context(), env.clusters[id.cluster].Client, env.stored[id], clone(in.Object)
	var err error
	switch {
	case old == nil:
		err = c.Create(ctx, obj)
	case reflect.DeepEqual(old.Object, in.Object):
		obj = old.stored
	case in.ready != "":
		err = c.Patch(ctx, obj, client.MergeFrom(old.Object))
	default:
		obj.SetResourceVersion(old.stored.GetResourceVersion())
		err = c.Update(ctx, obj)
	}
	require.NoError(env.t, err, "writing %s", id)
	return &storedInput{in, obj}
}

// deleteCopies deletes one copy in each cluster, which the operator must recreate.
func (env *testEnv) deleteCopies() {
	for i, c := range env.clusters {
		id := unchangingCopy(i, env.steps)
		env.monitor.allowDeletion(id)
		require.NoError(env.t, c.Client.Delete(env.t.Context(), id.object()))
	}
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

// logLines is how much of a log a failure shows.
const logLines = 100

func tail(logs string) string { return process.Tail(logs, logLines) }
