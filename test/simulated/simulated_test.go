package simulated_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/test/simulated"
	"kubeferry.dev/kubeferry/test/testbed"
)

func start(t *testing.T, clusters int) *simulated.Fleet {
	t.Helper()
	f, err := simulated.Start(t.Context(), clusters)
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return f
}

// connect returns the connection that the operator would have.
func connect(t *testing.T, config *rest.Config) *fleet.Connection {
	t.Helper()
	conn, err := fleet.Dial(cluster.Cluster{
		Endpoint: cluster.Endpoint{Server: config.Host, CA: config.CAData}, Credential: cluster.Credential{Cert: config.CertData, Key: config.KeyData},
	})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestEachClusterHasItsOwnIdentityAndRequests(t *testing.T) {
	f := start(t, 2)
	first, second := connect(t, f.Config(f.Clusters[0])).Probe(t.Context(), nil), connect(t, f.Config(f.Clusters[1])).Probe(t.Context(), nil)
	require.NoError(t, first.Err)
	require.NoError(t, second.Err)
	assert.NotEqual(t, first.UID, second.UID)
	assert.Equal(t, []simulated.Request{{Verb: "get", Ref: simulated.Ref{Resource: "namespaces", Name: "kube-system"}}}, f.Clusters[0].Requests())
}

func TestItAnswersAsARealAPIServerDoes(t *testing.T) {
	f := start(t, 1)
	want := converse(t, connect(t, testbed.NewCluster(t, testbed.Options{NoAudit: true}).Config))
	assert.Equal(t, want, converse(t, connect(t, f.Config(f.Clusters[0]))))
}

// converse makes each kind of request that the operator makes, and returns the answers, without what differs between any two clusters.
func converse(t *testing.T, conn *fleet.Connection) (answers []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	c, err := conn.Client()
	require.NoError(t, err)
	copies := client.MatchingLabels{"copy": "true"}
	newSecret := func(namespace, name string, labels map[string]string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels}, Data: map[string][]byte{"v": []byte("1")}}
	}
	note := func(what string, err error) {
		answers = append(answers, fmt.Sprintf("%s: failed=%t, reason=%s, no namespace=%t", what, err != nil, apierrors.ReasonForError(err), kube.IsNotFound(err, "namespaces")))
	}
	noteEvent := func(w watch.Interface) {
		event := <-w.ResultChan()
		secret, ok := event.Object.(*corev1.Secret)
		require.True(t, ok, "%+v", event)
		answers = append(answers, fmt.Sprintf("%s %s %s, end of list=%s", event.Type, secret.Name, secret.Data["v"], secret.Annotations[metav1.InitialEventsAnnotationKey]))
	}
	open := func(options metav1.ListOptions) watch.Interface {
		w, err := c.Watch(ctx, &corev1.SecretList{}, copies, &client.ListOptions{Raw: &options})
		require.NoError(t, err)
		t.Cleanup(w.Stop)
		return w
	}

	require.NoError(t, conn.Probe(ctx, nil).Err)
	require.NoError(t, c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: copies}}))
	secret := newSecret("team", "db", copies)
	require.NoError(t, c.Create(ctx, secret))
	require.NoError(t, c.Create(ctx, newSecret("team", "unlabelled", nil)))
	note("create again", c.Create(ctx, newSecret("team", "db", nil)))
	note("create in a missing namespace", c.Create(ctx, newSecret("missing", "db", nil)))
	note("get", c.Get(ctx, client.ObjectKeyFromObject(secret), &corev1.Secret{}))
	note("get a missing Secret", c.Get(ctx, client.ObjectKey{Namespace: "team", Name: "missing"}, &corev1.Secret{}))
	note("update a missing Secret", c.Update(ctx, newSecret("team", "missing", nil)))

	var (
		namespaces  corev1.NamespaceList
		secrets     corev1.SecretList
		deployments appsv1.DeploymentList
		metadata    = metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	)
	for _, list := range []client.ObjectList{&namespaces, &secrets, &deployments, &metadata} {
		require.NoError(t, c.List(ctx, list, copies))
	}
	answers = append(answers, fmt.Sprint("listed: ", len(namespaces.Items), len(secrets.Items), len(deployments.Items), len(metadata.Items)))

	streamed := open(metav1.ListOptions{SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan})
	noteEvent(streamed)
	noteEvent(streamed)

	stale := secret.DeepCopy()
	secret.Data["v"] = []byte("2")
	require.NoError(t, c.Update(ctx, secret))
	assert.Equal(t, stale.UID, secret.UID)
	note("update an old version", c.Update(ctx, stale))
	noteEvent(open(metav1.ListOptions{ResourceVersion: secrets.ResourceVersion}))

	resumed := open(metav1.ListOptions{ResourceVersion: secret.ResourceVersion})
	require.NoError(t, c.Create(ctx, newSecret("team", "later", copies)))
	noteEvent(resumed)
	return answers
}
