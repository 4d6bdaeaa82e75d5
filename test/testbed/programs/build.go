package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"kubeferry.dev/kubeferry/test/testbed/process"
)

const (
	progressInterval = 15 * time.Second
	lockInterval     = 200 * time.Millisecond
)

// build is one run of go build. The output file is renamed into place, so it is never seen half written.
type build struct {
	dir     string
	pkg     string
	gcflags string
	ldflags string
	output  string
}

func (b build) ifMissing(ctx context.Context) error {
	if exists(b.output) {
		return nil
	}
	return b.locked(ctx, func(ctx context.Context) error {
		if exists(b.output) {
			return nil
		}
		b.report("building into %s; this is done once, and can take several minutes", filepath.Dir(b.output))
		return b.run(ctx)
	})
}

// locked runs work while no other process builds the same output.
func (b build) locked(ctx context.Context, work func(context.Context) error) error {
	if err := os.MkdirAll(filepath.Dir(b.output), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(b.output + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()

	progress := time.NewTicker(progressInterval)
	defer progress.Stop()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return work(ctx)
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", lock.Name(), err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-progress.C:
			b.report("waiting for another process that is building it")
		case <-time.After(lockInterval):
		}
	}
}

// run builds the program. The caller must hold the lock. The scratch directory has a fixed name, so the next build removes
// what a killed build left behind.
func (b build) run(ctx context.Context) error {
	scratch := b.output + ".partial"
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	staged := filepath.Join(scratch, filepath.Base(b.output))
	compiler, err := process.Start(process.Spec{
		Name: "go build " + b.pkg,
		Path: "go",
		Args: []string{"build", "-v", "-gcflags=" + b.gcflags, "-ldflags=" + b.ldflags, "-o", staged, b.pkg},
		Env:  append(goEnv(), "GOTMPDIR="+scratch),
		Dir:  b.dir,
	})
	if err != nil {
		return err
	}
	go b.reportProgress(compiler)
	if err := compiler.Wait(ctx); err != nil {
		return err
	}
	return os.Rename(staged, b.output)
}

func (b build) reportProgress(compiler *process.Process) {
	start := time.Now()
	for {
		select {
		case <-compiler.Done():
			return
		case <-time.After(progressInterval):
			logs := compiler.Logs()
			modules := strings.Count(logs, "go: downloading ")
			b.report("%s so far: %d modules downloaded, %d packages compiled",
				time.Since(start).Round(time.Second), modules, strings.Count(logs, "\n")-modules)
		}
	}
}

func (b build) report(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", filepath.Base(b.output), fmt.Sprintf(format, args...))
}
