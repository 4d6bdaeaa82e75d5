package registration

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

var (
	secretKind    = corev1.SchemeGroupVersion.WithKind("Secret")
	namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")
)

// Input is what Decide works from. Its functions look up what the caller has already read, and must not block.
type Input struct {
	Installation ownership.Installation
	Now          time.Time
	// Candidates and Existing must include everything that shares a Claim with any of them.
	Candidates []*Candidate
	Existing   []*Existing

	// Synchronizer and Source look up what the markers of Existing name. An error means that it is not known whether
	// the object exists. Without an error, a nil Synchronizer or a Source with a nil Secret is known not to exist.
	Synchronizer func(ownership.Owner) (*Synchronizer, error)
	Source       func(types.NamespacedName) (Source, error)

	// DeletedPolicies has the last deletion policy of deleted synchronizers, which their outputs may not have recorded yet.
	DeletedPolicies map[ownership.Owner]ownership.Deletion
	// Observed may be nil if no cluster has been probed.
	Observed func(*Existing) Observation
	// Token returns the token for mode ServiceAccount, or why there is none. It may return an old token along with the
	// reason why it is not renewed. If Token is nil, the current token is used while it is Reusable, and otherwise a DryRunToken.
	Token func(TokenRequest) (*cluster.Token, error)
}

// Decision says what should happen to one candidate, to one cluster Secret, or to the two together.
type Decision struct {
	// Synchronizer is nil if it is deleted or not known.
	Synchronizer *Synchronizer
	// Candidate is nil for a cluster Secret that no source is registered in any more, or whose synchronizer is not running.
	Candidate *Candidate
	// Existing is nil if the candidate has no cluster Secret yet.
	Existing *Existing

	// Change is the write to make. A delete lists the evidence that it rests on.
	Change change.Change
	// Registration is the cluster as it is once Change is made. It is nil if the cluster is not registered from Candidate.
	Registration *Registration
	// Err is the reason to report. Along with a Registration, it is a problem that does not stop the write.
	Err error
	// RecheckAt is when to decide again even if no object changes. Zero means never.
	RecheckAt time.Time
}

// Decide returns a decision for every candidate, and for the installation's cluster Secrets that no candidate takes.
// It reads nothing and writes nothing, and its result does not depend on the order of the input.
// It asks for a delete only if the synchronizer, or the source, is known to be gone or no longer wants the cluster.
func Decide(in Input) []Decision {
	in.Candidates = slices.Clone(in.Candidates)
	var paused []Decision
	// managed holds the cluster Secrets that may be updated or deleted.
	managed := map[*Existing]origin{}
	for _, output := range in.Existing {
		if !output.Ours {
			continue
		}
		switch s, err := in.Synchronizer(output.Mark.Owner); {
		case err != nil:
			paused = append(paused, Decision{Existing: output, Err: err})
		case s != nil && s.Fault != nil:
			paused = append(paused, in.pause(s, output))
		default:
			origin, refused := in.originOf(s, output)
			if managed[output] = origin; refused != nil {
				in.Candidates = append(in.Candidates, refused)
			}
		}
	}

	decisions := match(in.Candidates, in.Existing, func(output *Existing) bool { _, ok := managed[output]; return ok })
	for i, d := range decisions {
		switch {
		case d.Candidate == nil:
			decisions[i] = in.prune(d.Existing, managed[d.Existing])
		case d.Err != nil:
			decisions[i] = in.refuse(d, d.Err)
		default:
			decisions[i] = in.register(d)
		}
	}
	return append(decisions, paused...)
}

func (in Input) planner() change.Planner {
	return change.Planner{Installation: in.Installation, Cluster: v1alpha1.InCluster, Kind: secretKind, Now: in.Now}
}

// register writes the cluster Secret of a candidate that has won its name and server.
func (in Input) register(d Decision) Decision {
	c, s := d.Candidate, d.Synchronizer
	token, tokenErr := in.token(c, d.Existing)
	if token == nil && tokenErr != nil {
		return in.refuse(d, tokenErr)
	}
	var existing change.Object
	var seen Observation
	if d.Existing != nil {
		if existing = d.Existing.Secret; in.Observed != nil {
			seen = in.Observed(d.Existing)
		}
	}
	r, err := render(c, d.Existing, token, seen, in.Now)
	if err != nil {
		d.Err = err
		return d
	}

	want := change.Output{
		Object: r.Secret, Type: v1alpha1.OutputCluster, Owner: s.Owner, Source: c.Source, Deletion: s.Deletion,
		Evidence: []change.Evidence{change.SameSpec(change.RuleRef(s.Owner), s.Resource)},
		TakeOver: func(change.Object) bool { return true }, // match has given the Secret to this candidate.
		InPlace:  true,                                     // An ApplicationSet deletes a cluster's Applications if its Secret is missing even briefly.
	}
	if r.Recreation != "" && r.Record.RedeployDue() {
		// This makes Argo CD drop its cache of the old cluster.
		want.SetOnce = map[string]string{argocd.AnnotationRefresh: in.Now.UTC().Format(time.RFC3339)}
	}
	if d.Change, d.Err = in.planner().Put(want, existing); d.Err == nil {
		d.Registration, d.RecheckAt, d.Err = r, r.recheck, cmp.Or(tokenErr, r.problem)
	}
	return d
}

// refuse reports why a candidate is not registered. Its last good cluster Secret stays, and a running grace period ends.
func (in Input) refuse(d Decision, err error) Decision {
	d.Err = err
	if d.Existing != nil && d.Existing.Ours && !d.Candidate.ReadFrom.Owner.Pending {
		d.Change = in.planner().Keep(d.Existing.Secret, d.Synchronizer.Deletion)
		d.Err = fmt.Errorf("%w; meanwhile cluster Secret %s stays as it is", err, d.Existing.Key())
	}
	return d
}

// pause leaves the output of a suspended or invalid synchronizer as it is. Only a new
// Retain policy is recorded, so that the output is safe if the synchronizer is deleted next.
func (in Input) pause(s *Synchronizer, output *Existing) Decision {
	d := Decision{Synchronizer: s, Existing: output, Err: s.Fault}
	if s.Deletion.Retain && !output.Mark.Retain {
		d.Change = in.planner().Keep(output.Secret, s.Deletion)
	}
	return d
}

// Owner returns the synchronizer that the decision is about.
func (d Decision) Owner() ownership.Owner {
	if d.Synchronizer != nil {
		return d.Synchronizer.Owner
	}
	return d.Existing.Mark.Owner
}

// Source returns the kubeconfig Secret that the decision is about.
func (d Decision) Source() types.NamespacedName {
	if d.Candidate != nil {
		return d.Candidate.Source
	}
	return d.Existing.Mark.Source
}

// InStatus reports whether the decision belongs in the list of clusters of a running synchronizer. One that rests only
// on the markers of a Secret outside the synchronizer's Argo CD namespace does not, because anyone could have forged them.
func (d Decision) InStatus() bool {
	if d.Synchronizer == nil || d.Synchronizer.Fault != nil {
		return false
	}
	hasSource := d.Candidate != nil && d.Candidate.ReadFrom.Secret != nil
	return hasSource || d.Existing == nil || d.Existing.Secret.Namespace == d.Synchronizer.Namespace
}
