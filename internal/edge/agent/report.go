package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	gatherTime = 50 * time.Millisecond
	// statusGap is the least time between two writes of the status.
	statusGap = time.Second
	// patience is how long the status waits for work in progress, before it shows that work as Pending.
	patience = 3 * time.Second
)

// reporter writes the status upstream.
type reporter struct {
	*agent
	written, busySince time.Time
	lastSaid           string
}

// say logs a trouble once. The log is all that there is while the status cannot be written.
func (r *reporter) say(trouble string) {
	if trouble != r.lastSaid && trouble != "" {
		r.log.Info(trouble, "edge", r.Name)
	}
	r.lastSaid = trouble
}

func (r *reporter) sayWhyIdle(config *v1alpha1.EdgeSyncConfig) {
	switch err := r.configs.Complete(metav1.NamespaceAll); {
	case refusal.Is(err, v1alpha1.ReasonPending):
	case err != nil:
		r.say(fmt.Sprintf("Upstream cannot be read, so nothing is pruned: %v", err))
	case config == nil:
		r.say("Upstream has no EdgeSyncConfig of this name, so everything stays as it is; restore it, and run kubeferry edge-sync")
	}
}

// report writes the status if it is due, and returns when to look again.
func (r *reporter) report(ctx context.Context, config *v1alpha1.EdgeSyncConfig, g *generation) time.Duration {
	updated := config.DeepCopy()
	if !g.summarise(&updated.Status) {
		r.busySince = time.Time{}
	} else if r.busySince.IsZero() {
		r.busySince = time.Now()
	}
	due := r.written.Add(r.Heartbeat)
	if !equality.Semantic.DeepEqual(config.Status, updated.Status) {
		due = r.written.Add(statusGap)
	}
	if wait := max(time.Until(due), time.Until(r.busySince.Add(patience))); wait > 0 {
		return wait
	}

	r.written = time.Now()
	updated.Status.LastSyncerHeartbeatTime = &metav1.Time{Time: r.written}
	switch err := r.configs.UpdateStatus(ctx, updated); {
	case err == nil:
		r.say("")
		return r.Heartbeat
	case !apierrors.IsConflict(err) && r.configs.Complete(metav1.NamespaceAll) == nil && ctx.Err() == nil:
		r.say(fmt.Sprintf("The status cannot be written: %v", err))
	}
	r.written = time.Now().Add(5*statusGap - r.Heartbeat)
	return 5 * statusGap
}

// summarise fills in all of the status but the heartbeat. It reports whether work is in progress.
func (g *generation) summarise(status *v1alpha1.EdgeSyncConfigStatus) (busy bool) {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: g.config.Generation}
	status.ObservedGeneration = g.config.Generation
	defer func() { meta.SetStatusCondition(&status.Conditions, ready) }()
	if g.config.Spec.Suspend {
		ready.Reason, ready.Message = string(v1alpha1.ReasonSuspended), "spec.suspend is set, so everything stays as it is; unset it to go on"
		return false
	}

	down, up := g.down.tally(), g.up.tally()
	problems := slices.Concat(down.problems, up.problems)
	slices.SortFunc(problems, func(a, b v1alpha1.SyncProblem) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Direction, b.Direction), cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
	})
	problems = slices.Compact(problems)
	status.DownSynced, status.UpSynced, status.ProblemCount = down.synced, up.synced, int32(len(problems))
	status.Problems, status.FinishedJobs = problems[:min(len(problems), v1alpha1.MaxStatusEntries)], g.down.finished()

	switch busy = down.busy || up.busy; {
	case len(problems) > 0:
		first := problems[0]
		ready.Reason, ready.Message = string(first.Reason), fmt.Sprintf("%d not in sync, first %s %s: %s", len(problems), first.Kind, first.Name, first.Message)
	case busy:
		ready.Reason, ready.Message = string(v1alpha1.ReasonPending), "a sync is in progress"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, string(v1alpha1.ReasonSynced), fmt.Sprintf("%d down and %d up", down.synced, up.synced)
	}
	return busy
}

func rank(p v1alpha1.SyncProblem) int {
	if p.Reason == v1alpha1.ReasonPending {
		return 1
	}
	return 0
}

type tally struct {
	synced   int32
	problems []v1alpha1.SyncProblem
	busy     bool
}

func (f *flow) tally() (t tally) {
	add := func(ref edge.Ref, reason v1alpha1.Reason, message string) {
		t.problems = append(t.problems, v1alpha1.SyncProblem{
			Direction: f.plan.Direction, Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name,
			Reason: reason, Message: events.Clip(message, events.MaxMessage),
		})
	}
	for _, source := range f.feeds {
		if _, err := source.see(); errors.Is(err, errUnread) {
			t.busy = true
		} else if err != nil {
			add(source.Ref(), refusal.ReasonOf(err), err.Error())
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.results {
		switch {
		case r.unvisited:
			t.busy = true
		case r.reason != "":
			add(r.source, r.reason, r.message)
		default:
			t.synced++
		}
	}
	return t
}
