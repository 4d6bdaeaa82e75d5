package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// The namespaces of the test: the operator's own, one that it is granted, and one that it is not.
const ownNamespace, grantedNamespace, foreignNamespace = "team", "team-staging", "others"

func TestNamespaced(t *testing.T) {
	t.Parallel()
	hub, operator := installNamespaced(t)

	t.Run("with Roles alone", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *testEnv){
			"clusters are registered, and go with their synchronizer":   testNamespacedRegistration,
			"copies follow their source, and go with their rule":        testNamespacedReplication,
			"an import gets a token that is revoked when it is deleted": testNamespacedImport,
			"a fleet cluster gives tokens and takes copies":             testNamespacedFleet,
			"its owner can link a source":                               testNamespacedBootstrap,
			"a watched namespace without the Role is named at start":    testNamespacedUngranted,
			"a label selector is reported, and prunes nothing":          testNamespacedSelector,
			"a namespace that is not granted is reported":               testNamespacedOutside,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				env := &testEnv{t: t, hub: hub, operator: operator, ns: ownNamespace, argocdNS: ownNamespace}
				test(t, env)
				env.assertNothingLeaked(t.Context())
			})
		}
	})

	t.Run("its only forbidden requests are for single namespaces and CRDs, which it does not need", func(t *testing.T) {
		requests, err := hub.RequestsBy("system:serviceaccount:" + ownNamespace + ":kubeferry")
		require.NoError(t, err)
		assert.NotEmpty(t, requests.Writes().For("leases"))
		assert.Empty(t, requests.Forbidden().Where(func(r testbed.Request) bool {
			return r.Verb != "get" || r.Resource != "namespaces" && r.Resource != "customresourcedefinitions"
		}))
	})
}

// installNamespaced follows docs/namespaced.md, as a user who has no right outside the two namespaces.
func installNamespaced(t *testing.T) (*testbed.Hub, *testbed.Operator) {
	hub := &testbed.Hub{Cluster: testbed.NewCluster(t, testbed.Options{})}
	kubectl := func(line string) {
		_, err := hub.Kubectl(t.Context(), strings.Fields(line)...)
		require.NoError(t, err)
	}
	kubectl("apply -k config/crd")
	require.NoError(t, hub.WaitForCRDs(t.Context()))
	for _, name := range []string{ownNamespace, grantedNamespace, foreignNamespace} {
		require.NoError(t, hub.Client.Create(t.Context(), newNamespace(name, map[string]string{"tier": "all"})))
	}
	for _, name := range []string{ownNamespace, grantedNamespace} {
		kubectl("create rolebinding owner --clusterrole=cluster-admin --user=owner -n " + name)
	}
	require.NoError(t, hub.WaitForRBAC(t.Context()))
	kubectl("--as=owner apply -k config/namespaced -n " + ownNamespace)
	kubectl("--as=owner apply -k config/namespaced/role -n " + grantedNamespace)
	kubectl("--as=owner create rolebinding kubeferry-team --role=kubeferry --serviceaccount=" + ownNamespace + ":kubeferry -n " + grantedNamespace)
	kubectl(`--as=owner patch deployment kubeferry --type=json -n ` + ownNamespace +
		` -p [{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--watch-namespaces=` + grantedNamespace + `"}]`)

	flags, err := hub.ShippedFlags(t.Context(), ownNamespace, "kubeferry")
	require.NoError(t, err)
	login, err := hub.AccountKubeconfig(t.Context(), ownNamespace, "kubeferry")
	require.NoError(t, err)
	// In a pod, --namespace comes from the account's files.
	return hub, hub.NewOperator(t, testbed.OperatorOptions{Kubeconfig: login, Flags: append(flags, "--namespace="+ownNamespace)})
}

// createDefaultSynchronizer leaves the Argo CD namespace to the operator's default.
func createDefaultSynchronizer(env *testEnv, spec string) *v1alpha1.SecretSynchronizer {
	env.t.Helper()
	key := client.ObjectKey{Namespace: env.ns, Name: uniqueName("clusters")}
	env.create(env.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindSecretSynchronizer, key, spec))
	return &v1alpha1.SecretSynchronizer{ObjectMeta: named(key.Namespace, key.Name)}
}

func testNamespacedRegistration(_ *testing.T, env *testEnv) {
	cluster := fakeCluster()
	source := kubeconfigSecret(grantedNamespace, "kubeconfig-demo", cluster)
	env.create(source)
	sync := createDefaultSynchronizer(env, `{source: {namespaces: {names: [`+grantedNamespace+`]}, secrets: {names: [kubeconfig-demo]}}, deletion: {gracePeriod: 0s}}`)
	env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)

	cluster = cluster.withNewToken()
	env.setKubeconfig(source, cluster.String())
	output := env.awaitToken("demo", cluster.Token)
	env.delete(sync)
	env.awaitGone(output)
}

func testNamespacedReplication(t *testing.T, env *testEnv) {
	source := env.createSecret("db")
	rule := env.createPushRule(`{source: {name: db}, targets: [{name: db-copy}, {namespaces: {names: [%s]}}]}`, grantedNamespace)
	env.awaitRuleCounts(rule, 2, 2)
	env.rotateSecret(source)
	near, far := env.awaitCopy(source, env.ns, "db-copy"), env.awaitCopy(source, grantedNamespace, "db")
	var own corev1.Namespace
	require.NoError(t, env.hub.Client.Get(t.Context(), client.ObjectKey{Name: env.ns}, &own))
	assert.EqualValues(t, own.UID, near.Labels[v1alpha1.LabelInstallation], "a namespace of the same name in another hub must not give the same id")
	env.delete(rule)
	env.awaitGone(near, far)
}

// importAndLogIn imports a new account of a cluster, and checks that the token authenticates as that account. The returned
// function whoami logs in with the token again.
func importAndLogIn(env *testEnv, fleetName string, cluster *testbed.Cluster, namespace string) (resource client.Object, whoami func() error) {
	env.t.Helper()
	name := uniqueName("lister")
	require.NoError(env.t, cluster.Client.Create(env.t.Context(), &corev1.ServiceAccount{ObjectMeta: named(namespace, name)}))
	resource = env.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindServiceAccountImport, client.ObjectKey{Namespace: env.ns, Name: name},
		`{clusterName: `+fleetName+`, namespace: `+namespace+`, name: `+name+`}`)
	env.create(resource)

	config := rest.AnonymousClientConfig(cluster.Config)
	config.BearerToken = string(env.awaitSecret(env.ns, name+"-token").Data["token"])
	account, err := client.New(config, client.Options{Scheme: testbed.Scheme, Mapper: cluster.Client.RESTMapper()})
	require.NoError(env.t, err)
	var review authenticationv1.SelfSubjectReview
	require.NoError(env.t, account.Create(env.t.Context(), &review))
	assert.Equal(env.t, "system:serviceaccount:"+namespace+":"+name, review.Status.UserInfo.Username)
	return resource, func() error { return account.Create(env.t.Context(), &authenticationv1.SelfSubjectReview{}) }
}

func testNamespacedImport(_ *testing.T, env *testEnv) {
	resource, whoami := importAndLogIn(env, "in-cluster", env.hub.Cluster, grantedNamespace)
	env.delete(resource)
	env.awaitGone(newSecret(env.ns, resource.GetName()+"-token", nil))
	env.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, whoami(), "Unauthorized") })
}

func testNamespacedFleet(t *testing.T, env *testEnv) {
	workload, remote := sharedWorkload.get(t), uniqueName("remote")
	require.NoError(t, workload.Client.Create(t.Context(), newNamespace(remote, nil)))
	link := env.createKubeconfigSecret("kubeconfig-workload", createAdministrator(t, workload).newKubeconfig())
	env.awaitClusterStatus(createDefaultSynchronizer(env, `{source: {secrets: {names: [kubeconfig-workload]}}}`), link, v1alpha1.ReasonRegistered)
	importAndLogIn(env, "workload", workload, remote)

	source := env.createSecret("abroad")
	env.awaitRuleCounts(env.createPushRule(`{source: {name: abroad}, targets: [{clusters: {names: [workload]}, namespaces: {names: [%s]}}]}`, remote), 1, 1)
	var replica corev1.Secret
	require.NoError(t, workload.Client.Get(t.Context(), client.ObjectKey{Namespace: remote, Name: source.Name}, &replica))
	assert.Equal(t, source.Data, replica.Data)
}

func testNamespacedBootstrap(t *testing.T, env *testEnv) {
	source, name := sharedSourceCluster.get(t), uniqueName("source")
	owner := cliUser{env, env.hub.KubeconfigPath()}
	login := parseKubeconfig(t, env.hub.TokenKubeconfig())
	login.Impersonate = "owner"
	owner.succeeds("bootstrap", "--source-kubeconfig", source.KubeconfigPath(), "--target-kubeconfig", (&importEnv{cliUser: owner}).writeKubeconfig("owner", login),
		"--source-name", name, "--target-name", name, "--operator-namespace", env.ns, "--allow", env.ns+"=default/lister-.*")
	importAndLogIn(env, name, source, "default")
}

func testNamespacedUngranted(t *testing.T, env *testEnv) {
	// Use a separate account, so that its forbidden requests are not counted as the operator's.
	user := cliUser{testEnv: env}.readerCLI("secrets")
	result := user.execute(user.binary(), nil, "run", "--dry-run", "--namespace", env.ns, "--watch-namespaces", foreignNamespace,
		"--probe-interval=0", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	assert.Equal(t, 1, result.code)
	assert.Regexp(t, `error: .*is forbidden.*; grant the operator's role there`, result.stderr)
}

func testNamespacedSelector(t *testing.T, env *testEnv) {
	source, kubeconfig := env.createSecret("selected"), kubeconfigSecret(grantedNamespace, "kubeconfig-selected", fakeCluster())
	env.create(kubeconfig)
	rule := env.createPushRule(`{source: {name: selected}, targets: [{namespaces: {names: [%s]}}], deletion: {gracePeriod: 0s}}`, grantedNamespace)
	sync := createDefaultSynchronizer(env, `{source: {namespaces: {names: [`+grantedNamespace+`]}, secrets: {names: [kubeconfig-selected]}}, deletion: {gracePeriod: 0s}}`)
	replica, output := env.awaitCopy(source, grantedNamespace, "selected"), env.awaitClusterSecret("selected")

	env.patch(rule, `spec: {targets: [{namespaces: {matchLabels: {tier: all}}}]}`)
	env.patch(sync, `spec: {source: {tenants: false, namespaces: {names: null, matchLabels: {tier: all}}}}`)
	env.awaitRuleProblem(rule, v1alpha1.ReasonNotWatched, "list the names instead")
	assert.Contains(t, env.awaitNotReady(sync, v1alpha1.ReasonNotWatched).Message, "list the names instead")

	env.awaitReplicationSync()
	env.assertSecretKept(replica)
	env.assertSecretKept(output)
}

func testNamespacedOutside(_ *testing.T, env *testEnv) {
	source := env.createSecret("outside")
	rule := env.createPushRule(`{source: {name: outside}, targets: [{namespaces: {names: [%s, %s]}}]}`, grantedNamespace, foreignNamespace)
	env.awaitCopy(source, grantedNamespace, "outside")
	env.awaitRuleProblem(rule, v1alpha1.ReasonNotWatched, foreignNamespace)
	env.assertSecretAbsent(foreignNamespace, "outside")
}
