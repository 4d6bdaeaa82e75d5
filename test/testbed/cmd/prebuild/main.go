// Prebuild builds the programs that the tests run, and prints their paths, so
// that no test spends its time limit on a first build.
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
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "prebuild:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, program := range programs.All {
		path, err := program.Path(ctx)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
