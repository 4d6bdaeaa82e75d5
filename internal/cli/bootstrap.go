package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/kube/userconfig"
	"kubeferry.dev/kubeferry/internal/saimport/bootstrap"
)

// clusterFlags are the flags that select the source or the target cluster.
type clusterFlags struct {
	side                      string
	kubeconfig, context, name string
}

func bindClusterFlags(cmd *cobra.Command, side, role, nameUsage string) *clusterFlags {
	e := &clusterFlags{side: side}
	cmd.Flags().StringVar(&e.context, side+"-context", "", "the context of the cluster that "+role+" (default: the current one)")
	cmd.Flags().StringVar(&e.kubeconfig, side+"-kubeconfig", "", "the file that has the "+side+"'s context (default: as for kubectl)")
	cmd.Flags().StringVar(&e.name, side+"-name", "", nameUsage+" (default: its context's name)")
	return e
}

func (e *clusterFlags) load() (cluster *userconfig.Cluster, name string, err error) {
	if cluster, err = userconfig.Load(e.kubeconfig, e.context); err != nil {
		return nil, "", fmt.Errorf("%s: %w", e.side, err)
	}
	given := cmp.Or(e.name, cluster.Context)
	if name = kubeconfig.DNSSafe(given); name == "" {
		return nil, "", fmt.Errorf("%q has no letter or digit to make a name from; set --%s-name", given, e.side)
	}
	return cluster, name, nil
}

type bootstrapFlags struct {
	bootstrap.Options
	source, target *clusterFlags
	allow          []string
}

func newBootstrapCommand() *cobra.Command {
	var f bootstrapFlags
	cmd := &cobra.Command{
		Use:   "bootstrap --source-context A --target-context B --allow GRANT",
		Short: "Let one cluster import service accounts from another",
		Long: `Let the target, where kubeferry runs, import service accounts from the source.

The source gets an account with only the permissions that the grants need, and the target
a cluster Secret with its token. Both clusters are checked before either is changed.

Run it again to change the grants: those given replace the earlier ones. Without --allow
the earlier ones stay, and on a first run nothing is allowed. --allow "" removes them all.`,
		Example: `  # Namespace team-a of cluster1 may import default/pod-lister of cluster2.
  kubeferry bootstrap --source-context cluster2 --target-context cluster1 --allow team-a=default/pod-lister`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.source = bindClusterFlags(cmd, "source", "has the accounts", "the source's name, as imports give it in spec.clusterName")
	f.target = bindClusterFlags(cmd, "target", "runs kubeferry", "the target's name, used to name the objects that are created in the source")
	cmd.Flags().StringArrayVar(&f.allow, "allow", nil, "a `grant`, <namespace>=<remote namespace>/<account>, as patterns; may be repeated")
	cmd.Flags().StringVar(&f.SourceServer, "source-server", "", "the `URL` at which the target's pods reach the source (default: its context's)")
	cmd.Flags().StringVar(&f.OperatorNamespace, "operator-namespace", settings.DefaultNamespace, "the namespace that the operator runs in")
	return cmd
}

func (f *bootstrapFlags) run(cmd *cobra.Command) error {
	ctrllog.SetLogger(logr.Discard())
	f.KeepGrants = !cmd.Flags().Changed("allow")
	f.Report = func(line string) { fmt.Fprintln(cmd.OutOrStdout(), line) }
	f.Warn = func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", line) }
	if err := f.complete(); err != nil {
		return err
	}
	grants, err := bootstrap.Run(cmd.Context(), f.Options)
	if err != nil {
		return err
	}
	f.Report(fmt.Sprintf("\nThe source is linked. Imports name it with clusterName: %s", f.SourceName))
	for _, grant := range grants {
		f.Report(fmt.Sprintf("Namespace %s may import %s/%s.", grant.By, grant.Namespace, grant.Account))
	}
	switch {
	case len(grants) == 0:
		f.Warn("nothing may be imported; run this again with --allow <namespace>=<remote namespace>/<account>")
	case f.KeepGrants:
		f.Report("No --allow was given, so the earlier grants were kept.")
	}
	return nil
}

func (f *bootstrapFlags) complete() (err error) {
	if f.source.context+f.source.kubeconfig+f.target.context+f.target.kubeconfig == "" {
		return errors.New("no clusters are chosen; set --source-context and --target-context")
	}
	if err := checkNamespace(f.OperatorNamespace); err != nil {
		return fmt.Errorf("--operator-namespace: %w", err)
	}
	if f.Grants, err = bootstrap.ParseGrants(f.allow...); err != nil {
		return fmt.Errorf("--allow: %w", err)
	}
	if f.Source, f.SourceName, err = f.source.load(); err != nil {
		return err
	}
	if f.SourceName == v1alpha1.InCluster {
		return fmt.Errorf("the name %s is reserved for the target itself; set --source-name", v1alpha1.InCluster)
	}
	f.Target, f.TargetName, err = f.target.load()
	return err
}
