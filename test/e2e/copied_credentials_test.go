package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/pki"
)

func TestCopiedCredentials(t *testing.T) {
	t.Parallel()

	for mode, loginUntil := range map[string]func(time.Time) clientcmdapi.AuthInfo{"AWS": eksLoginUntil, "ServiceAccount": jwtLoginUntil} {
		run(t, "a short-lived one is registered, and a failed probe does not hide the advice to use mode "+mode, func(t *testing.T, env *testEnv) {
			cluster, end := fakeCluster(), time.Now().Add(14*time.Minute)
			cluster.AuthInfo = loginUntil(end)
			r := env.registerCluster(cluster, ``)

			env.awaitReachable(r.sync, false)
			env.awaitReady(r.sync)
			entry := r.sync.Status.Clusters[0]
			assertCauseAndRemedy(t, entry.Message, "mode to "+mode)
			if assert.NotNil(t, entry.CredentialsExpirationTime) {
				assert.WithinDuration(t, end, entry.CredentialsExpirationTime.Time, time.Second)
			}
			assert.Equal(t, cluster.Token, bearerToken(t, r.output))
		})

		run(t, "an expired one is a problem until it is replaced, with the advice to use mode "+mode, func(t *testing.T, env *testEnv) {
			cluster := fakeCluster()
			cluster.AuthInfo = loginUntil(time.Now().Add(-time.Minute))
			source, sync := env.createKubeconfigSecret("demo", cluster), env.createSynchronizer(``)

			assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonCredentialsExpired).Message, "mode to "+mode)
			env.awaitNotReady(sync, v1alpha1.ReasonCredentialsExpired)
			env.awaitEvent(sync, v1alpha1.ReasonCredentialsExpired)
			env.awaitToken("demo", cluster.Token)

			env.setKubeconfig(source, cluster.withNewToken().String())
			env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
			env.awaitReady(sync)
		})
	}

	run(t, "a short-lived one that works is reachable, with advice", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(15 * 60))}}
		require.NoError(t, workload.Client.SubResource("token").Create(t.Context(), createAdministrator(t, workload).ServiceAccount, request))
		r := env.registerCluster(parseKubeconfig(t, workload.Kubeconfig(&clientcmdapi.AuthInfo{Token: request.Status.Token})), ``)

		env.awaitReachable(r.sync, true)
		env.awaitReady(r.sync)
		assertCauseAndRemedy(t, r.sync.Status.Clusters[0].Message, "mode to ServiceAccount")
	})

	run(t, "a certificate that runs out is reported although nothing changes", func(_ *testing.T, env *testEnv) {
		ca := pki.NewCA("clients")
		ca.NotAfter = time.Now().Add(2 * shortGracePeriod)
		cluster, pair := fakeCluster(), ca.Client("admin")
		cluster.AuthInfo = clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}

		env.awaitClusterStatus(env.createSynchronizer(``), env.createKubeconfigSecret("demo", cluster), v1alpha1.ReasonCredentialsExpired)
	})

	run(t, "a missing one is refused, with the advice to use mode GCP", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		cluster.Token = ""
		source, sync := env.createKubeconfigSecret("demo", cluster), env.createSynchronizer(``)

		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonNoCredentials).Message, "mode to GCP")
		env.awaitNotReady(sync, v1alpha1.ReasonNoCredentials)
		assert.Empty(t, env.outputNames())
	})

	run(t, "one that lasts gets no advice", func(t *testing.T, env *testEnv) {
		r := env.registerCluster(parseKubeconfig(t, sharedWorkload.get(t).CertKubeconfig()), ``)

		env.awaitReachable(r.sync, true)
		assert.Empty(t, r.sync.Status.Clusters[0].Message)
	})
}

// eksLoginUntil returns a token in the format of EKS. Such tokens are valid for 15 minutes from the date in them.
func eksLoginUntil(end time.Time) clientcmdapi.AuthInfo {
	request := closedPortURL + "/?Action=GetCallerIdentity&X-Amz-Date=" + end.Add(-15*time.Minute).UTC().Format("20060102T150405Z") +
		"&X-Amz-Security-Token=" + secretValue() + "&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature=" + strings.Repeat("0", 64)
	return clientcmdapi.AuthInfo{Token: "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request))}
}

// jwtLoginUntil returns an unsigned JWT with a lifetime of 15 minutes.
func jwtLoginUntil(end time.Time) clientcmdapi.AuthInfo {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, secretValue(), end.Add(-15*time.Minute).Unix(), end.Unix())
	return clientcmdapi.AuthInfo{Token: encode([]byte(`{"alg":"HS256"}`)) + "." + encode(claims) + "." + encode(make([]byte, 32))}
}
