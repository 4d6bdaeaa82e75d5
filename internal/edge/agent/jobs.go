package agent

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
)

// maxFinishedJobs is the bound of status.finishedJobs.
const maxFinishedJobs = 5000

// finishedJobs holds the upstream UIDs of the Jobs that have run on the edge.
type finishedJobs struct {
	mu   sync.Mutex
	uids sets.Set[string]
}

func newFinishedJobs() *finishedJobs {
	return &finishedJobs{uids: sets.New[string]()}
}

func (j *finishedJobs) recall(uids []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.uids.Insert(uids...)
}

func (j *finishedJobs) has(uid types.UID) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.uids.Has(string(uid))
}

// noteFinished records a finished Job for the source that it was made from, and not for a later one of that name.
func (f *flow) noteFinished(job *unstructured.Unstructured) {
	if uid := job.GetAnnotations()[v1alpha1.AnnotationJobUID]; uid != "" && edge.Finished(job) && !f.jobs.has(types.UID(uid)) {
		f.jobs.recall([]string{uid})
		f.wake()
	}
}

// prepareJob has each upstream Job run once: not again after it is cleaned up, and anew if it is made anew. It reports whether to go on and write.
func (v *visit) prepareJob(ctx context.Context, source offer) (bool, error) {
	if _, ours := v.mark(); !ours {
		return !v.jobs.has(source.GetUID()), nil
	}
	if uid := v.existing.GetAnnotations()[v1alpha1.AnnotationJobUID]; uid == "" || uid == string(source.GetUID()) {
		return true, nil
	}
	return false, cmp.Or(v.delete(ctx, change.Cause{Reason: "its source was created again"}), change.ErrStale)
}

// finished returns the list for the status. Once all of upstream's Jobs have been read, those that are gone are forgotten.
func (f *flow) finished() []string {
	present, complete := sets.New[string](), true
	for _, source := range f.feeding[edge.Job] {
		now, err := source.see()
		if complete = complete && err == nil; complete {
			for _, job := range now.mirror.List() {
				present.Insert(string(job.GetUID()))
			}
		}
	}
	f.jobs.mu.Lock()
	defer f.jobs.mu.Unlock()
	if complete {
		f.jobs.uids = f.jobs.uids.Intersection(present)
	}
	return sets.List(f.jobs.uids)[:min(f.jobs.uids.Len(), maxFinishedJobs)]
}
