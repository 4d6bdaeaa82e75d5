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

// asPlugin makes help and errors name the command as its user types it.
func asPlugin(root *cobra.Command) {
	const typed = "kubectl ferry"
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: typed}
	// The scripts would complete a command named kubeferry.
	root.CompletionOptions.DisableDefaultCmd = true
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, root.Name()+" ", typed+" ")
	}
}
