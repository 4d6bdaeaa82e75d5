package testbed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// The names that config/webhook gives to the webhook's objects.
const (
	// WebhookName is the name of the webhook's namespace and of each of its objects.
	WebhookName = "kubeferry-webhook"
	WebhookUser = "system:serviceaccount:" + WebhookName + ":" + WebhookName
)

// Webhook is one replica of `kubeferry webhook`. The test cluster has no kubelet and no Service network, so the test calls
// Mount and Route to do their work.
type Webhook struct {
	*process.Process
	// Address is where it serves admission, and HealthURL its probes.
	Address, HealthURL string

	cluster *Cluster
	port    int
	certDir string
}

// ShippedFlags returns the arguments of a Deployment's container, with variables expanded as the kubelet would. It leaves
// out the subcommand, and the bind addresses, which are not on loopback.
func (c *Cluster) ShippedFlags(ctx context.Context, namespace, name string) ([]string, error) {
	var deployment appsv1.Deployment
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &deployment); err != nil {
		return nil, err
	}
	container := deployment.Spec.Template.Spec.Containers[0]
	flags := slices.DeleteFunc(container.Args[1:], func(flag string) bool { return strings.Contains(flag, "bind-address=") })
	for _, env := range container.Env {
		if from := env.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			env.Value = namespace
		}
		for i := range flags {
			flags[i] = strings.ReplaceAll(flags[i], "$("+env.Name+")", env.Value)
		}
	}
	return flags, nil
}

// NewWebhook starts a replica under the shipped RBAC, in a cluster where config/webhook is applied. It does not wait until
// the replica is ready. If it is still running when the test ends, it must exit cleanly.
func (c *Cluster) NewWebhook(t testing.TB) *Webhook {
	t.Helper()
	binary, err := programs.Kubeferry(t.Context())
	require.NoError(t, err)
	flags, err := c.ShippedFlags(t.Context(), WebhookName, WebhookName)
	require.NoError(t, err)
	login, err := c.AccountKubeconfig(t.Context(), WebhookName, WebhookName)
	require.NoError(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, login, 0o600))
	port, err := process.FreePort()
	require.NoError(t, err)
	health, err := process.FreePort()
	require.NoError(t, err)

	w := &Webhook{Address: process.Address(port), HealthURL: "http://" + process.Address(health), cluster: c, port: port, certDir: t.TempDir()}
	// scratch is the home, working and temporary directory. It must stay empty, which shows that the webhook can run with a
	// read-only root filesystem.
	scratch := t.TempDir()
	w.Process, err = process.Start(process.Spec{
		Path: binary, Dir: scratch, Env: []string{"HOME=" + scratch, "TMPDIR=" + scratch},
		Args: slices.Concat([]string{"webhook"}, flags, []string{
			"--kubeconfig=" + kubeconfig, "--cert-dir=" + w.certDir, "--bind-address=" + w.Address,
			"--metrics-bind-address=0", "--health-probe-bind-address=" + process.Address(health),
		}),
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if w.Running() {
			assert.NoError(t, w.Stop())
		}
		written, err := os.ReadDir(scratch)
		require.NoError(t, err)
		assert.Empty(t, written, "the webhook wrote files")
		if t.Failed() {
			t.Logf("last lines of the webhook's log:\n%s", process.Tail(w.Logs(), operatorLogLines))
		}
	})
	return w
}

// Mount copies the webhook's Secret, as it is now, into this replica's volume.
func (w *Webhook) Mount(ctx context.Context) error {
	var secret corev1.Secret
	if err := w.cluster.Client.Get(ctx, client.ObjectKey{Namespace: WebhookName, Name: WebhookName}, &secret); err != nil {
		return err
	}
	for key, value := range secret.Data {
		if err := os.WriteFile(filepath.Join(w.certDir, key), value, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Route sends the API server's admission requests to this replica, on loopback. Call it before creating a pod that refers to
// a ServiceAccountImport. The API server still verifies the certificate against the Service's name.
func (w *Webhook) Route(ctx context.Context) error {
	_, err := w.cluster.Kubectl(ctx, "patch", "service", WebhookName, "-n", WebhookName, "--type=merge",
		`--patch={"spec": {"type": "ExternalName", "externalName": "127.0.0.1", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null}}`)
	if err != nil {
		return err
	}
	_, err = w.cluster.Kubectl(ctx, "patch", "mutatingwebhookconfiguration", WebhookName, "--type=json",
		fmt.Sprintf(`--patch=[{"op": "replace", "path": "/webhooks/0/clientConfig/service/port", "value": %d}]`, w.port))
	return err
}
