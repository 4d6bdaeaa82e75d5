package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestBadSourceKeepsTheLastGoodOutput(t *testing.T) {
	t.Parallel()

	changed := func(change func(*kubeconfig)) func(kubeconfig) string {
		return func(k kubeconfig) string {
			change(&k)
			return k.String()
		}
	}
	absent := filepath.Join(t.TempDir(), "absent")

	for name, tc := range map[string]struct {
		corrupt func(kubeconfig) string
		reason  v1alpha1.Reason
		message string
	}{
		"an empty value": {
			func(kubeconfig) string { return "" }, v1alpha1.ReasonPending, `no cluster in it yet`,
		},
		"a kubeconfig cut off in its CA": {
			func(k kubeconfig) string { return k.String()[:200] }, v1alpha1.ReasonInvalidKubeconfig, `key "kubeconfig"`,
		},
		"a kubeconfig cut off before its users": {
			func(k kubeconfig) string {
				head, _, _ := strings.Cut(k.String(), "users:")
				return head
			}, v1alpha1.ReasonInvalidKubeconfig, `user`,
		},
		"broken YAML next to the token": {
			func(k kubeconfig) string { return strings.Replace(k.String(), k.Token, `["`+k.Token, 1) },
			v1alpha1.ReasonInvalidKubeconfig, `YAML`,
		},
		"a token where the parser wants a list, and would quote it": {
			func(k kubeconfig) string { return "apiVersion: v1\nkind: Config\nclusters: *" + k.Token },
			v1alpha1.ReasonInvalidKubeconfig, `YAML`,
		},
		"a password in the server's address": {
			changed(func(k *kubeconfig) { k.Server = "https://admin:" + k.Token + "@127.0.0.1:1/%zz" }),
			v1alpha1.ReasonInvalidKubeconfig, `server`,
		},
		"over 1,000 contexts": {
			func(k kubeconfig) string {
				var more strings.Builder
				for i := range 1000 {
					fmt.Fprintf(&more, "- {name: c%d, context: {cluster: default, user: default}}\n", i)
				}
				return strings.Replace(k.String(), "contexts:\n", "contexts:\n"+more.String(), 1)
			}, v1alpha1.ReasonInvalidKubeconfig, `1,?000`,
		},
		"YAML aliases that expand exponentially": {
			func(k kubeconfig) string {
				var aliases strings.Builder
				for i := 1; i < 10; i++ {
					fmt.Fprintf(&aliases, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
				}
				return k.String() + "a0: &a0 [x]\n" + aliases.String()
			}, v1alpha1.ReasonInvalidKubeconfig, `alias`,
		},
		"a user with no credentials": {
			changed(func(k *kubeconfig) { k.Token = "" }), v1alpha1.ReasonNoCredentials, `credentials`,
		},
		"exec": {
			changed(func(k *kubeconfig) { k.Token, k.Exec = "", execPlugin(absent, "--token", k.Token) }),
			v1alpha1.ReasonUnsafeKubeconfig, `exec`,
		},
		"tokenFile": {
			changed(func(k *kubeconfig) { k.Token, k.TokenFile = "", absent }), v1alpha1.ReasonUnsafeKubeconfig, `tokenFile`,
		},
		"impersonation": {
			changed(func(k *kubeconfig) { k.Impersonate = "viewer" }), v1alpha1.ReasonUnsafeKubeconfig, `impersonat`,
		},
	} {
		run(t, name, func(t *testing.T, env *testEnv) {
			r := env.register(`deletion: {gracePeriod: 0s}`)

			env.setKubeconfig(r.source, tc.corrupt(r.cluster))
			entry := env.awaitClusterStatus(r.sync, r.source, tc.reason)
			assert.Regexp(t, tc.message, entry.Message)
			assertCauseAndRemedy(t, entry.Message, keyOf(r.source))
			if tc.reason == v1alpha1.ReasonPending {
				env.awaitReady(r.sync)
			} else {
				assert.Contains(t, env.awaitNotReady(r.sync, tc.reason).Message, r.source.Name)
				assert.Equal(t, corev1.EventTypeWarning, env.awaitEvent(r.sync, tc.reason).Type)
			}
			env.assertUnchanged(r.output)

			fixed := r.cluster.withNewToken()
			env.setKubeconfig(r.source, fixed.String())
			assert.Equal(t, r.output.UID, env.awaitToken("demo", fixed.Token).UID)
			env.awaitReady(r.sync)
		})
	}

	run(t, "no keys at all", func(_ *testing.T, env *testEnv) {
		r := env.register(`deletion: {gracePeriod: 0s}`)

		env.setData(r.source, nil)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending)
		env.assertUnchanged(r.output)
	})
}

func TestBadSpecKeepsTheLastGoodOutput(t *testing.T) {
	t.Parallel()

	for name, tc := range map[string]struct {
		spec    string
		reason  v1alpha1.Reason
		message string
	}{
		"a template that does not parse":      {`{cluster: {name: "{{ .Name"}}`, v1alpha1.ReasonInvalidSpec, `cluster\.name`},
		"a pattern that does not compile":     {`{source: {secrets: {names: ["("]}}}`, v1alpha1.ReasonInvalidSpec, `source\.secrets`},
		"a template whose output is too long": {`{argocd: {project: '{{ printf "%5000s" .Name }}'}}`, v1alpha1.ReasonInvalidTemplate, `4 KiB`},
		"a template that gives no valid label": {
			`{cluster: {labels: {server: "{{ .Server }}"}}}`, v1alpha1.ReasonInvalidTemplate, `label`,
		},
		"an Argo CD namespace that is missing": {`{argocd: {namespace: mistyped}}`, v1alpha1.ReasonNamespaceMissing, `mistyped`},
	} {
		run(t, name, func(t *testing.T, env *testEnv) {
			r := env.register(`deletion: {gracePeriod: 0s}`)

			env.patch(r.sync, `spec: %s`, tc.spec)
			assert.Regexp(t, tc.message, env.awaitNotReady(r.sync, tc.reason).Message)
			env.awaitEvent(r.sync, tc.reason)
			env.awaitRegistrationSync()
			env.assertUnchanged(r.output)
		})
	}
}

func TestRefusedSourceIsRegisteredOnceFixed(t *testing.T) {
	t.Parallel()

	run(t, "a missing Argo CD namespace is reported, and used once it exists", func(t *testing.T, env *testEnv) {
		env.argocdNS = uniqueName("argocd")
		source := env.createKubeconfigSecret("demo", fakeCluster())
		sync := env.createSynchronizer(``)
		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonNamespaceMissing).Message, env.argocdNS)

		env.create(newNamespace(env.argocdNS, nil))
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
	})

	for allowance, change := range map[v1alpha1.Allowance]func(*kubeconfig){
		v1alpha1.AllowInsecureTLS: func(k *kubeconfig) { k.InsecureSkipTLSVerify, k.CertificateAuthorityData = true, nil },
		v1alpha1.AllowPlainHTTP:   func(k *kubeconfig) { k.Server = strings.Replace(k.Server, "https", "http", 1) },
		v1alpha1.AllowProxy:       func(k *kubeconfig) { k.ProxyURL = closedPortURL },
	} {
		run(t, "the refusal names "+string(allowance)+", which allows it", func(t *testing.T, env *testEnv) {
			cluster := fakeCluster()
			change(&cluster)
			source := env.createKubeconfigSecret("demo", cluster)
			sync := env.createSynchronizer(``)
			assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonUnsafeKubeconfig).Message, string(allowance))
			assert.Empty(t, env.outputNames())

			env.patch(sync, `spec: {allow: [%s]}`, allowance)
			env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
		})
	}
}

// assertCauseAndRemedy checks that a message names its subject, and has the form "cause; remedy".
func assertCauseAndRemedy(t *testing.T, message, subject string) {
	t.Helper()
	assert.Contains(t, message, subject)
	assert.Regexp(t, `; \w`, message, "the message gives no remedy")
}
