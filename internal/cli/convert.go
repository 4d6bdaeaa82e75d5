package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

var (
	allowances = []string{string(v1alpha1.AllowInsecureTLS), string(v1alpha1.AllowPlainHTTP), string(v1alpha1.AllowProxy)}
	formats    = []string{"yaml", "json"}

	// fieldsAsFlags rewrites the spec fields that error messages mention into this command's flags.
	fieldsAsFlags = strings.NewReplacer(
		"spec.source.contexts", "--context",
		"spec.cluster.server", "--server",
		"spec.cluster.name", "--name",
		"spec.allow", "--allow",
		"set spec.credentials.mode", "use a SecretSynchronizer and set spec.credentials.mode",
	)
)

type convertFlags struct {
	files, contexts, allow               []string
	name, key, server, namespace, output string
}

func newConvertCommand() *cobra.Command {
	var flags convertFlags
	cmd := &cobra.Command{
		Use:   "convert -f FILE",
		Short: "Turn a kubeconfig, or Secret manifests, into Argo CD cluster Secrets",
		Long: `Turn a kubeconfig, or manifests of Secrets that hold one, into Argo CD cluster Secrets.

No cluster is contacted and no program is run. If any cluster is refused, the
reasons go to standard error, nothing is printed, and the exit code is 1.`,
		Example: `  kubeferry convert -f ~/.kube/config --context prod | kubectl apply -f -
  kubectl get secrets -n crossplane-system -o yaml | kubeferry convert -f -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("convert takes no arguments; name each file with -f")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	set := cmd.Flags()
	set.StringArrayVarP(&flags.files, "filename", "f", nil, "`file` to read, or - for standard input; may be repeated")
	set.StringVar(&flags.name, "name", "", "the cluster's name (default: from the Secret's name, or the context's)")
	set.StringVar(&flags.key, "key", "", "the Secret's key that holds the kubeconfig (default: found by content)")
	set.StringArrayVar(&flags.contexts, "context", nil, "a context's name or `pattern`, or * for all; may be repeated (default: the current context)")
	set.StringVar(&flags.server, "server", "", "`URL` to use in place of the kubeconfig's address")
	set.StringSliceVar(&flags.allow, "allow", nil, "unsafe connection settings to allow: "+strings.Join(allowances, ", "))
	set.StringVarP(&flags.namespace, "namespace", "n", settings.DefaultArgoCDNamespace, "Argo CD's namespace, for the output")
	set.StringVarP(&flags.output, "output", "o", "yaml", "`format`: yaml or json")
	for flag, choices := range map[string][]string{"allow": allowances, "output": formats} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
	return cmd
}

func (f convertFlags) run(cmd *cobra.Command) error {
	c, err := f.conversion()
	if err != nil {
		return err
	}
	for _, path := range f.files {
		in, err := readInput(cmd.Context(), path, cmd.InOrStdin())
		if err != nil {
			return err
		}
		c.add(in)
	}
	secrets := c.secrets()
	for _, note := range c.notes {
		cmd.PrintErrln("skipped:", fieldsAsFlags.Replace(note))
	}
	switch {
	case len(c.refusals) > 0:
		return joinRefusals(c.refusals)
	case len(secrets) == 0:
		return errors.New("found no cluster to convert; give a kubeconfig, or the manifest of a Secret that holds one")
	}
	return printSecrets(cmd.OutOrStdout(), f.output, secrets...)
}

// joinRefusals returns one error with a line for each refusal, prefixed by its reason.
func joinRefusals(refusals []error) error {
	lines := make([]string, len(refusals))
	for i, err := range refusals {
		lines[i] = fmt.Sprintf("%s: %s", refusal.ReasonOf(err), fieldsAsFlags.Replace(err.Error()))
	}
	if len(lines) == 1 {
		return errors.New(lines[0])
	}
	return fmt.Errorf("%d refusals\n  %s", len(lines), strings.Join(lines, "\n  "))
}

func (f convertFlags) conversion() (*conversion, error) {
	c := &conversion{
		query:     kubeconfig.Query{Key: strings.TrimSpace(f.key)},
		name:      kubeconfig.DNSSafe(f.name),
		server:    f.server,
		namespace: f.namespace,
	}
	switch {
	case len(f.files) == 0:
		return nil, errors.New("no input; name a file with -f, or use -f - for standard input")
	case !slices.Contains(formats, f.output):
		return nil, fmt.Errorf("--output %q is not known; use yaml or json", f.output)
	case len(validation.IsDNS1123Label(f.namespace)) > 0:
		return nil, fmt.Errorf("--namespace %q is not a namespace's name; use lower-case letters, digits and -", f.namespace)
	case f.name != "" && c.name == "":
		return nil, fmt.Errorf("--name %q has no letter or digit that a DNS name can hold; choose another", f.name)
	case strings.Contains(f.name+f.server, "{{"):
		return nil, errors.New("--name and --server take plain values; only a SecretSynchronizer renders templates")
	}
	for _, word := range f.allow {
		i := slices.IndexFunc(allowances, func(known string) bool { return strings.EqualFold(known, strings.TrimSpace(word)) })
		if i < 0 {
			return nil, fmt.Errorf("--allow %q is not known; use %s", word, strings.Join(allowances, ", "))
		}
		c.allow = append(c.allow, v1alpha1.Allowance(allowances[i]))
	}
	for _, text := range f.contexts {
		pattern := &contextPattern{text: strings.TrimSpace(text)}
		pattern.patterns, pattern.compileErr = selector.Compile(pattern.text)
		c.contexts = append(c.contexts, pattern)
	}
	if len(c.contexts) > 0 {
		c.query.Contexts = c.picks
	}
	return c, nil
}

// contextPattern is one value of --context: a literal name, or a pattern that matches whole names.
type contextPattern struct {
	text     string
	patterns selector.Patterns
	// compileErr is set if text is not a valid pattern. It can still match as a literal name.
	compileErr error
	matched    bool
}

func (p *contextPattern) unmatched() error {
	if p.compileErr != nil {
		return refusal.New(v1alpha1.ReasonInvalidSpec, "--context %.100q matches no context: %v", p.text, p.compileErr)
	}
	return refusal.New(v1alpha1.ReasonInvalidSpec, "--context %.100q matches no context; give a whole name, or a pattern such as prod-.*", p.text)
}
