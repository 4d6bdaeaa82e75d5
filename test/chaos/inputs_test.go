package chaos

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

const (
	operatorNS = testbed.OperatorNamespace
	edgeName   = "west"
	// secretPrefix starts every secret value in this test, so that a leak can be found by searching for it.
	secretPrefix = "hUsH4me"
)

type values = map[string]string

// input is an object that a user creates: a namespace, a source, a rule or an unrelated object.
type input struct {
	cluster int
	client.Object
	// ready is the expected reason of a rule's Ready condition. It is empty for other objects.
	ready v1alpha1.Reason
}

func named(namespace, name string, labels values) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels}
}

func namespace(name string, labels values) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: named("", name, labels)}
}

func secret(meta metav1.ObjectMeta, data values) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: meta, StringData: data}
}

func configMap(meta metav1.ObjectMeta, data values) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: meta, Data: data}
}

func names(patterns ...v1alpha1.Pattern) *v1alpha1.Selector {
	return &v1alpha1.Selector{Names: patterns}
}

func with(base, more values) values {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func team(i int) string { return fmt.Sprint("team-", i) }

func accountName(i int) string { return fmt.Sprint("login-", i%accountCount) }

func (s desiredState) labels() values {
	return values{"app": "chaos", "revision": strconv.Itoa(s.revision)}
}

func (s desiredState) password(of string) values {
	return values{"password": fmt.Sprintf("%s-%s-%d", secretPrefix, of, s.revision)}
}

func (s desiredState) configData() values { return values{"revision": strconv.Itoa(s.revision)} }

func (s desiredState) colourLabel() values { return values{"colour": strconv.Itoa(s.colour)} }

func (s desiredState) colourSelector() *v1alpha1.Selector {
	return &v1alpha1.Selector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "colour", Operator: metav1.LabelSelectorOpIn, Values: []string{strconv.Itoa(s.accepted[0]), strconv.Itoa(s.accepted[1])}},
	}}
}

var (
	allClusters      = names("in-cluster", "east", "west")
	shortGracePeriod = v1alpha1.Deletion{GracePeriod: &metav1.Duration{Duration: time.Second}}
	unchangingData   = values{"password": secretPrefix + "-unchanging"}
)

// inputs returns every object that should exist in a given state. A namespace comes before its contents.
func (env *testEnv) inputs(s desiredState) []input {
	var all []input
	for cluster := range clusterCount {
		for i, member := range s.member[cluster] {
			all = append(all, input{cluster: cluster, Object: namespace(team(i), pick(member, s.colourLabel(), nil))})
		}
		all = append(all,
			input{cluster: cluster, Object: namespace("taken", nil)},
			input{cluster: cluster, Object: secret(named("taken", "unchanging", nil), values{"password": secretPrefix + "-foreign"})},
			input{cluster: cluster, Object: secret(named(team(0), "unrelated", s.labels()), values{"password": secretPrefix + "-foreign"})},
		)
	}
	all = append(all, env.registrationInputs(s)...)
	all = append(all, s.pushInputs()...)
	all = append(all, s.pullInputs()...)
	return append(all, s.edgeInputs()...)
}

func (env *testEnv) registrationInputs(s desiredState) []input {
	owner := &unstructured.Unstructured{}
	owner.SetAPIVersion("cluster.x-k8s.io/v1beta2")
	owner.SetKind("Cluster")
	owner.SetNamespace("clusters")
	owner.SetName("east")
	owner.SetLabels(values{"team": strconv.Itoa(s.team)})

	source := func(name string, labels values, server string, ca []byte, token string) input {
		return input{Object: secret(named("clusters", name+"-kubeconfig", labels), values{"kubeconfig": string(kubeconfig(env.t, server, ca, token))})}
	}
	spec := v1alpha1.SecretSynchronizerSpec{
		Source:   v1alpha1.KubeconfigSource{Namespaces: s.colourSelector(), Tenants: new(false), Secrets: names("west-kubeconfig")},
		Cluster:  v1alpha1.ClusterTemplate{Labels: s.configData(), CopyLabels: []v1alpha1.Pattern{"env", "region", "team"}},
		Deletion: shortGracePeriod,
	}
	copied, tokenMode := spec, spec
	tokenMode.Credentials.Mode = v1alpha1.ModeServiceAccount
	copied.Source.Secrets = names("east-kubeconfig", "spare-kubeconfig")
	copied.ReplicateTo = []v1alpha1.Target{{Namespace: "argocd-apps"}}
	if s.backup {
		copied.ReplicateTo = append(copied.ReplicateTo, v1alpha1.Target{Namespace: "argocd-apps", Clusters: names("west")})
	}

	e, ws := env.clusters[east], env.clusters[west]
	all := []input{
		{Object: namespace("clusters", with(s.colourLabel(), values{"region": strconv.Itoa(s.region)}))},
		{Object: namespace("argocd", nil)},
		{Object: namespace("argocd-apps", nil)},
		{Object: namespace("argocd-apps", nil), cluster: west},
		source("east", values{"env": "prod", "cluster.x-k8s.io/cluster-name": "east"}, e.proxy.url, e.proxy.ca, e.tokens[s.revision%accountCount]),
		source("west", values{"env": pick(s.westIsProd, "prod", "test")}, ws.proxy.url, ws.proxy.ca, ws.tokens[s.revision%accountCount]),
		{Object: &v1alpha1.SecretSynchronizer{ObjectMeta: named(operatorNS, "copied", nil), Spec: copied}, ready: pick(s.ownerMissing, v1alpha1.ReasonOwnerMissing, v1alpha1.ReasonRegistered)},
		{Object: &v1alpha1.SecretSynchronizer{ObjectMeta: named(operatorNS, "service-account", nil), Spec: tokenMode}, ready: v1alpha1.ReasonRegistered},
	}
	if !s.ownerMissing {
		all = append(all, input{Object: owner})
	}
	if s.extraKubeconfig {
		all = append(all, source("spare", nil, env.brokenServerURL, e.proxy.ca, s.password("spare")["password"]))
	}
	return all
}

func (s desiredState) pushInputs() []input {
	rule := func(name string, source v1alpha1.LocalSource, ready v1alpha1.Reason, targets ...v1alpha1.Target) input {
		return input{ready: ready, Object: &v1alpha1.ReplicationConfig{
			ObjectMeta: named(operatorNS, name, nil), Spec: v1alpha1.ReplicationConfigSpec{Source: source, Targets: targets},
		}}
	}
	licence := secret(named(operatorNS, "licence", s.labels()), s.password("licence"))
	licence.Annotations = values{v1alpha1.PrefixMittwald + "replicate-to-matching": fmt.Sprintf("colour in (%d,%d)", s.accepted[0], s.accepted[1])}
	var unchanging []v1alpha1.Target
	for i := range unchangingCopies {
		unchanging = append(unchanging, v1alpha1.Target{Clusters: allClusters, Namespace: "default", Shape: v1alpha1.Shape{Name: unchangingCopy(hub, i).name}})
	}

	all := []input{
		{Object: licence},
		{Object: secret(named(operatorNS, "registry", s.labels()), s.password("registry"))},
		{Object: secret(named(operatorNS, "unchanging", nil), unchangingData)},
		{Object: configMap(named(operatorNS, "settings", s.labels()), s.configData())},
		rule("registry", v1alpha1.LocalSource{Name: "registry"}, v1alpha1.ReasonReplicated, v1alpha1.Target{Clusters: allClusters, Namespaces: s.colourSelector()}),
		rule("unchanging", v1alpha1.LocalSource{Name: "unchanging"}, v1alpha1.ReasonReplicated, unchanging...),
		rule("conflicting", v1alpha1.LocalSource{Name: "unchanging"}, v1alpha1.ReasonConflict, v1alpha1.Target{Clusters: allClusters, Namespace: "taken"}),
	}
	if s.settings {
		all = append(all, rule("settings", v1alpha1.LocalSource{Kind: "ConfigMap", Name: "settings"}, v1alpha1.ReasonReplicated,
			v1alpha1.Target{Clusters: &v1alpha1.Selector{MatchLabels: values{"env": "prod"}}, Namespace: "default"}))
	}
	return all
}

func (s desiredState) pullInputs() []input {
	database := v1alpha1.LocalSource{Name: "database"}
	all := []input{
		{Object: namespace("platform", nil)},
		{Object: namespace("tenant", nil)},
		{Object: secret(named("platform", "database", s.labels()), with(s.password("database"), values{"admin": secretPrefix + "-admin"}))},
		{ready: v1alpha1.ReasonGranted, Object: &v1alpha1.ReplicationSourceConfig{
			ObjectMeta: named("platform", "database", nil),
			Spec: v1alpha1.ReplicationSourceConfigSpec{
				Sources:           []v1alpha1.GrantedSource{{LocalSource: database, Keys: []v1alpha1.DataKey{"password"}}},
				AllowedNamespaces: []v1alpha1.AllowedNamespace{{Name: pick[v1alpha1.Pattern](s.granted, "tenant", "nobody")}},
			},
		}},
		{ready: pick(s.granted, v1alpha1.ReasonReplicated, v1alpha1.ReasonNotAllowed), Object: &v1alpha1.ReplicationTargetConfig{
			ObjectMeta: named("tenant", "database", nil),
			Spec: v1alpha1.ReplicationTargetConfigSpec{
				Source:  v1alpha1.NamespacedSource{Namespace: "platform", LocalSource: database},
				Targets: []v1alpha1.Shape{{Name: "database", Labels: s.labels()}},
			},
		}},
	}
	if s.imported {
		all = append(all, input{ready: v1alpha1.ReasonImported, Object: &v1alpha1.ServiceAccountImport{
			ObjectMeta: named(operatorNS, "reader", nil),
			Spec:       v1alpha1.ServiceAccountImportSpec{ClusterName: "east", Namespace: "default", Name: accountName(s.importedAs)},
		}})
	}
	return all
}

// entryLabels returns labels that match one of the two EdgeSyncConfig entries that select ConfigMaps by the label "entry".
func (s desiredState) entryLabels(i int) values {
	return with(s.labels(), values{"entry": strconv.Itoa(i)})
}

func (s desiredState) edgeInputs() []input {
	entry := func(kind, namespace string, labels values) v1alpha1.SyncedResource {
		return v1alpha1.SyncedResource{ResourceName: v1alpha1.ResourceName{Version: "v1", Kind: kind, Namespace: namespace, Name: "*"}, MatchLabels: labels}
	}
	all := []input{
		{Object: namespace("shop", nil)},
		{Object: namespace("edge-west", nil)},
		{Object: namespace("shop", nil), cluster: west},
		{Object: namespace("reports", nil), cluster: west},
		{Object: secret(named("shop", "checkout", s.labels()), s.password("checkout"))},
		{Object: configMap(named("shop", "prices", s.entryLabels(s.pricesEntry)), s.configData())},
		{Object: configMap(named("shop", "offer", pick(s.offerOnEdge, s.entryLabels(0), nil)), s.configData())},
		{Object: configMap(named("shop", "local", s.entryLabels(0)), nil), cluster: west},
		{Object: configMap(named("reports", "daily", s.labels()), s.configData()), cluster: west},
		{ready: v1alpha1.ReasonSynced, Object: &v1alpha1.EdgeSyncConfig{ObjectMeta: named("", edgeName, nil), Spec: v1alpha1.EdgeSyncConfigSpec{
			DownSyncedResources: []v1alpha1.SyncedResource{
				entry("Secret", "shop", nil),
				entry("ConfigMap", "shop", values{"entry": "0"}),
				entry("ConfigMap", "shop", values{"entry": "1"}),
				// This entry matches nothing. It only makes the config's generation change.
				entry("ConfigMap", "shop", values{"region": strconv.Itoa(s.region)}),
			},
			UpSyncedResources: []v1alpha1.SyncedResource{entry("ConfigMap", "reports", nil)},
			UpSyncNamespace:   "edge-west",
		}}},
	}
	if s.weeklyReport {
		all = append(all, input{Object: configMap(named("reports", "weekly", s.labels()), s.configData()), cluster: west})
	}
	return all
}
