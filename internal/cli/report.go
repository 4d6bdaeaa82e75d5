package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/internal/explain"
)

// outputFlag is the -o of a command that reports. Unset, it asks for text.
type outputFlag struct {
	format  string
	choices []string
}

func bindOutputFlag(cmd *cobra.Command, choices ...string) *outputFlag {
	f := &outputFlag{choices: choices}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(choices, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *outputFlag) String() string { return f.format }
func (*outputFlag) Type() string     { return "format" }

func (f *outputFlag) Set(format string) error {
	if !slices.Contains(f.choices, format) {
		return fmt.Errorf("use one of %s", strings.Join(f.choices, ", "))
	}
	f.format = format
	return nil
}

// print writes a report as JSON or YAML, or else as text, followed by its caveats on standard error.
func (f *outputFlag) print(cmd *cobra.Command, report any, caveats explain.Caveats, text string) error {
	out := cmd.OutOrStdout()
	switch f.format {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "    ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	case "yaml":
		data, err := yaml.Marshal(report)
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	}
	_, err := io.WriteString(out, text)
	if caveats.Partial {
		cmd.PrintErrln("warning: this view is partial")
	}
	for _, note := range caveats.Notes {
		cmd.PrintErrln("note:", oneLine(note))
	}
	return err
}

// oneLine makes text that others wrote safe for a terminal.
func oneLine(text string) string {
	return printers.EscapeTerminal(strings.Join(strings.Fields(text), " "))
}
