// Package process runs the child processes of a test: it keeps their output,
// waits until they are ready, and on Linux lets none outlive its parent.
package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// Timeouts are generous because several control planes may be starting on two cores.
	readyTimeout = 5 * time.Minute
	stopTimeout  = 2 * time.Minute

	pollInterval  = 50 * time.Millisecond
	errorLogLines = 30
)

// ErrEndedEarly is the cause that StartReady and WaitReady give for a process that has exited.
var ErrEndedEarly = errors.New("ended before it was ready")

// Spec describes a child process.
type Spec struct {
	// Name identifies the process in errors. The default is the last element of Path.
	Name string
	Path string
	Args []string
	// Env is the whole environment. Only GORACE is inherited, so that a data race is reported even if the process is killed.
	Env []string
	Dir string
	// Output, if set, also gets what the process prints, as it prints it.
	Output io.Writer
}

// Process is a child process, running or ended. It is safe for concurrent use.
type Process struct {
	name   string
	cmd    *exec.Cmd
	output syncBuffer
	done   chan struct{}
	err    error // readable once done is closed
}

// Start starts a process. The caller ends it with Stop or Kill.
func Start(spec Spec) (*Process, error) {
	cmd := exec.Command(spec.Path, spec.Args...) //nolint:noctx // Stop and Kill end the process.
	p := &Process{name: cmp.Or(spec.Name, filepath.Base(spec.Path)), cmd: cmd, done: make(chan struct{})}
	cmd.Dir = spec.Dir
	cmd.Env = append([]string{"GORACE=" + os.Getenv("GORACE")}, spec.Env...)
	cmd.Stdout = &p.output
	if spec.Output != nil {
		cmd.Stdout = io.MultiWriter(&p.output, spec.Output)
	}
	cmd.Stderr = cmd.Stdout
	cmd.WaitDelay = time.Second // a grandchild may hold the pipe open
	tieToParent(cmd)

	started := make(chan error)
	go func() {
		// Linux sends the death signal when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name, err)
	}
	return p, nil
}

// StartReady starts a process and waits until probe succeeds. If it fails, nothing is left running.
func StartReady(ctx context.Context, spec Spec, probe Probe) (*Process, error) {
	p, err := Start(spec)
	if err != nil {
		return nil, err
	}
	if err := p.WaitReady(ctx, probe); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// Name returns the name that identifies the process in errors.
func (p *Process) Name() string { return p.name }

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Logs returns all that the process has printed, on either stream.
func (p *Process) Logs() string { return p.output.String() }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the process to end, and returns an error unless it exits 0.
// If ctx ends first, the process is killed.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		p.Kill()
		return p.failure(context.Cause(ctx))
	case <-p.done:
		if p.err != nil {
			return p.failure(p.err)
		}
		return nil
	}
}

// WaitReady calls probe until it succeeds. It gives up as soon as the process ends.
func (p *Process) WaitReady(ctx context.Context, probe Probe) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.failure(fmt.Errorf("%w (%s)", ErrEndedEarly, p.cmd.ProcessState))
		case <-ctx.Done():
			return p.failure(fmt.Errorf("not ready (%w): %w", ctx.Err(), err))
		case <-time.After(pollInterval):
		}
	}
}

// Stop sends SIGTERM, and returns an error unless the process exits 0 within stopTimeout.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if the process has ended
	ctx, cancel := context.WithTimeoutCause(context.Background(), stopTimeout,
		fmt.Errorf("still running %s after SIGTERM", stopTimeout))
	defer cancel()
	return p.Wait(ctx)
}

// Kill sends SIGKILL, on Linux to the process's children too, and waits for the end.
// It does nothing to a nil or ended process.
func (p *Process) Kill() {
	if p != nil && p.Running() {
		kill(p.cmd.Process)
		<-p.done
	}
}

func (p *Process) failure(cause error) error {
	return fmt.Errorf("%s: %w; its last output:\n%s", p.name, cause, Tail(p.Logs(), errorLogLines))
}

// Tail returns the last n lines of logs.
func Tail(logs string, n int) string {
	lines := strings.Split(strings.TrimRight(logs, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// syncBuffer is a buffer that can be read while it is written.
type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (t *syncBuffer) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.Write(b)
}

func (t *syncBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.String()
}
