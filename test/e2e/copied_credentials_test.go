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
		run(t, "a short-lived one is registered, and a failed probe does not hide the advice to use mode "+mode, func(t *testing.T, s *scene) {
			cluster, end := fakeCluster(), time.Now().Add(14*time.Minute)
			cluster.AuthInfo = loginUntil(end)
			r := s.registerCluster(cluster, ``)

			s.awaitReachable(r.sync, false)
			s.awaitReady(r.sync)
			entry := r.sync.Status.Clusters[0]
			assertExplains(t, entry.Message, "mode to "+mode)
			if assert.NotNil(t, entry.CredentialsExpirationTime) {
				assert.WithinDuration(t, end, entry.CredentialsExpirationTime.Time, time.Second)
			}
			assert.Equal(t, cluster.Token, bearerToken(t, r.output))
		})

		run(t, "an expired one is a problem until it is replaced, with the advice to use mode "+mode, func(t *testing.T, s *scene) {
			cluster := fakeCluster()
			cluster.AuthInfo = loginUntil(time.Now().Add(-time.Minute))
			source, sync := s.source("demo", cluster), s.synchronizer(``)

			assertExplains(t, s.awaitEntry(sync, source, v1alpha1.ReasonCredentialsExpired).Message, "mode to "+mode)
			s.awaitNotReady(sync, v1alpha1.ReasonCredentialsExpired)
			s.awaitEvent(sync, v1alpha1.ReasonCredentialsExpired)
			s.awaitToken("demo", cluster.Token)

			s.rewrite(source, cluster.withNewToken().String())
			s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
			s.awaitReady(sync)
		})
	}

	run(t, "a short-lived one that works is reachable, with advice", func(t *testing.T, s *scene) {
		workload := sharedWorkload.get(t)
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(15 * 60))}}
		require.NoError(t, workload.Client.SubResource("token").Create(t.Context(), createAdministrator(t, workload).ServiceAccount, request))
		r := s.registerCluster(parseKubeconfig(t, workload.Kubeconfig(&clientcmdapi.AuthInfo{Token: request.Status.Token})), ``)

		s.awaitReachable(r.sync, true)
		s.awaitReady(r.sync)
		assertExplains(t, r.sync.Status.Clusters[0].Message, "mode to ServiceAccount")
	})

	run(t, "a certificate that runs out is reported although nothing changes", func(_ *testing.T, s *scene) {
		ca := pki.NewCA("clients")
		ca.NotAfter = time.Now().Add(2 * shortGrace)
		cluster, pair := fakeCluster(), ca.Client("admin")
		cluster.AuthInfo = clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}

		s.awaitEntry(s.synchronizer(``), s.source("demo", cluster), v1alpha1.ReasonCredentialsExpired)
	})

	run(t, "a missing one is refused, with the advice to use mode GCP", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		cluster.Token = ""
		source, sync := s.source("demo", cluster), s.synchronizer(``)

		assertExplains(t, s.awaitEntry(sync, source, v1alpha1.ReasonNoCredentials).Message, "mode to GCP")
		s.awaitNotReady(sync, v1alpha1.ReasonNoCredentials)
		assert.Empty(t, s.outputNames())
	})

	run(t, "one that lasts gets no advice", func(t *testing.T, s *scene) {
		r := s.registerCluster(parseKubeconfig(t, sharedWorkload.get(t).CertKubeconfig()), ``)

		s.awaitReachable(r.sync, true)
		assert.Empty(t, r.sync.Status.Clusters[0].Message)
	})
}

// eksLoginUntil returns a token in the form of EKS's, which are good for 15 minutes from their date.
func eksLoginUntil(end time.Time) clientcmdapi.AuthInfo {
	request := nowhere + "/?Action=GetCallerIdentity&X-Amz-Date=" + end.Add(-15*time.Minute).UTC().Format("20060102T150405Z") +
		"&X-Amz-Security-Token=" + secretValue() + "&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature=" + strings.Repeat("0", 64)
	return clientcmdapi.AuthInfo{Token: "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request))}
}

// jwtLoginUntil returns a token that was issued for 15 minutes, and that nobody signed.
func jwtLoginUntil(end time.Time) clientcmdapi.AuthInfo {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, secretValue(), end.Add(-15*time.Minute).Unix(), end.Unix())
	return clientcmdapi.AuthInfo{Token: encode([]byte(`{"alg":"HS256"}`)) + "." + encode(claims) + "." + encode(make([]byte, 32))}
}
