package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestExportAccount(t *testing.T) {
	t.Parallel()
	command := func(i *importScene, args ...string) []string {
		return append([]string{"export", "--kubeconfig", i.from.KubeconfigPath(), "-n", i.remote}, args...)
	}
	decode := func(t *testing.T, manifest string) (*corev1.Secret, kubeconfig) {
		secret := &corev1.Secret{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), secret))
		return secret, parseKubeconfig(t, secret.Data["config"])
	}

	runImport(t, "convert and the operator accept the Secret, and its token is revoked as told", func(t *testing.T, i *importScene) {
		exported := i.succeeds(command(i, "pod-lister", "--as", "demo-kubeconfig")...)
		assert.Contains(t, exported.stderr, "does not expire")
		assert.Contains(t, exported.stderr, "-n "+i.remote+" delete secret pod-lister-token")
		assert.Contains(t, exported.stderr, "loopback")
		assert.Contains(t, i.succeeds("convert", "-f", i.file("secret.yaml", []byte(exported.stdout))).stdout, "name: cluster-demo\n")

		secret, login := decode(t, exported.stdout)
		secret.Namespace = i.home
		i.create(secret)
		i.awaitEntry(i.synchronizer(``), secret, v1alpha1.ReasonRegistered)
		assert.Equal(t, login.Token, bearerToken(t, i.output("demo")))
		held := &corev1.Secret{Data: map[string][]byte{"token": []byte(login.Token)}}
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, held))

		require.NoError(t, i.from.Client.Delete(t.Context(), &corev1.Secret{ObjectMeta: named(i.remote, "pod-lister-token")}))
		i.awaitRevoked(held)
	})

	runImport(t, "the address and the token's life can be chosen, and bad input is named", func(t *testing.T, i *importScene) {
		exported := i.succeeds(command(i, "pod-lister", "--server", nowhere, "--duration", "1h")...)
		secret, login := decode(t, exported.stdout)
		assert.Equal(t, "pod-lister", secret.Name)
		assert.Equal(t, nowhere, login.Server)
		assert.Contains(t, exported.stderr, "expires at")

		assertExplains(t, i.fails(command(i, "nobody")...), i.remote+"/nobody")
		assertExplains(t, i.fails(command(i, "pod-lister", "--as", "Not_A_Name")...), "Not_A_Name")
		assert.Contains(t, i.fails(command(i, "pod-lister", "--duration", "1m")...), "10m")
	})
}
