package cli

import (
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"kubeferry.dev/kubeferry/internal/saimport/webhook"
)

func newWebhookCommand() *cobra.Command {
	var opts webhook.Options
	cmd := &cobra.Command{Use: "webhook", Short: "Run the webhook that mounts service account imports into pods", Args: cobra.NoArgs}
	runAgainst(cmd, "the cluster", func(config *rest.Config, log logr.Logger) error {
		return webhook.Run(cmd.Context(), config, opts, log)
	})
	flags := cmd.Flags()
	flags.StringVar(&opts.Namespace, "namespace", webhook.DefaultName, "the namespace of the webhook's Service and Secret")
	flags.StringVar(&opts.Name, "name", webhook.DefaultName, "the name of its Service, Secret and MutatingWebhookConfiguration")
	flags.StringVar(&opts.CertDir, "cert-dir", "/var/run/secrets/kubeferry.dev/webhook", "where that Secret is mounted")
	flags.StringVar(&opts.Address, "bind-address", ":9443", "where the webhook is served")
	flags.StringVar(&opts.MetricsAddress, "metrics-bind-address", ":8080", "where /metrics is served; 0 turns it off")
	flags.StringVar(&opts.HealthAddress, "health-probe-bind-address", ":8081", "where /healthz and /readyz are served; 0 turns them off")
	return cmd
}
