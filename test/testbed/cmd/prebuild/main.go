// Prebuild builds the programs that the tests run, so that no test spends its
// time limit on a first build. With no arguments it builds all the pinned ones.
//
//	prebuild [etcd|kube-apiserver|kube-controller-manager|kubectl|helm|argocd|kubeferry]...
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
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
	var pinned []string
	for _, program := range programs.All {
		builders[program.Name()] = program.Path
		pinned = append(pinned, program.Name())
	}
	if len(names) == 0 {
		names = pinned
	}
	for _, name := range names {
		build, known := builders[name]
		if !known {
			return fmt.Errorf("no program is called %q; name kubeferry or one of %v", name, pinned)
		}
		if _, err := build(ctx); err != nil {
			return err
		}
	}
	return nil
}
