package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/explain"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/saimport"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

// actions maps cluster/namespace/name to what happens to that Secret.
type actions map[string]change.Action

func inHub(namespace, name string) string { return v1alpha1.InCluster + "/" + namespace + "/" + name }

// diffTest compares what diff foretells with what then happens to the outputs in some namespaces.
type diffTest struct {
	cliUser
	namespaces []string
	clusters   map[string]*testbed.Cluster
}

func newDiffTest(env *testEnv, namespaces ...string) diffTest {
	return diffTest{env.adminCLI(), namespaces, map[string]*testbed.Cluster{v1alpha1.InCluster: env.hub.Cluster}}
}

func ruleText(kind, spec string, args ...any) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: rule}\nspec: {%s}\n---\n", v1alpha1.GroupVersion, kind, fmt.Sprintf(spec, args...))
}

func coreText(kind, metadata string, args ...any) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\n%s\n---\n", kind, fmt.Sprintf(metadata, args...))
}

func (u cliUser) manifestFile(text string) string {
	u.t.Helper()
	file := filepath.Join(u.t.TempDir(), "manifest.yaml")
	require.NoError(u.t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func (u cliUser) diff(text string, flags ...string) commandResult {
	u.t.Helper()
	return u.execute(u.binary(), nil, append([]string{"diff", "-f", u.manifestFile(text)}, flags...)...)
}

func (d diffTest) outputs(t require.TestingT) map[string]corev1.Secret {
	found := map[string]corev1.Secret{}
	for name, cluster := range d.clusters {
		for _, namespace := range d.namespaces {
			var list corev1.SecretList
			require.NoError(t, cluster.Client.List(d.t.Context(), &list, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelOutput}))
			for _, secret := range list.Items {
				found[name+"/"+keyOf(&secret)] = secret
			}
		}
	}
	return found
}

// check runs diff, and then kubectl's verb. Both must lead to the wanted actions.
func (d diffTest) check(verb, namespace, text string, want actions) (diff explain.Diff) {
	d.t.Helper()
	before := d.outputs(d.t)
	result := d.diff(text, "-n", namespace, "-o", "json", fmt.Sprint("--delete=", verb == "delete"))
	require.Equal(d.t, min(len(want), 1), result.code, result.stdout+result.stderr)
	require.NoError(d.t, json.Unmarshal([]byte(result.stdout), &diff))
	foretold := actions{}
	for _, c := range diff.Changes {
		foretold[c.Cluster+"/"+c.Path()] = c.Action
	}
	require.Equal(d.t, want, foretold, result.stdout)
	require.Empty(d.t, actionsBetween(before, d.outputs(d.t)), "diff writes nothing")

	_, err := d.hub.Kubectl(d.t.Context(), verb, "-n", namespace, "-f", d.manifestFile(text))
	require.NoError(d.t, err)
	d.eventually(func(c *assert.CollectT) { assert.Equal(c, foretold, actionsBetween(before, d.outputs(c))) })
	return diff
}

func actionsBetween(before, after map[string]corev1.Secret) actions {
	done := actions{}
	for key := range before {
		done[key] = change.Delete
	}
	for key, now := range after {
		switch old, existed := before[key]; {
		case !existed:
			done[key] = change.Create
		case old.UID != now.UID:
			done[key] = change.Recreate
		case !maps.Equal(old.Labels, now.Labels) || !maps.EqualFunc(old.Data, now.Data, slices.Equal):
			done[key] = change.Update
		case old.ResourceVersion != now.ResourceVersion:
			done[key] = change.Mark
		default:
			delete(done, key)
		}
	}
	return done
}

// diff reads the whole hub, and notes any output that is due to change. So the subtests take turns on a hub of their own,
// and the one that expects no note comes first.
func TestCLIDiff(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	require.NoError(t, argocd.InstallCRDs(t.Context(), hub.Cluster, "Application"))
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags})
	subtest := func(name string, test func(*testing.T, *testEnv)) {
		t.Run(name, func(t *testing.T) { test(t, newEnvOn(t, hub, operator)) })
	}

	subtest("a SecretSynchronizer with the labels that go and the Applications there", func(t *testing.T, env *testEnv) {
		staging := env.createNamespace("staging")
		d := newDiffTest(env, env.argocdNS, staging)
		env.createKubeconfigSecret("demo", fakeCluster())
		env.createApplication(`name: demo`, `{}`)
		env.createApplication(`name: other`, `{}`)
		sync := func(spec string) string {
			return ruleText(v1alpha1.KindSecretSynchronizer, `argocd: {namespace: %s}, replicateTo: [{namespace: %s}], deletion: {gracePeriod: 1s}, %s`, env.argocdNS, staging, spec)
		}
		both := func(action change.Action) actions {
			return actions{inHub(env.argocdNS, "cluster-demo"): action, inHub(staging, "cluster-demo"): action}
		}
		d.check("apply", env.ns, sync(`cluster: {labels: {env: prod}}`), both(change.Create))
		assert.Equal(t, commandResult{stdout: "No change.\n"}, d.diff(sync(`cluster: {labels: {env: prod}}`), "-n", env.ns))

		text := d.diff(sync(`cluster: {labels: {evn: prod}}`), "-n", env.ns).stdout
		assert.Contains(t, text, "labels that go: env=prod\n")
		assert.Contains(t, text, "Applications that deploy there: 1\n")
		d.check("apply", env.ns, sync(`cluster: {labels: {evn: prod}}`), both(change.Update))

		diff := d.check("apply", env.ns, sync(`source: {secrets: {names: [typo]}}`), both(change.Delete))
		assert.Contains(t, diff.Changes[0].Note, "grace period of 1s")
		assert.False(t, diff.Partial, diff.Notes)
	})

	subtest("a ReplicationConfig with its source and a Namespace", func(_ *testing.T, env *testEnv) {
		old, added := env.createNamespace("old"), uniqueName("added")
		d := newDiffTest(env, old, added)
		namespace := func(name, team string) string {
			return coreText("Namespace", `metadata: {name: %s, labels: {team: %s}}`, name, team)
		}
		source := func(rest string) string { return coreText("Secret", "metadata: {name: source}\n%s", rest) }
		rule := func(deletion string) string {
			return ruleText(v1alpha1.KindReplicationConfig, `source: {name: source}, targets: [{namespaces: {matchLabels: {team: %s}}}], deletion: {%s}`, env.ns, deletion)
		}
		d.check("apply", env.ns, namespace(old, env.ns)+source(`stringData: {a: `+secretValue()+`}`)+rule(``), actions{inHub(old, "source"): change.Create})
		d.check("apply", env.ns, source(`stringData: {a: `+secretValue()+`}`), actions{inHub(old, "source"): change.Update})
		d.check("apply", env.ns, namespace(old, "other")+namespace(added, env.ns), actions{inHub(old, "source"): change.Delete, inHub(added, "source"): change.Create})
		d.check("apply", env.ns, rule(`gracePeriod: 1s`), actions{inHub(added, "source"): change.Mark})
		d.check("delete", env.ns, rule(``), actions{inHub(added, "source"): change.Delete})
	})

	subtest("a ReplicationTargetConfig and its grant", func(_ *testing.T, env *testEnv) {
		team, source := env.createNamespace("team"), env.createSecret("source")
		d := newDiffTest(env, team)
		grant := func(to string) string {
			return ruleText(v1alpha1.KindReplicationSourceConfig, `sources: [{name: source}], allowedNamespaces: [{name: %s}]`, to)
		}
		pull := func(name string) string {
			return ruleText(v1alpha1.KindReplicationTargetConfig, `source: {namespace: %s, name: %s}, targets: [{name: %s}]`, env.ns, source.Name, name)
		}
		d.check("apply", team, pull("a"), actions{})
		d.check("apply", env.ns, grant(team), actions{inHub(team, "a"): change.Create})
		d.check("apply", team, pull("b"), actions{inHub(team, "a"): change.Delete, inHub(team, "b"): change.Create})
		d.check("apply", env.ns, grant("other"), actions{inHub(team, "b"): change.Delete})
	})

	subtest("a ServiceAccountImport", func(t *testing.T, base *testEnv) {
		env := newImportEnv(base, sharedSourceCluster.get(t))
		env.bootstrap(env.allowFlag("pod-lister"), env.allowFlag("other"))
		d, token := newDiffTest(env.testEnv, env.team), inHub(env.team, "rule-token")
		imported := func(account string) string {
			return ruleText(v1alpha1.KindServiceAccountImport, `clusterName: %s, namespace: %s, name: %s`, env.cluster, env.remoteNS, account)
		}
		d.check("apply", env.team, imported("pod-lister"), actions{token: change.Create})
		d.check("apply", env.team, imported("other"), actions{token: change.Update})
		// The Secret is written once more when the first account's token has been revoked.
		env.awaitSecret(env.team, "rule-token", func(c *assert.CollectT, secret *corev1.Secret) {
			assert.Empty(c, saimport.ReadRecord(secret).PendingRevocations)
		})
		d.check("delete", env.team, imported("other"), actions{token: change.Delete})
	})

	subtest("copies in another cluster are foretold from the status", func(t *testing.T, env *testEnv) {
		workload, name := sharedWorkload.get(t), uniqueName("workload")
		require.NoError(t, workload.Client.Create(t.Context(), newNamespace(name, map[string]string{"team": name})))
		clusterSecret := fleetEnv{testEnv: env}.createClusterSecret(testbed.OperatorNamespace, name, parseKubeconfig(t, workload.TokenKubeconfig()), nil)
		d, copied := newDiffTest(env, name), name+"/"+name+"/source"
		d.clusters[name] = workload
		env.createSecret("source")
		rule := ruleText(v1alpha1.KindReplicationConfig, `source: {name: source}, targets: [{clusters: {names: [%s]}, namespaces: {matchLabels: {team: %[1]s}}}]`, name)

		unseen := d.diff(rule, "-n", env.ns)
		assert.Equal(t, 2, unseen.code, "the labels of that cluster's namespaces are not known")
		assert.Empty(t, unseen.stdout)
		assert.Contains(t, unseen.stderr, "other clusters are not read")

		_, err := env.hub.Kubectl(t.Context(), "apply", "-n", env.ns, "-f", d.manifestFile(rule))
		require.NoError(t, err)
		applied := env.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindReplicationConfig, client.ObjectKey{Namespace: env.ns, Name: "rule"}, `{}`)
		awaitStatus := func() { env.awaitRuleVersion(applied, env.awaitSecret(env.ns, "source")) }
		awaitStatus()
		d.check("apply", env.ns, coreText("Secret", "metadata: {name: source}\nstringData: {added: %s}", secretValue()), actions{copied: change.Update})
		awaitStatus()
		assert.True(t, d.check("delete", env.ns, rule, actions{copied: change.Delete}).Partial)
		env.delete(clusterSecret)
	})

	subtest("every error exits 2, and quotes no secret", func(t *testing.T, env *testEnv) {
		user, valid := env.adminCLI(), ruleText(v1alpha1.KindReplicationConfig, `source: {name: a}, targets: [{name: b}]`)
		env.createSecret("source")
		for says, result := range map[string]commandResult{
			"unknown flag":        user.diff(valid, "--nope"),
			"no manifest":         user.execute(user.binary(), nil, "diff", "-f", "-"),
			"not valid YAML":      user.diff("a: [" + secretValue()),
			"not a manifest":      user.diff("password: " + secretValue()),
			"unknown field":       user.diff(strings.Replace(valid, "targets", "target", 1), "-n", env.ns),
			"but -n says":         user.diff(coreText("Secret", `metadata: {name: a, namespace: other}`), "-n", env.ns),
			"server refuses it":   user.diff(coreText("Secret", "metadata: {name: source}\nstringData: {a: %s}\nimmutable: maybe", secretValue()), "-n", env.ns),
			"cannot tell whether": env.readerCLI("secrets").diff(coreText("Secret", `metadata: {name: source}`), "-n", env.ns, "--delete"),
		} {
			assert.Equal(t, 2, result.code, says)
			assert.Contains(t, result.stderr, says)
			assert.Empty(t, result.stdout, says)
		}
	})

	subtest("a List in UTF-16 may fill a namespace that it creates", func(_ *testing.T, env *testEnv) {
		team := uniqueName("team")
		text := []byte{0xff, 0xfe}
		for _, b := range fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "List", "items": [
			{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q}},
			{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": %q}},
			{"apiVersion": %q, "kind": "ReplicationConfig", "metadata": {"name": "rule"}, "spec": {"source": {"name": "a"}, "targets": [{"name": "b"}]}}]}`,
			team, secretValue(), v1alpha1.GroupVersion) {
			text = append(text, b, 0)
		}
		newDiffTest(env, team).check("apply", team, string(text), actions{inHub(team, "b"): change.Create})
	})
}
