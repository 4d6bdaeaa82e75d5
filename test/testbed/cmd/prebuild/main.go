// Prebuild builds the programs that the tests run, so that no test spends its
// time limit on a first build. With no arguments it builds those of make test.
//
//	prebuild [NAME]...
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "prebuild:", err)
		os.Exit(1)
	}
}

func run(names []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	builders := map[string]func(context.Context) (string, error){"kubeferry": programs.Kubeferry}
	for _, program := range slices.Concat(programs.Main, programs.Interop) {
		builders[program.Name()] = program.Path
	}
	if len(names) == 0 {
		for _, program := range programs.Main {
			names = append(names, program.Name())
		}
	}
	for _, name := range names {
		build, known := builders[name]
		if !known {
			return fmt.Errorf("no program is called %q; name one of %v", name, slices.Sorted(maps.Keys(builders)))
		}
		if _, err := build(ctx); err != nil {
			return err
		}
	}
	return nil
}
