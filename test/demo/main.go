// Demo shows kubeferry at work on real API servers: a kubeconfig Secret is
// registered with Argo CD, copied to a second namespace, and followed when its
// cluster is recreated. On a terminal it then stays up until Ctrl-C.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"kubeferry.dev/kubeferry/test/testbed/process"
)

const quotedLogLines = 30

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	// A closed terminal or pipe must clean up as Ctrl-C does.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	var d demo
	defer func() { err = errors.Join(err, d.cleanUp()) }()

	for _, step := range []func(context.Context) error{d.start, d.install, d.register, d.replicate, d.recreate, d.printHowToExplore} {
		switch err := step(ctx); {
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case err != nil && d.operator != nil:
			return fmt.Errorf("%w\nlast lines of the operator's log:\n%s", err, process.Tail(d.operator.Logs(), quotedLogLines))
		case err != nil:
			return err
		}
	}
	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		say("Press Ctrl-C to stop.")
		<-ctx.Done()
	} else {
		say("Run on a terminal, the demo stays up here until Ctrl-C.")
	}
	return nil
}

func heading(text string) { fmt.Printf("\n==> %s\n", text) }

func say(format string, args ...any) { fmt.Println("    " + fmt.Sprintf(format, args...)) }
