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
	command := func(env *importEnv, args ...string) []string {
		return append([]string{"export", "--kubeconfig", env.sourceCluster.KubeconfigPath(), "-n", env.remoteNS}, args...)
	}
	decode := func(t *testing.T, manifest string) (*corev1.Secret, kubeconfig) {
		secret := &corev1.Secret{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), secret))
		return secret, parseKubeconfig(t, secret.Data["config"])
	}

	runImport(t, "convert and the operator accept the Secret, and its token can be revoked as the message says", func(t *testing.T, env *importEnv) {
		exported := env.succeeds(command(env, "pod-lister", "--as", "demo-kubeconfig")...)
		assert.Contains(t, exported.stderr, "does not expire")
		assert.Contains(t, exported.stderr, "-n "+env.remoteNS+" delete secret pod-lister-token")
		assert.Contains(t, exported.stderr, "loopback")
		assert.Contains(t, env.succeeds("convert", "-f", env.writeFile("secret.yaml", []byte(exported.stdout))).stdout, "name: cluster-demo\n")

		secret, login := decode(t, exported.stdout)
		secret.Namespace = env.ns
		env.create(secret)
		env.awaitClusterStatus(env.createSynchronizer(``), secret, v1alpha1.ReasonRegistered)
		assert.Equal(t, login.Token, bearerToken(t, env.awaitClusterSecret("demo")))
		held := &corev1.Secret{Data: map[string][]byte{"token": []byte(login.Token)}}
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, held))

		require.NoError(t, env.sourceCluster.Client.Delete(t.Context(), &corev1.Secret{ObjectMeta: named(env.remoteNS, "pod-lister-token")}))
		env.awaitRevoked(held)
	})

	runImport(t, "the address and the token's life can be chosen, and bad input is named", func(t *testing.T, env *importEnv) {
		exported := env.succeeds(command(env, "pod-lister", "--server", closedPortURL, "--duration", "1h")...)
		secret, login := decode(t, exported.stdout)
		assert.Equal(t, "pod-lister", secret.Name)
		assert.Equal(t, closedPortURL, login.Server)
		assert.Contains(t, exported.stderr, "expires at")

		assertCauseAndRemedy(t, env.fails(command(env, "nobody")...), env.remoteNS+"/nobody")
		assertCauseAndRemedy(t, env.fails(command(env, "pod-lister", "--as", "Not_A_Name")...), "Not_A_Name")
		assert.Contains(t, env.fails(command(env, "pod-lister", "--duration", "1m")...), "10m")
	})
}
