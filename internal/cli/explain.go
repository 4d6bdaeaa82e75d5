package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/internal/explain"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [NAMESPACE/]NAME",
		Short: "Say why a Secret is, or is not, registered or copied",
		Long: `Say why a Secret is, or is not, registered or copied, for each SecretSynchronizer.

Of a cluster Secret or a copy it says where that comes from, and who owns it.
The exit code is 0 whenever there is an answer. No secret value is shown.`,
		Example: `  kubeferry explain default/kubeconfig-demo
  kubeferry explain -n argocd cluster-demo -o json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one Secret, as in: %s default/kubeconfig-demo", cmd.CommandPath())
			}
			return nil
		},
	}
	flags, output := bindHubFlags(cmd), bindOutputFlag(cmd, "json", "yaml")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := parseSecretKey(args[0], *flags.Namespace)
		if err != nil {
			return err
		}
		hub, err := flags.connect()
		if err != nil {
			return err
		}
		key.Namespace = cmp.Or(key.Namespace, hub.UserNamespace)
		explanation, err := hub.Explain(cmd.Context(), key)
		if err != nil {
			return err
		}
		return output.print(cmd, explanation, explanation.Caveats, func(out io.Writer) error { return printExplanation(out, explanation) })
	}
	return cmd
}

// parseSecretKey leaves the namespace empty if neither the argument nor -n has one.
func parseSecretKey(arg, flagNamespace string) (types.NamespacedName, error) {
	key := types.NamespacedName{Namespace: flagNamespace, Name: arg}
	if namespace, name, qualified := strings.Cut(arg, "/"); qualified {
		if err := checkNamespace(namespace); err != nil {
			return key, fmt.Errorf("%w; write NAMESPACE/NAME", err)
		}
		if flagNamespace != "" && flagNamespace != namespace {
			return key, fmt.Errorf("%s is in namespace %s, but -n says %s; drop one of them", arg, namespace, flagNamespace)
		}
		key = types.NamespacedName{Namespace: namespace, Name: name}
	}
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return key, fmt.Errorf("%q is not the name of a Secret; write NAMESPACE/NAME", key.Name)
	}
	return key, nil
}

func printExplanation(out io.Writer, e *explain.Explanation) error {
	var text strings.Builder
	fmt.Fprintln(&text, e.Object)
	if e.Origin != nil {
		fmt.Fprintf(&text, "  Origin: %s\n", oneLine(e.Origin.Message))
	}
	heading := e.Object
	for _, a := range e.Answers {
		if about := *cmp.Or(a.Rule, &e.Object); about != heading {
			heading = about
			fmt.Fprintf(&text, "\n%s\n", oneLine(heading.String()))
		}
		fmt.Fprintf(&text, "  %s\n", oneLine(string(a.Reason)+": "+a.Message))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
