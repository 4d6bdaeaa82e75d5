package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// planJob asks for the group of a claim to be planned.
type planJob struct {
	claim registration.Claim
	// timed marks a retry or a deadline, which is due although nothing has changed.
	timed bool
}

// outcome is what came of one decision.
type outcome struct {
	// entry is nil if there is nothing left to report.
	entry *entry
	next  work.Next
	// stale says that the decision rested on an object that has changed since, or is about to.
	stale bool
}

func (r *Registrar) plan(ctx context.Context, job planJob) work.Next {
	g := r.acquire(job)
	if g == nil {
		return work.Next{}
	}
	for _, s := range g.standing {
		if owner := g.active[s.Mark.Owner]; s.Ours && owner != nil && owner.Namespace == s.Secret.Namespace && s.Unforged() {
			r.hub.Fleet.MarkVerified(s.Secret)
		}
	}
	decisions := registration.Plan(g.candidates, g.standing, g.frozen.Has)

	outcomes := make([]outcome, len(decisions))
	var parallel errgroup.Group
	parallel.SetLimit(workers)
	for i, d := range decisions {
		parallel.Go(func() error {
			outcomes[i] = r.apply(ctx, g, d)
			return nil
		})
	}
	_ = parallel.Wait()

	// Each source has one timer, whichever claim led to its group.
	timers := map[types.NamespacedName]work.Next{}
	for i, d := range decisions {
		timers[d.Source()] = timers[d.Source()].And(outcomes[i].next)
	}
	var own work.Next
	if retry := r.recordRetain(ctx, g); job.timed {
		own = retry
	} else if retry.Retry {
		r.plans.Schedule(planJob{claim: job.claim, timed: true}, retry)
	}
	r.minter.dropUnwanted(g)
	r.finish(g, decisions, outcomes)
	for source, next := range timers {
		if timer := (planJob{claim: registration.SourceClaim(source), timed: true}); timer == job {
			own = own.And(next)
		} else {
			r.plans.Schedule(timer, next)
		}
	}
	return own
}

func (r *Registrar) apply(ctx context.Context, g *group, d registration.Decision) outcome {
	if d.Candidate != nil && d.Candidate.ReadFrom.Owner.Pending {
		return outcome{stale: true} // The end of the first read comes as a change.
	}
	e, owner := newEntry(d), g.active[d.Owner()]
	var next work.Next
	var err error
	switch {
	case d.Candidate == nil:
		next, err = r.retire(ctx, g, d.Existing, owner)
	case d.Err != nil:
		err = r.refuse(ctx, d)
	default:
		next, err = r.register(ctx, d, e)
	}

	switch {
	case errors.Is(err, change.ErrStale):
		return outcome{stale: true, next: work.Next{Retry: true}}
	case d.Candidate == nil && (err == nil || owner == nil), stray(d, owner):
		e = nil
	case err != nil:
		e.reason, e.message = refusal.ReasonOf(err), err.Error()
	}
	next.Retry = refusal.Is(err, v1alpha1.ReasonFailed) || refusal.Is(err, v1alpha1.ReasonNamespaceMissing)
	return outcome{entry: e, next: next}
}

// stray reports whether a decision rests on nothing but an output outside the
// Argo CD namespace. Its markers may be forged, so it must not spoil a status.
func stray(d registration.Decision, owner *synchronizer) bool {
	return d.Existing != nil && d.Existing.Secret.Namespace != owner.Namespace && (d.Candidate == nil || d.Candidate.ReadFrom.Secret == nil)
}

// recordRetain writes the one thing that a suspended or invalid synchronizer
// still may: that its outputs are to outlive it.
func (r *Registrar) recordRetain(ctx context.Context, g *group) (next work.Next) {
	for _, s := range g.standing {
		if owner := g.active[s.Mark.Owner]; s.Ours && owner != nil && owner.Fault != nil && owner.Deletion.Retain && !s.Mark.Retain {
			next.Retry = r.hub.Apply(ctx, r.hub.Planner().Keep(s.Secret, owner.Deletion)) != nil || next.Retry
		}
	}
	return next
}

func (r *Registrar) register(ctx context.Context, d registration.Decision, e *entry) (work.Next, error) {
	s := d.Candidate.Synchronizer
	facts := r.factsFor(d.Existing)
	var unminted error
	if terms := s.TokenSpec(); terms != nil {
		if facts.Token, unminted = r.tokenFor(ctx, d, *terms); facts.Token == nil {
			d.Err = unminted
			return work.Next{}, r.refuse(ctx, d)
		}
	}
	rendering, err := registration.Render(d, facts)
	if err != nil {
		return work.Next{}, err
	}
	want := change.Output{
		Object: rendering.Secret, Type: v1alpha1.OutputCluster, Owner: s.Owner, Source: d.Source(), Deletion: s.Deletion,
		InPlace: true, // Even a moment without it costs the cluster its Applications.
	}
	var existing client.Object
	if d.Existing != nil {
		existing = d.Existing.Secret
		want.TakeOver = func(obj change.Object) bool { return obj == existing }
	}
	if rendering.Recreation != "" && rendering.Record.RedeployDue() {
		// Makes Argo CD drop what it has cached of the old cluster.
		want.SetOnce = map[string]string{argocd.AnnotationRefresh: r.hub.Clock.Now().UTC().Format(time.RFC3339)}
	}

	made, err := r.hub.Writer.Put(ctx, r.hub.SecretStore(), want, existing)
	if refusal.ReasonOf(err) == v1alpha1.ReasonNamespaceMissing {
		err = fmt.Errorf("%w in spec.argocd.namespace or --argocd-namespace", err)
	}
	if err != nil {
		return work.Next{}, err
	}

	e.registered, e.name, e.output = true, rendering.Record.Name, secretKey(rendering.Secret)
	e.server, e.expires, e.message = rendering.Record.Server, rendering.CredentialExpires, rendering.Remark
	if written := r.hub.Secret(e.output); written != nil {
		r.hub.Fleet.MarkVerified(written)
	}
	r.announce(d, e, rendering, made.Action)
	if rendering.Record.RedeployDue() && !r.hub.Writer.DryRun {
		r.redeploys.Add(e.output)
	}
	return work.Next{At: rendering.Expires}, cmp.Or(unminted, rendering.Objection)
}

func (r *Registrar) factsFor(existing *registration.Existing) registration.Facts {
	facts := registration.Facts{Now: r.hub.Clock.Now()}
	if existing == nil {
		return facts
	}
	if member, ok := r.hub.Fleet.BySecret(existing.Key()); ok && member.Connection != nil {
		facts.Probed = member.Identity()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.redeployed[existing.Key()]; state.done && state.secret == existing.Secret.UID {
		facts.Redeployed = state.incarnation
	}
	return facts
}

func (r *Registrar) announce(d registration.Decision, e *entry, rendering registration.Rendering, action change.Action) {
	post := func(reason v1alpha1.Reason, format string, args ...any) {
		r.post(d.Candidate.Synchronizer, events.Event{
			About:  events.About("Secret", e.output, fmt.Sprint("incarnation ", rendering.Incarnation)),
			Reason: reason, Message: fmt.Sprintf(format, args...),
		})
	}
	switch {
	case action == change.Create:
		post(v1alpha1.ReasonRegistered, "Secret %s is registered as cluster %s, in Secret %s", e.source, e.name, e.output)
	case action == change.Adopt:
		post(v1alpha1.ReasonAdopted, "cluster Secret %s is adopted, and now follows Secret %s", e.output, e.source)
	case rendering.Recreation != "":
		post(v1alpha1.ReasonClusterRecreated, "cluster %s was recreated, and is at incarnation %d: %s", e.name, rendering.Incarnation, rendering.Recreation)
	}
}

func (r *Registrar) post(s *registration.Synchronizer, n events.Event) {
	n.To = events.Ref(v1alpha1.KindSecretSynchronizer, s.Resource)
	r.hub.Events.Record(n)
}

// refuse returns the decision's refusal, having seen to it that the last good output stays.
func (r *Registrar) refuse(ctx context.Context, d registration.Decision) error {
	if d.Existing == nil || !d.Existing.Ours {
		return d.Err
	}
	if err := r.hub.Apply(ctx, r.hub.Planner().Keep(d.Existing.Secret, d.Candidate.Synchronizer.Deletion)); err != nil {
		return err
	}
	return fmt.Errorf("%w; meanwhile cluster Secret %s stays as it is", d.Err, d.Existing.Key())
}

// retire returns a SourceGone refusal for as long as the output stays. owner is nil if the synchronizer is gone.
func (r *Registrar) retire(ctx context.Context, g *group, output *registration.Existing, owner *synchronizer) (work.Next, error) {
	deletion := r.deletionFor(output.Mark, owner)
	c := r.hub.Planner().Prune(output.Secret, deletion, change.Cause{Reason: "its source is gone or no longer selected", Evidence: r.evidence(g, output)})
	action, deadline, err := c.Action, c.Mark.DeleteAfter, r.hub.Apply(ctx, c)
	switch {
	case err != nil:
		return work.Next{}, err
	case action == change.Delete:
		if owner != nil {
			r.post(owner.Synchronizer, events.Event{
				About: events.About("Secret", output.Key(), ""), Reason: v1alpha1.ReasonDeleted,
				Message: fmt.Sprintf("cluster Secret %s is deleted, since its source %s is gone, no longer selected, or registered elsewhere", output.Key(), output.Mark.Source),
			})
		}
		return work.Next{}, nil
	case deletion.Retain:
		return work.Next{}, refusal.New(v1alpha1.ReasonSourceGone,
			"Secret %s is gone or no longer selected; cluster Secret %s is retained, so delete it when the cluster is no longer needed", output.Mark.Source, output.Key())
	}
	return work.Next{At: deadline}, refusal.New(v1alpha1.ReasonSourceGone,
		"Secret %s is gone or no longer selected; cluster Secret %s is deleted at %s unless it comes back",
		output.Mark.Source, output.Key(), deadline.UTC().Format(time.RFC3339))
}

func (r *Registrar) deletionFor(mark ownership.Mark, owner *synchronizer) ownership.Deletion {
	if owner != nil {
		return owner.Deletion
	}
	r.mu.Lock()
	deletion, known := r.lastWill[mark.Owner]
	r.mu.Unlock()
	if !known {
		deletion = mark.Deletion
	}
	return deletion
}

func secretKey(secret *corev1.Secret) types.NamespacedName {
	return client.ObjectKeyFromObject(secret)
}
