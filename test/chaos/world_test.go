package chaos

import (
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

// ownerKind stands in for Cluster API's.
const ownerKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions: [{name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// world is the clusters, what runs against them, and what the users have put in them.
type world struct {
	t        *testing.T
	clusters [clusterCount]*cluster
	// outOfOrder is the address of a server that never works.
	outOfOrder string
	proxies    []*proxy

	replicas [2]replica
	agent    agent
	witness  witness

	story story
	kept  map[place]*kept
}

type cluster struct {
	*testbed.Cluster
	proxy *proxy
	// tokens are administrators', one for each login.
	tokens [logins]string
}

// kept is an input as it was asked for, and as the server last stored it.
type kept struct {
	input
	stored client.Object
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, story: firstStory(), kept: map[place]*kept{}, witness: witness{last: map[place]client.Object{}}}
	management := w.startClusters()
	require.NoError(t, management.Apply(t.Context(), ownerKind))
	require.NoError(t, management.WaitForCRDs(t.Context()))

	broken := httptest.NewUnstartedServer(http.NotFoundHandler())
	broken.Config.ErrorLog = quiet
	broken.StartTLS()
	t.Cleanup(broken.Close)
	w.outOfOrder = broken.URL

	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	for i, c := range w.clusters {
		c.proxy = w.addProxy(i)
		if i != hub {
			c.addLogins(t)
		}
		for kind := range watchedKinds {
			watching.Go(func() { w.witness.follow(t.Context(), c.Client, i, kind) })
		}
	}
	w.apply()
	w.startReplicas(management)
	w.installAgent()
	return w
}

func (w *world) startClusters() (management *testbed.Hub) {
	var starting errgroup.Group
	for i, name := range clusterNames {
		c := &cluster{}
		w.clusters[i] = c
		starting.Go(func() (err error) {
			if i != hub {
				c.Cluster, err = testbed.StartCluster(w.t.Context(), testbed.Options{Name: name, NoAudit: true})
			} else if management, err = testbed.StartHub(w.t.Context(), testbed.Options{Controllers: true, NoAudit: true}); err == nil {
				c.Cluster = management.Cluster
			}
			if err == nil {
				w.t.Cleanup(func() { require.NoError(w.t, c.Close()) })
			}
			return err
		})
	}
	require.NoError(w.t, starting.Wait())
	return management
}

func (w *world) addProxy(cluster int) *proxy {
	p := newProxy(w.t, w.clusters[cluster].Cluster)
	w.proxies = append(w.proxies, p)
	return p
}

func (c *cluster) addLogins(t *testing.T) {
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: named("", "logins", nil), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}}
	for i := range logins {
		require.NoError(t, c.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named("default", login(i), nil)}))
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: login(i)})
		c.tokens[i] = c.token(t, "default", login(i))
	}
	require.NoError(t, c.Client.Create(t.Context(), binding))
}

func (c *cluster) token(t *testing.T, namespace, name string) string {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	require.NoError(t, c.Client.SubResource("token").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(namespace, name, nil)}, request))
	return request.Status.Token
}

func (w *world) perform(edits []edit) {
	for _, e := range edits {
		w.t.Log("   ", e.name)
		for _, move := range e.moves {
			move(&w.story)
			w.witness.expect(w.wanted(w.story))
			w.apply()
		}
	}
}

// apply writes the inputs that the story has changed. Only a rule may have been written to by anyone else, for its status.
func (w *world) apply() {
	ctx, kept := w.t.Context(), map[place]*kept{}
	for _, in := range w.inputs(w.story) {
		at := place{in.cluster, reflect.TypeOf(in.Object).Elem().Name(), in.GetNamespace(), in.GetName()}
		kept[at] = w.write(at, in)
	}
	for at, old := range w.kept {
		if kept[at] == nil {
			untouched := client.Preconditions{ResourceVersion: pick(old.ready == "", new(old.stored.GetResourceVersion()), nil)}
			require.NoError(w.t, w.clusters[at.cluster].Client.Delete(ctx, old.stored, untouched), "deleting %s", at)
		}
	}
	w.kept = kept
}

func (w *world) write(at place, in input) *kept {
	ctx, c, old, obj := w.t.Context(), w.clusters[at.cluster].Client, w.kept[at], clone(in.Object)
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
	require.NoError(w.t, err, "writing %s", at)
	return &kept{in, obj}
}

// vandalise deletes an output in each cluster.
func (w *world) vandalise() {
	for i, c := range w.clusters {
		at := steadyCopy(i)
		w.witness.excuse(at)
		require.NoError(w.t, c.Client.Delete(w.t.Context(), secret(named(at.namespace, at.name, nil), nil)))
	}
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

// logLines is how much of a log a failure shows.
const logLines = 100

func tail(logs string) string { return process.Tail(logs, logLines) }
