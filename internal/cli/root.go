// Package cli is kubeferry's command line.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kubeferry.dev/kubeferry/internal/version"
)

// New returns the root command. It returns errors without printing them.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubeferry",
		Short:         "Turn kubeconfig Secrets into Argo CD clusters, and keep them right",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		newRunCommand(), newConvertCommand(), newStatusCommand(), newExplainCommand(),
		newWebhookCommand(),
		newEdgeSyncCommand(), newAgentCommand(),
		newBootstrapCommand(),
		newExportCommand(),
		newVersionCommand(),
	)
	return root
}

// Main runs the process's command line and returns its exit code. A first
// interrupt cancels the command's context, and a second ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root := New()
	if isPlugin(os.Args[0]) {
		asPlugin(root)
	}
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "error:", strings.TrimSpace(err.Error()))
		return 1
	}
	return 0
}
