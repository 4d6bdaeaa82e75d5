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

// awaitMintable waits until the link gets tokens of just these of the scene's accounts, and of default/default.
func (i *importScene) awaitMintable(wanted ...string) {
	i.t.Helper()
	link := i.asLink()
	i.eventually(func(c *assert.CollectT) {
		var got []string
		for name, namespace := range map[string]string{"pod-lister": i.remote, "other": i.remote, "default": "default"} {
			err := link.SubResource("token").Create(i.t.Context(), &corev1.ServiceAccount{ObjectMeta: named(namespace, name)}, &authenticationv1.TokenRequest{})
			if !apierrors.IsForbidden(err) && assert.NoError(c, err) {
				got = append(got, name)
			}
		}
		assert.ElementsMatch(c, wanted, got)
	})
}

// killBootstrap kills a run once it has reported so many steps in one cluster.
func (i *importScene) killBootstrap(steps int, side string, flags ...string) {
	i.t.Helper()
	cmd := exec.CommandContext(i.t.Context(), i.binary(), i.command(flags...)...)
	cmd.Env = []string{"KUBECONFIG=" + i.kubeconfig, "HOME=" + i.t.TempDir()}
	out, err := cmd.StdoutPipe()
	require.NoError(i.t, err)
	require.NoError(i.t, cmd.Start())
	for lines := bufio.NewScanner(out); steps > 0 && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), side) {
			steps--
		}
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	require.Zero(i.t, steps)
}

func TestBootstrapRights(t *testing.T) {
	t.Parallel()

	runImport(t, "the link gets the granted tokens and empty anchors, and no other Secret", func(t *testing.T, i *importScene) {
		i.bootstrap(i.allow("pod-lister"))
		i.awaitMintable("pod-lister")
		assert.NotContains(t, i.linkSecret().Labels, v1alpha1.LabelInstallation)

		link, ctx := i.asLink(), t.Context()
		theirs := newSecret(i.remote, "database", nil)
		require.NoError(t, i.from.Client.Create(ctx, theirs))
		anchor := newSecret(i.remote, v1alpha1.ImportAnchorPrefix+"a", nil)
		typed := newSecret(i.remote, anchor.Name, nil)
		typed.Type, typed.Annotations = corev1.SecretTypeServiceAccountToken, map[string]string{corev1.ServiceAccountNameKey: "other"}
		for what, err := range map[string]error{
			"get":           link.Get(ctx, client.ObjectKeyFromObject(theirs), &corev1.Secret{}),
			"list":          link.List(ctx, &corev1.SecretList{}, client.InNamespace(i.remote)),
			"delete":        link.Delete(ctx, theirs),
			"another name":  link.Create(ctx, newSecret(i.remote, "stray", nil)),
			"another place": link.Create(ctx, newSecret("default", anchor.Name, nil)),
			"another type":  link.Create(ctx, typed),
			"with data":     link.Create(ctx, newSecret(i.remote, anchor.Name, map[string]string{"a": "b"})),
		} {
			assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
		}
		require.NoError(t, link.Create(ctx, anchor))
		require.NoError(t, link.Delete(ctx, anchor))
	})

	runImport(t, "each run makes the rights match its grants, and says where they are wider", func(t *testing.T, i *importScene) {
		assert.Contains(t, i.bootstrap().stderr, "nothing may be imported")
		i.awaitMintable()
		assert.Contains(t, i.bootstrap("--allow", i.team+"=*/*").stderr, "every account in every namespace")
		i.awaitMintable("pod-lister", "other", "default")
		assert.Contains(t, i.bootstrap(i.allow("pod-.*")).stderr, "every account in namespace "+i.remote)
		i.awaitMintable("pod-lister", "other")
		assert.NotContains(t, i.bootstrap(i.allow("other|pod-lister")).stderr, "RBAC")
		imp := i.declare(i.team, "pod-lister")
		secret := i.awaitImported(imp)

		assert.Contains(t, i.bootstrap("--allow", i.team+"=default/default").stderr, "other|pod-lister is withdrawn")
		i.awaitMintable("default")
		i.awaitGone(secret)
		i.awaitRevoked(secret)

		link := i.linkSecret()
		again := i.bootstrap().stdout
		assert.Contains(t, again, "earlier grants were kept")
		assert.NotRegexp(t, "created|updated|deleted", again)
		i.assertUntouched(link)
	})

	runImport(t, "a run that was killed after any step is finished by the next", func(t *testing.T, i *importScene) {
		for steps := 1; steps <= 7; steps++ {
			i.killBootstrap(steps, "source: ", i.allow("pod-lister"))
		}
		_, secret := i.imported()
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, secret))

		// The target has the new grants, and the source may still have the old rights.
		i.killBootstrap(1, "target: ", "--allow", i.team+"=default/default")
		i.bootstrap()
		i.awaitMintable("default")
		i.awaitRevoked(secret)
	})

	runImport(t, "a second source leaves the first working, and cannot take its name", func(t *testing.T, i *importScene) {
		_, secret := i.imported()
		link := i.linkSecret()
		second := newImportScene(i.scene, i.hub.Cluster)
		assertExplains(t, second.fails(second.command("--source-name", i.cluster)...), "another source")
		assertExplains(t, i.fails(i.command("--source-name", uniqueName("twin"))...), "--target-name")

		_, secondSecret := second.imported("--target-name", i.cluster)
		assert.Equal(t, second.user("pod-lister"), second.userOf(t, secondSecret))
		i.assertUntouched(link, secret)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, i.awaitImported(i.declare(i.team, "pod-lister"))))
	})
}
