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

	run(t, "Crossplane's Secret is pending until its split keys are filled in", func(t *testing.T, s *scene) {
		source := newSecret(s.home, "demo", map[string]string{"endpoint": "https://", "clusterCA": ""})
		source.Type = crossplaneSecretType
		s.create(source)
		sync := s.synchronizer(``)
		s.awaitEntry(sync, source, v1alpha1.ReasonPending)
		s.awaitReady(sync)

		cluster := fakeCluster()
		s.setData(source, map[string]string{
			"endpoint":  strings.TrimPrefix(cluster.Server, "https://"),
			"clusterCA": string(cluster.CertificateAuthorityData),
			"token":     cluster.Token,
		})
		assert.Equal(t, cluster.Server, string(s.awaitToken("demo", cluster.Token).Data["server"]))
	})

	run(t, "a Crossplane database is neither a cluster nor a problem", func(t *testing.T, s *scene) {
		database := newSecret(s.home, "postgres", map[string]string{"endpoint": "127.0.0.1", "port": "1", "username": "app", "password": secretValue()})
		database.Type = crossplaneSecretType
		s.create(database)
		s.source("demo", fakeCluster())
		sync := s.synchronizer(``)

		s.awaitRegistered(sync, 1)
		assert.Len(t, sync.Status.Clusters, 1)
	})

	run(t, "Linode's kubeconfig is base64 a second time", func(_ *testing.T, s *scene) {
		cluster := fakeCluster()
		s.create(newSecret(s.home, "lke", map[string]string{"attribute.kubeconfig": base64.StdEncoding.EncodeToString([]byte(cluster.String()))}))
		s.synchronizer(``)

		s.awaitToken("lke", cluster.Token)
	})

	run(t, "Cluster API's label names the cluster, and its other Secrets are no problem", func(_ *testing.T, s *scene) {
		cluster := fakeCluster()
		withExec := cluster
		withExec.Token, withExec.Exec = "", execPlugin("aws-iam-authenticator", "token", "-i", "edge")
		for name, data := range map[string]map[string]string{
			"x7k2-kubeconfig": {"value": cluster.String()},
			"x7k2-ca":         {"tls.crt": string(cluster.CertificateAuthorityData), "tls.key": secretValue()},
		} {
			secret := newSecret(s.home, name, data)
			secret.Type = "cluster.x-k8s.io/secret"
			secret.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "edge"}
			s.create(secret)
		}
		sync := s.synchronizer(``)
		s.awaitRegistered(sync, 1)
		output := s.awaitToken("edge", cluster.Token)

		user := newSecret(s.home, "x7k2-user-kubeconfig", map[string]string{"value": withExec.String()})
		user.Type = "cluster.x-k8s.io/secret"
		user.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "edge"}
		s.create(user)
		s.catchUp()
		s.assertUntouched(output)
		s.awaitReady(sync)
	})

	run(t, "Rancher's clusters differ only by path", func(t *testing.T, s *scene) {
		for _, name := range []string{"east", "west"} {
			cluster := fakeCluster()
			cluster.Server = nowhere + "/k8s/clusters/c-" + name
			s.create(newSecret(s.home, name+"-kubeconfig", map[string]string{"value": cluster.String(), "token": cluster.Token}))
		}

		s.awaitRegistered(s.synchronizer(``), 2)
		assert.Equal(t, []string{"cluster-east", "cluster-west"}, s.outputNames())
	})

	run(t, "of Kamaji's Secrets only admin.conf is registered", func(t *testing.T, s *scene) {
		admin := fakeCluster()
		s.create(
			newSecret(s.home, "tenant-scheduler-kubeconfig", map[string]string{"scheduler.conf": fakeCluster().String()}),
			newSecret(s.home, "tenant-controller-manager-kubeconfig", map[string]string{"controller-manager.conf": fakeCluster().String()}),
			newSecret(s.home, "tenant-admin-kubeconfig", map[string]string{
				"admin.conf":       admin.String(),
				"admin.svc":        fakeCluster().String(),
				"super-admin.conf": admin.withNewToken().String(),
			}),
		)
		sync := s.synchronizer(``)

		s.awaitRegistered(sync, 1)
		s.awaitReady(sync)
		s.awaitToken("tenant", admin.Token)
		assert.Len(t, s.outputNames(), 1)
	})
}
