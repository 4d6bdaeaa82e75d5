package e2e

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// awaitTokenAccess waits until the link's ServiceAccount can request tokens for exactly these accounts. It tries the test's
// accounts and default/default.
func (env *importEnv) awaitTokenAccess(wanted ...string) {
	env.t.Helper()
	link := env.linkClient()
	env.eventually(func(c *assert.CollectT) {
		var got []string
		for name, namespace := range map[string]string{"pod-lister": env.remoteNS, "other": env.remoteNS, "default": "default"} {
			err := link.SubResource("token").Create(env.t.Context(), &corev1.ServiceAccount{ObjectMeta: named(namespace, name)}, &authenticationv1.TokenRequest{})
			if !apierrors.IsForbidden(err) && assert.NoError(c, err) {
				got = append(got, name)
			}
		}
		assert.ElementsMatch(c, wanted, got)
	})
}

// killBootstrap runs bootstrap, and kills it once it has reported the given number of steps in one cluster.
func (env *importEnv) killBootstrap(steps int, side string, flags ...string) {
	env.t.Helper()
	cmd := exec.CommandContext(env.t.Context(), env.binary(), env.bootstrapArgs(flags...)...)
	cmd.Env = []string{"KUBECONFIG=" + env.kubeconfig, "HOME=" + env.t.TempDir()}
	out, err := cmd.StdoutPipe()
	require.NoError(env.t, err)
	require.NoError(env.t, cmd.Start())
	for lines := bufio.NewScanner(out); steps > 0 && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), side) {
			steps--
		}
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	require.Zero(env.t, steps)
}

func TestBootstrapRights(t *testing.T) {
	t.Parallel()

	runImport(t, "the link gets the granted tokens and empty anchors, and no other Secret", func(t *testing.T, env *importEnv) {
		env.bootstrap(env.allowFlag("pod-lister"))
		env.awaitTokenAccess("pod-lister")
		assert.NotContains(t, env.linkSecret().Labels, v1alpha1.LabelInstallation)

		link, ctx := env.linkClient(), t.Context()
		theirs := newSecret(env.remoteNS, "database", nil)
		require.NoError(t, env.sourceCluster.Client.Create(ctx, theirs))
		boundSecret := newSecret(env.remoteNS, v1alpha1.ImportAnchorPrefix+"a", nil)
		typed := newSecret(env.remoteNS, boundSecret.Name, nil)
		typed.Type, typed.Annotations = corev1.SecretTypeServiceAccountToken, map[string]string{corev1.ServiceAccountNameKey: "other"}
		for what, err := range map[string]error{
			"get":           link.Get(ctx, client.ObjectKeyFromObject(theirs), &corev1.Secret{}),
			"list":          link.List(ctx, &corev1.SecretList{}, client.InNamespace(env.remoteNS)),
			"delete":        link.Delete(ctx, theirs),
			"another name":  link.Create(ctx, newSecret(env.remoteNS, "stray", nil)),
			"another place": link.Create(ctx, newSecret("default", boundSecret.Name, nil)),
			"another type":  link.Create(ctx, typed),
			"with data":     link.Create(ctx, newSecret(env.remoteNS, boundSecret.Name, map[string]string{"a": "b"})),
		} {
			assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
		}
		require.NoError(t, link.Create(ctx, boundSecret))
		require.NoError(t, link.Delete(ctx, boundSecret))
	})

	runImport(t, "each run makes the rights match its grants, and says where they are wider", func(t *testing.T, env *importEnv) {
		assert.Contains(t, env.bootstrap().stderr, "nothing may be imported")
		env.awaitTokenAccess()
		assert.Contains(t, env.bootstrap("--allow", env.team+"=*/*").stderr, "every account in every namespace")
		env.awaitTokenAccess("pod-lister", "other", "default")
		assert.Contains(t, env.bootstrap(env.allowFlag("pod-.*")).stderr, "every account in namespace "+env.remoteNS)
		env.awaitTokenAccess("pod-lister", "other")
		assert.NotContains(t, env.bootstrap(env.allowFlag("other|pod-lister")).stderr, "RBAC")
		imp := env.createImport(env.team, "pod-lister")
		secret := env.awaitImported(imp)

		assert.Contains(t, env.bootstrap("--allow", env.team+"=default/default").stderr, "other|pod-lister is withdrawn")
		env.awaitTokenAccess("default")
		env.awaitGone(secret)
		env.awaitRevoked(secret)

		link := env.linkSecret()
		again := env.bootstrap().stdout
		assert.Contains(t, again, "earlier grants were kept")
		assert.NotRegexp(t, "created|updated|deleted", again)
		env.assertUnchanged(link)
	})

	runImport(t, "a run that was killed after any step is finished by the next", func(t *testing.T, env *importEnv) {
		for steps := 1; steps <= 7; steps++ {
			env.killBootstrap(steps, "source: ", env.allowFlag("pod-lister"))
		}
		_, secret := env.bootstrapAndImport()
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, secret))

		// The target has the new grants, and the source may still have the old rights.
		env.killBootstrap(1, "target: ", "--allow", env.team+"=default/default")
		env.bootstrap()
		env.awaitTokenAccess("default")
		env.awaitRevoked(secret)
	})

	runImport(t, "a second source leaves the first working, and cannot take its name", func(t *testing.T, env *importEnv) {
		_, secret := env.bootstrapAndImport()
		link := env.linkSecret()
		second := newImportEnv(env.testEnv, env.hub.Cluster)
		assertCauseAndRemedy(t, second.fails(second.bootstrapArgs("--source-name", env.cluster)...), "another source")
		assertCauseAndRemedy(t, env.fails(env.bootstrapArgs("--source-name", uniqueName("twin"))...), "--target-name")

		_, secondSecret := second.bootstrapAndImport("--target-name", env.cluster)
		assert.Equal(t, second.user("pod-lister"), second.userOf(t, secondSecret))
		env.assertUnchanged(link, secret)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, env.awaitImported(env.createImport(env.team, "pod-lister"))))
	})
}
