package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

var remoteFlags = []string{"--trusted-namespaces=trusted-.*,default", "--probe-interval=1s", "--annotations=mittwald,kubed,reflector"}

// remoteFleet is the hub cent and the clusters dev, stg and prod, all registered from one kubeconfig.
// Each has a namespace test, labelled name=test.
type remoteFleet struct {
	hub      *testbed.Hub
	operator *testbed.Operator
	clusters map[string]*testbed.Cluster
}

func newRemoteFleet(t *testing.T) *remoteFleet {
	t.Helper()
	f := &remoteFleet{clusters: map[string]*testbed.Cluster{}}
	names := []string{"dev", "stg", "prod"}
	clusters := make([]*testbed.Cluster, len(names))
	var starting errgroup.Group
	for i, name := range names {
		starting.Go(func() (err error) {
			if clusters[i], err = testbed.StartCluster(t.Context(), testbed.Options{Name: name}); err == nil {
				t.Cleanup(func() { assert.NoError(t, clusters[i].Close()) })
			}
			return err
		})
	}
	f.hub = testbed.NewHub(t, testbed.Options{Name: "cent"})
	require.NoError(t, starting.Wait())
	f.clusters["cent"] = f.hub.Cluster
	for i, name := range names {
		f.clusters[name] = clusters[i]
	}
	f.operator = f.hub.NewOperator(t, testbed.OperatorOptions{Flags: remoteFlags})

	s := f.scene(t)
	s.create(newNamespace("argocd", nil))
	contexts := map[string]kubeconfig{}
	for name, cluster := range f.clusters {
		s.in(name).create(newNamespace("test", map[string]string{"name": "test"}))
		contexts[name] = parseKubeconfig(t, cluster.TokenKubeconfig())
	}
	s.create(newSecret(s.home, "kubeconfig", map[string]string{"kubeconfig": withContexts("cent", contexts)}))
	sync := s.synchronizer(`{source: {contexts: ["*"]}, argocd: {namespace: argocd}}`)
	s.awaitRegistered(sync, 4)
	s.awaitReachable(sync, true)
	return f
}

// remoteScene is a scene on the hub of a fleet.
type remoteScene struct {
	*scene
	clusters map[string]*testbed.Cluster
}

func (f *remoteFleet) scene(t *testing.T) remoteScene {
	t.Helper()
	return remoteScene{newSceneOn(t, f.hub, f.operator), f.clusters}
}

// alone plays a scene that has the fleet to itself, and must leave it in working order.
func (f *remoteFleet) alone(t *testing.T, name string, test func(*testing.T, remoteScene)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { test(t, f.scene(t)) })
	require.True(t, f.operator.Process().Running(), "the operator is down")
}

// run plays a scene as a parallel subtest.
func (f *remoteFleet) run(t *testing.T, name string, test func(*testing.T, remoteScene)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, f.scene(t))
	})
}

// in returns a scene whose methods work on a cluster of the fleet.
func (s remoteScene) in(cluster string) *scene { return s.on(s.clusters[cluster]) }

func (s remoteScene) on(cluster *testbed.Cluster) *scene {
	return &scene{t: s.t, hub: &testbed.Hub{Cluster: cluster}}
}

// remoteSource creates a Secret whose name no other has. Its key v is "1".
func (s *scene) remoteSource(namespace string, annotations map[string]string) *corev1.Secret {
	s.t.Helper()
	source := newSecret(namespace, uniqueName("source"), map[string]string{"v": "1", "password": secretValue()})
	source.Annotations = annotations
	s.create(source)
	return source
}

// remoteRule creates a ReplicationConfig beside a source. The targets are a format that gives YAML.
func (s *scene) remoteRule(source *corev1.Secret, targets string, args ...any) *v1alpha1.ReplicationConfig {
	s.t.Helper()
	manifest := s.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindReplicationConfig, client.ObjectKeyFromObject(source),
		fmt.Sprintf(`{source: {name: %s}, targets: [%s]}`, source.Name, fmt.Sprintf(targets, args...)))
	s.create(manifest)
	rule := &v1alpha1.ReplicationConfig{}
	require.NoError(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, rule))
	return rule
}

// remoteAwaitPhases waits until the status lists exactly these phases, by cluster/namespace.
func (s *scene) remoteAwaitPhases(rule *v1alpha1.ReplicationConfig, want map[string]v1alpha1.Reason) (status v1alpha1.ReplicationStatus) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		var current v1alpha1.ReplicationConfig
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(rule), &current))
		require.Equal(c, current.Generation, current.Status.ObservedGeneration, "observedGeneration")
		status = current.Status
		phases := map[string]v1alpha1.Reason{}
		for _, target := range status.Targets {
			phases[target.Cluster+"/"+target.Namespace] = target.Phase
		}
		assert.Equal(c, want, phases, "%+v", status)
	})
	return status
}

// remoteAwaitValue waits for a Secret whose key v has a value.
func (s *scene) remoteAwaitValue(namespace, name, value string) *corev1.Secret {
	s.t.Helper()
	return s.awaitSecret(namespace, name, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.Equal(c, value, string(secret.Data["v"]))
	})
}

// remoteNamesakes returns the cluster's Secrets that have a source's name, less the source.
func (s *scene) remoteNamesakes(t require.TestingT, source *corev1.Secret) []corev1.Secret {
	var list corev1.SecretList
	require.NoError(t, s.hub.Client.List(s.t.Context(), &list, client.MatchingFields{"metadata.name": source.Name}))
	return slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool { return secret.UID == source.UID })
}

// awaitCopies waits until a source's data is in these places, each a cluster/namespace, and its name in no other.
func (s remoteScene) awaitCopies(source *corev1.Secret, places ...string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		var found []string
		for name := range s.clusters {
			for _, secret := range s.in(name).remoteNamesakes(c, source) {
				found = append(found, name+"/"+secret.Namespace)
				assert.Equal(c, source.Data, secret.Data)
			}
		}
		assert.ElementsMatch(c, places, found)
	})
}

// catchUpIn is catchUp for copies: it has an unrelated Secret copied to these clusters, changed and pruned.
func (s remoteScene) catchUpIn(clusters ...string) {
	s.t.Helper()
	witness := s.remoteSource(s.home, nil)
	rule := s.remoteRule(witness, `{namespace: test, clusters: {names: [%s]}}`, strings.Join(clusters, ","))
	for _, value := range []string{"2", "3"} {
		s.setData(witness, map[string]string{"v": value})
		for _, name := range clusters {
			s.in(name).remoteAwaitValue("test", witness.Name, value)
		}
	}
	s.delete(rule)
	for _, name := range clusters {
		s.in(name).awaitGone(newSecret("test", witness.Name, nil))
	}
}

// requests returns all that the operator has asked of the fleet, under either of its logins.
func (s remoteScene) requests(t require.TestingT) (all testbed.Requests) {
	for _, name := range slices.Sorted(maps.Keys(s.clusters)) {
		for _, user := range []string{testbed.OperatorUser, testbed.TokenUser} {
			requests, err := s.clusters[name].RequestsBy(user)
			require.NoError(t, err)
			all = append(all, requests...)
		}
	}
	return all
}

// enrol writes a cluster Secret as `argocd cluster add` does. data is added to it.
func (s remoteScene) enrol(namespace, name string, login kubeconfig, data map[string]string) *corev1.Secret {
	s.t.Helper()
	config, err := json.Marshal(map[string]any{"bearerToken": login.Token, "tlsClientConfig": map[string][]byte{"caData": login.CertificateAuthorityData}})
	require.NoError(s.t, err)
	secret := newSecret(namespace, uniqueName("cluster"), map[string]string{"name": name, "server": login.Server, "config": string(config)})
	maps.Copy(secret.StringData, data)
	secret.Labels = map[string]string{secretTypeLabel: "cluster"}
	s.create(secret)
	return secret
}

func remoteKubed(sync, contexts string) map[string]string {
	return map[string]string{"kubed.appscode.com/sync": sync, "kubed.appscode.com/sync-contexts": contexts}
}

func TestRemote(t *testing.T) {
	t.Parallel()
	f := newRemoteFleet(t)

	// In this order: the first needs a cluster that no rule uses yet, and the last leaves one empty.
	f.alone(t, "a cluster is watched only while a rule uses it", remoteWatchedOnDemand)
	f.alone(t, "four clusters get seven copies, which are written once", remoteSevenCopies)
	t.Run("side by side", func(t *testing.T) {
		remoteUpkeep(t, f)
		remoteTrust(t, f)
		remoteMembership(t, f)
	})
	f.alone(t, "a second name that leaves the fleet keeps its copies, until their rule goes", remoteSecondNameLeaves)
	f.alone(t, "what changed while the operator was down is shown by a dry run, and then done", remoteDowntime)
	f.alone(t, "an unreachable cluster delays no other and loses nothing", remoteOutage)
	f.alone(t, "a recreated cluster gets its copies again", remoteRecreation)
}
