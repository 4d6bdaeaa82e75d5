package operator

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kubeferry.dev/kubeferry/internal/kube/mirror"
)

// grantWait is how long a right that was applied along with the operator is given to take effect.
const grantWait = 20 * time.Second

// firstRead is what the engines wait for: without every rule, they would take wanted outputs for abandoned.
type firstRead struct {
	done  func() bool
	rules []*mirror.Mirror
}

// await returns nil once the read is done or ctx has ended. It gives up on rules that the operator may
// not read, since a leader that waited for ever would look healthy and do nothing.
func (f firstRead) await(ctx context.Context) error {
	// Every Secret passes through memory now, and nearly all of it is dropped at once, so this is when the process is largest.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(50))
	}
	for started := time.Now(); !f.done() && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if time.Since(started) <= grantWait {
			continue
		}
		if err := f.forbidden(); err != nil {
			return fmt.Errorf("%w; grant the operator's role there, or take the namespace out of --watch-namespaces", err)
		}
	}
	return nil
}

func (f firstRead) forbidden() error {
	for _, m := range f.rules {
		if err := m.Err(); apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}
