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
const namespacedOwn, namespacedGranted, namespacedForeign = "team", "team-staging", "others"

func TestNamespaced(t *testing.T) {
	t.Parallel()
	hub, operator := namespacedInstall(t)

	t.Run("with Roles alone", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *scene){
			"clusters are registered, and go with their synchronizer": namespacedRegistration,
			"copies follow their source, and go with their rule":      namespacedReplication,
			"an import gets a token that dies with it":                namespacedImport,
			"a fleet cluster gives tokens and takes copies":           namespacedFleet,
			"its owner can link a source":                             namespacedBootstrap,
			"a watched namespace without the Role is named at start":  namespacedUngranted,
			"a label selector is reported, and prunes nothing":        namespacedSelector,
			"a namespace that is not granted is reported":             namespacedOutside,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := &scene{t: t, hub: hub, operator: operator, home: namespacedOwn, argocd: namespacedOwn}
				test(t, s)
				s.assertNothingLeaked(t.Context())
			})
		}
	})

	t.Run("all that it was refused is single namespaces and CRDs, which it can do without", func(t *testing.T) {
		requests, err := hub.RequestsBy("system:serviceaccount:" + namespacedOwn + ":kubeferry")
		require.NoError(t, err)
		assert.NotEmpty(t, requests.Writes().For("leases"))
		assert.Empty(t, requests.Forbidden().Where(func(r testbed.Request) bool {
			return r.Verb != "get" || r.Resource != "namespaces" && r.Resource != "customresourcedefinitions"
		}))
	})
}

// namespacedInstall follows docs/namespaced.md, as a user who has no right outside the two namespaces.
func namespacedInstall(t *testing.T) (*testbed.Hub, *testbed.Operator) {
	hub := &testbed.Hub{Cluster: testbed.NewCluster(t, testbed.Options{})}
	kubectl := func(line string) {
		_, err := hub.Kubectl(t.Context(), strings.Fields(line)...)
		require.NoError(t, err)
	}
	kubectl("apply -k config/crd")
	require.NoError(t, hub.WaitForCRDs(t.Context()))
	for _, name := range []string{namespacedOwn, namespacedGranted, namespacedForeign} {
		require.NoError(t, hub.Client.Create(t.Context(), newNamespace(name, map[string]string{"tier": "all"})))
	}
	for _, name := range []string{namespacedOwn, namespacedGranted} {
		kubectl("create rolebinding owner --clusterrole=cluster-admin --user=owner -n " + name)
	}
	kubectl("--as=owner apply -k config/namespaced -n " + namespacedOwn)
	kubectl("--as=owner apply -k config/namespaced/role -n " + namespacedGranted)
	kubectl("--as=owner create rolebinding kubeferry-team --role=kubeferry --serviceaccount=" + namespacedOwn + ":kubeferry -n " + namespacedGranted)
	kubectl(`--as=owner patch deployment kubeferry --type=json -n ` + namespacedOwn +
		` -p [{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--watch-namespaces=` + namespacedGranted + `"}]`)

	flags, err := hub.ShippedFlags(t.Context(), namespacedOwn, "kubeferry")
	require.NoError(t, err)
	login, err := hub.AccountKubeconfig(t.Context(), namespacedOwn, "kubeferry")
	require.NoError(t, err)
	// In a pod, --namespace comes from the account's files.
	return hub, hub.NewOperator(t, testbed.OperatorOptions{Kubeconfig: login, Flags: append(flags, "--namespace="+namespacedOwn)})
}

// namespacedSynchronizer leaves the Argo CD namespace to the operator's default.
func namespacedSynchronizer(s *scene, spec string) *v1alpha1.SecretSynchronizer {
	s.t.Helper()
	key := client.ObjectKey{Namespace: s.home, Name: uniqueName("clusters")}
	s.create(s.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindSecretSynchronizer, key, spec))
	return &v1alpha1.SecretSynchronizer{ObjectMeta: named(key.Namespace, key.Name)}
}

func namespacedRegistration(_ *testing.T, s *scene) {
	cluster := fakeCluster()
	source := kubeconfigSecret(namespacedGranted, "kubeconfig-demo", cluster)
	s.create(source)
	sync := namespacedSynchronizer(s, `{source: {namespaces: {names: [`+namespacedGranted+`]}, secrets: {names: [kubeconfig-demo]}}, deletion: {gracePeriod: 0s}}`)
	s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)

	cluster = cluster.withNewToken()
	s.rewrite(source, cluster.String())
	output := s.awaitToken("demo", cluster.Token)
	s.delete(sync)
	s.awaitGone(output)
}

func namespacedReplication(t *testing.T, s *scene) {
	source := s.copySource("db")
	rule := s.rulePush(`{source: {name: db}, targets: [{name: db-copy}, {namespaces: {names: [%s]}}]}`, namespacedGranted)
	s.ruleAwaitCounts(rule, 2, 2)
	s.copyRotate(source)
	near, far := s.copyAwait(source, s.home, "db-copy"), s.copyAwait(source, namespacedGranted, "db")
	var own corev1.Namespace
	require.NoError(t, s.hub.Client.Get(t.Context(), client.ObjectKey{Name: s.home}, &own))
	assert.EqualValues(t, own.UID, near.Labels[v1alpha1.LabelInstallation], "a namesake in another hub must not share the id")
	s.delete(rule)
	s.awaitGone(near, far)
}

// namespacedLogin imports a new account of a cluster, and checks that the cluster takes the token for it. whoami tries it again.
func namespacedLogin(s *scene, fleetName string, cluster *testbed.Cluster, namespace string) (resource client.Object, whoami func() error) {
	s.t.Helper()
	name := uniqueName("lister")
	require.NoError(s.t, cluster.Client.Create(s.t.Context(), &corev1.ServiceAccount{ObjectMeta: named(namespace, name)}))
	resource = s.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindServiceAccountImport, client.ObjectKey{Namespace: s.home, Name: name},
		`{clusterName: `+fleetName+`, namespace: `+namespace+`, name: `+name+`}`)
	s.create(resource)

	config := rest.AnonymousClientConfig(cluster.Config)
	config.BearerToken = string(s.awaitSecret(s.home, name+"-token").Data["token"])
	account, err := client.New(config, client.Options{Scheme: testbed.Scheme, Mapper: cluster.Client.RESTMapper()})
	require.NoError(s.t, err)
	var review authenticationv1.SelfSubjectReview
	require.NoError(s.t, account.Create(s.t.Context(), &review))
	assert.Equal(s.t, "system:serviceaccount:"+namespace+":"+name, review.Status.UserInfo.Username)
	return resource, func() error { return account.Create(s.t.Context(), &authenticationv1.SelfSubjectReview{}) }
}

func namespacedImport(_ *testing.T, s *scene) {
	resource, whoami := namespacedLogin(s, "in-cluster", s.hub.Cluster, namespacedGranted)
	s.delete(resource)
	s.awaitGone(newSecret(s.home, resource.GetName()+"-token", nil))
	s.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, whoami(), "Unauthorized") })
}

func namespacedFleet(t *testing.T, s *scene) {
	workload, remote := sharedWorkload.get(t), uniqueName("remote")
	require.NoError(t, workload.Client.Create(t.Context(), newNamespace(remote, nil)))
	link := s.source("kubeconfig-workload", createAdministrator(t, workload).login())
	s.awaitEntry(namespacedSynchronizer(s, `{source: {secrets: {names: [kubeconfig-workload]}}}`), link, v1alpha1.ReasonRegistered)
	namespacedLogin(s, "workload", workload, remote)

	source := s.copySource("abroad")
	s.ruleAwaitCounts(s.rulePush(`{source: {name: abroad}, targets: [{clusters: {names: [workload]}, namespaces: {names: [%s]}}]}`, remote), 1, 1)
	var made corev1.Secret
	require.NoError(t, workload.Client.Get(t.Context(), client.ObjectKey{Namespace: remote, Name: source.Name}, &made))
	assert.Equal(t, source.Data, made.Data)
}

func namespacedBootstrap(t *testing.T, s *scene) {
	source, name := importSource.get(t), uniqueName("source")
	owner := terminal{s, s.hub.KubeconfigPath()}
	login := parseKubeconfig(t, s.hub.TokenKubeconfig())
	login.Impersonate = "owner"
	owner.succeeds("bootstrap", "--source-kubeconfig", source.KubeconfigPath(), "--target-kubeconfig", (&importScene{terminal: owner}).loginFile("owner", login),
		"--source-name", name, "--target-name", name, "--operator-namespace", s.home, "--allow", s.home+"=default/lister-.*")
	namespacedLogin(s, name, source, "default")
}

func namespacedUngranted(t *testing.T, s *scene) {
	// An account of its own, so that its refusals are not taken for the operator's.
	user := terminal{scene: s}.reader("secrets")
	result := user.execute(user.binary(), nil, "run", "--dry-run", "--namespace", s.home, "--watch-namespaces", namespacedForeign,
		"--probe-interval=0", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	assert.Equal(t, 1, result.code)
	assert.Regexp(t, `error: .*is forbidden.*; grant the operator's role there`, result.stderr)
}

func namespacedSelector(t *testing.T, s *scene) {
	source, kubeconfig := s.copySource("selected"), kubeconfigSecret(namespacedGranted, "kubeconfig-selected", fakeCluster())
	s.create(kubeconfig)
	rule := s.rulePush(`{source: {name: selected}, targets: [{namespaces: {names: [%s]}}], deletion: {gracePeriod: 0s}}`, namespacedGranted)
	sync := namespacedSynchronizer(s, `{source: {namespaces: {names: [`+namespacedGranted+`]}, secrets: {names: [kubeconfig-selected]}}, deletion: {gracePeriod: 0s}}`)
	made, output := s.copyAwait(source, namespacedGranted, "selected"), s.output("selected")

	s.patch(rule, `spec: {targets: [{namespaces: {matchLabels: {tier: all}}}]}`)
	s.patch(sync, `spec: {source: {tenants: false, namespaces: {names: null, matchLabels: {tier: all}}}}`)
	assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNotWatched), "list the names instead")
	assert.Contains(t, s.awaitNotReady(sync, v1alpha1.ReasonNotWatched).Message, "list the names instead")

	s.copyCatchUp()
	s.copyAssertKept(made)
	s.copyAssertKept(output)
}

func namespacedOutside(t *testing.T, s *scene) {
	source := s.copySource("outside")
	rule := s.rulePush(`{source: {name: outside}, targets: [{namespaces: {names: [%s, %s]}}]}`, namespacedGranted, namespacedForeign)
	s.copyAwait(source, namespacedGranted, "outside")
	assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNotWatched), namespacedForeign)
	s.copyAssertAbsent(namespacedForeign, "outside")
}
