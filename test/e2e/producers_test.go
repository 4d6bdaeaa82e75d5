package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const crossplaneSecretType corev1.SecretType = "connection.crossplane.io/v1alpha1"

func TestProducers(t *testing.T) {
	t.Parallel()

	run(t, "Crossplane's Secret is pending until its split keys are filled in", func(t *testing.T, env *testEnv) {
		source := newSecret(env.ns, "demo", map[string]string{"endpoint": "https://", "clusterCA": ""})
		source.Type = crossplaneSecretType
		env.create(source)
		sync := env.createSynchronizer(``)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonPending)
		env.awaitReady(sync)

		cluster := fakeCluster()
		env.setData(source, map[string]string{
			"endpoint":  strings.TrimPrefix(cluster.Server, "https://"),
			"clusterCA": string(cluster.CertificateAuthorityData),
			"token":     cluster.Token,
		})
		assert.Equal(t, cluster.Server, string(env.awaitToken("demo", cluster.Token).Data["server"]))
	})

	run(t, "a Crossplane database is neither a cluster nor a problem", func(t *testing.T, env *testEnv) {
		database := newSecret(env.ns, "postgres", map[string]string{"endpoint": "127.0.0.1", "port": "1", "username": "app", "password": secretValue()})
		database.Type = crossplaneSecretType
		env.create(database)
		env.createKubeconfigSecret("demo", fakeCluster())
		sync := env.createSynchronizer(``)

		env.awaitRegistered(sync, 1)
		assert.Len(t, sync.Status.Clusters, 1)
	})

	run(t, "Linode's kubeconfig is base64 a second time", func(_ *testing.T, env *testEnv) {
		cluster := fakeCluster()
		env.create(newSecret(env.ns, "lke", map[string]string{"attribute.kubeconfig": base64.StdEncoding.EncodeToString([]byte(cluster.String()))}))
		env.createSynchronizer(``)

		env.awaitToken("lke", cluster.Token)
	})

	run(t, "Cluster API's label names the cluster, and its other Secrets are no problem", func(_ *testing.T, env *testEnv) {
		cluster := fakeCluster()
		withExec := cluster
		withExec.Token, withExec.Exec = "", execPlugin("aws-iam-authenticator", "token", "-i", "edge")
		for name, data := range map[string]map[string]string{
			"x7k2-kubeconfig": {"value": cluster.String()},
			"x7k2-ca":         {"tls.crt": string(cluster.CertificateAuthorityData), "tls.key": secretValue()},
		} {
			secret := newSecret(env.ns, name, data)
			secret.Type = "cluster.x-k8s.io/secret"
			secret.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "edge"}
			env.create(secret)
		}
		sync := env.createSynchronizer(``)
		env.awaitRegistered(sync, 1)
		output := env.awaitToken("edge", cluster.Token)

		user := newSecret(env.ns, "x7k2-user-kubeconfig", map[string]string{"value": withExec.String()})
		user.Type = "cluster.x-k8s.io/secret"
		user.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "edge"}
		env.create(user)
		env.awaitRegistrationSync()
		env.assertUnchanged(output)
		env.awaitReady(sync)
	})

	run(t, "Rancher's clusters differ only by path", func(t *testing.T, env *testEnv) {
		for _, name := range []string{"east", "west"} {
			cluster := fakeCluster()
			cluster.Server = closedPortURL + "/k8s/clusters/c-" + name
			env.create(newSecret(env.ns, name+"-kubeconfig", map[string]string{"value": cluster.String(), "token": cluster.Token}))
		}

		env.awaitRegistered(env.createSynchronizer(``), 2)
		assert.Equal(t, []string{"cluster-east", "cluster-west"}, env.outputNames())
	})

	run(t, "of Kamaji's Secrets only admin.conf is registered", func(t *testing.T, env *testEnv) {
		admin := fakeCluster()
		env.create(
			newSecret(env.ns, "tenant-scheduler-kubeconfig", map[string]string{"scheduler.conf": fakeCluster().String()}),
			newSecret(env.ns, "tenant-controller-manager-kubeconfig", map[string]string{"controller-manager.conf": fakeCluster().String()}),
			newSecret(env.ns, "tenant-admin-kubeconfig", map[string]string{
				"admin.conf":       admin.String(),
				"admin.svc":        fakeCluster().String(),
				"super-admin.conf": admin.withNewToken().String(),
			}),
		)
		sync := env.createSynchronizer(``)

		env.awaitRegistered(sync, 1)
		env.awaitReady(sync)
		env.awaitToken("tenant", admin.Token)
		assert.Len(t, env.outputNames(), 1)
	})
}
