package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// isPlugin reports whether the binary is installed under the name that kubectl looks for.
func isPlugin(program string) bool {
	return strings.TrimSuffix(filepath.Base(program), ".exe") == "kubectl-ferry"
}

// configureAsPlugin makes help and error messages call the command "kubectl ferry".
func configureAsPlugin(root *cobra.Command) {
	const displayName = "kubectl ferry"
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: displayName}
	// The completion scripts only work for a command named kubeferry.
	root.CompletionOptions.DisableDefaultCmd = true
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, root.Name()+" ", displayName+" ")
	}
}
