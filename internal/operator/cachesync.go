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

// rbacPropagationWait is how long Forbidden is tolerated at startup, while newly applied RBAC takes effect.
const rbacPropagationWait = 20 * time.Second

// cacheSync waits for the initial list of every watched kind. The engines must not start before that, or they would
// delete the outputs of rules that they have not seen yet.
type cacheSync struct {
	synced func() bool
	rules  []*mirror.Mirror
}

// wait returns nil once the caches are synced or ctx is cancelled. It fails if the operator is forbidden to list its
// own resources, because a leader that waited forever would look healthy and do nothing.
func (c cacheSync) wait(ctx context.Context) error {
	// Memory peaks now, because every Secret is listed and most are discarded. Collect garbage more often meanwhile.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(50))
	}
	for started := time.Now(); !c.synced() && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if time.Since(started) <= rbacPropagationWait {
			continue
		}
		if err := c.forbidden(); err != nil {
			return fmt.Errorf("%w; grant the operator's role there, or take the namespace out of --watch-namespaces", err)
		}
	}
	return nil
}

func (c cacheSync) forbidden() error {
	for _, m := range c.rules {
		if err := m.Err(); apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}
