package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
)

const (
	day = 24 * time.Hour
	// The CA is valid for so long that renewing the certificate never changes the caBundle.
	// During a renewal, replicas with the old certificate and with the new are both trusted.
	caValidity          = 100 * 365 * day
	certificateValidity = 365 * day
	renewBefore         = 90 * day

	probeTimeout = 3 * time.Second
)

// newRotator maintains a CA and a certificate in the webhook's Secret, and the caBundle of its configuration. Every replica runs one.
func newRotator(opts Options) *rotator.CertRotator {
	return &rotator.CertRotator{
		SecretKey: types.NamespacedName{Namespace: opts.Namespace, Name: opts.Name},
		Webhooks:  []rotator.WebhookInfo{{Name: opts.Name, Type: rotator.Mutating}},
		CertDir:   opts.CertDir, DNSName: opts.serverName(),
		CAName: opts.Name + "-ca", CAOrganization: "kubeferry", FieldOwner: "kubeferry",
		CaCertDuration: caValidity, ServerCertDuration: certificateValidity, LookaheadInterval: renewBefore,
		IsReady: make(chan struct{}),
	}
}

// waitForCertificate waits until the mounted Secret has a certificate. It returns false if ctx ends first.
func waitForCertificate(ctx context.Context, dir string) bool {
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(context.Context) (bool, error) {
		_, err := tls.LoadX509KeyPair(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
		return err == nil, nil
	}) == nil
}

// certificateCheck is the readiness check. Like the API server, it connects to this process and verifies its certificate with the caBundle.
func certificateCheck(configurations client.Reader, address string, opts Options) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), probeTimeout)
		defer cancel()
		var configuration admissionregistrationv1.MutatingWebhookConfiguration
		if err := configurations.Get(ctx, types.NamespacedName{Name: opts.Name}, &configuration); err != nil {
			return fmt.Errorf("%w; apply config/webhook", err)
		}
		if len(configuration.Webhooks) == 0 {
			return fmt.Errorf("MutatingWebhookConfiguration %s has no webhook; apply config/webhook", opts.Name)
		}
		for _, hook := range configuration.Webhooks {
			roots := x509.NewCertPool()
			if !roots.AppendCertsFromPEM(hook.ClientConfig.CABundle) {
				return fmt.Errorf("MutatingWebhookConfiguration %s has no caBundle yet", opts.Name)
			}
			dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: opts.serverName(), MinVersion: tls.VersionTLS12}}
			conn, err := dialer.DialContext(ctx, "tcp", address)
			if err != nil {
				return fmt.Errorf("the certificate of Secret %s/%s is not served yet: %w", opts.Namespace, opts.Name, err)
			}
			_ = conn.Close()
		}
		return nil
	}
}
