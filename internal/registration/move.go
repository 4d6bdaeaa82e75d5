package registration

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Argo CD keeps a cache of each cluster under its server. If a cluster Secret's server changes, the old cache is never
// closed, and dials the old address until Argo CD restarts. Argo CD does close the cache of a cluster that is annotated
// to be skipped. A change of server therefore takes two writes, and can continue from either after a restart:
//
//  1. The first only adds the annotation, and records that it is kubeferry's.
//  2. The second is the usual update. It has the new server, and drops the annotation like any other that is not wanted.
//
// Nothing waits between the two, because Argo CD's watch delivers each version of the Secret in order.
// Between them, the cluster is said to be paused.

// pauseForMove takes a decision whose change is the usual update, and replaces that change where a pause has to start or end.
func (in Input) pauseForMove(d Decision) Decision {
	output := d.Existing
	if output == nil || !output.Ours || d.Change.Action == change.Delete {
		return d
	}
	paused := output.Record.PausedFor == cluster.PausedForMove
	// d.Registration is what the usual update would write. It is nil if the source is missing or invalid, for example.
	hasUpdate := d.Registration != nil
	lastWriteDenied := in.observed(output).WriteDenied // By an admission policy, for example.
	switch {
	case paused && (!hasUpdate || lastWriteDenied):
		// The second write cannot be made, so the pause ends without it. Argo CD goes on with the old server.
		d.Change = in.setPause(d, cluster.NotPaused)
	case !paused && hasUpdate && !lastWriteDenied && d.movesUnpausedCluster():
		d.Change = in.setPause(d, cluster.PausedForMove)
	default:
		// The usual update stands. It is the second write, or keeps the server, or moves without a pause since that was denied.
		return d
	}
	if d.Registration != nil {
		d.postponeMove()
	}
	return d
}

// postponeMove drops the usual update from the decision, and marks the decision as Intermediate: the next one finishes the move.
func (d *Decision) postponeMove() {
	d.Err = refusal.New(v1alpha1.ReasonPending, "Secret %s: cluster %s is being moved to %s", d.Source(), d.Existing.Name, d.Registration.Record.Server)
	d.Registration, d.Intermediate = nil, true
}

// waitForServers postpones each move to a server that another cluster Secret still names, because its own move is postponed.
// Say that cluster A moves to B's address while B is only being paused. Without a wait, both would name that address.
func waitForServers(decisions []Decision) {
	var held []Claim
	hold := func(d Decision) { held = append(held, ServerClaim(d.Existing.Secret.Namespace, d.Existing.Server)) }
	for _, d := range decisions {
		if d.Intermediate {
			hold(d)
		}
	}
	// A cluster that waits keeps its own server too, which may make another wait.
	for len(held) > 0 {
		server := held[0]
		held = held[1:]
		for i := range decisions {
			if d := &decisions[i]; d.Registration != nil && d.Existing != nil && byServer(d.Candidate) == server {
				d.Change = change.Change{}
				d.postponeMove()
				hold(*d)
			}
		}
	}
}

// movesUnpausedCluster reports whether the decision changes the server of a cluster that Argo CD may have a cache of.
// An annotation that is there already is someone else's choice, whatever its value.
func (d Decision) movesUnpausedCluster() bool {
	secret := d.Existing.Secret
	return argocd.IsCluster(secret) && !has(secret.Annotations, argocd.AnnotationSkipReconcile) &&
		cluster.Destination(d.Existing.Server) != cluster.Destination(d.Registration.Record.Server)
}

// setPause returns the change that sets or removes the annotation on the existing cluster Secret, and changes nothing else.
func (in Input) setPause(d Decision, reason cluster.PauseReason) change.Change {
	const key = argocd.AnnotationSkipReconcile
	output := d.Existing
	secret, mark, record := output.Secret.DeepCopy(), output.Mark, output.Record

	mark.Annotations = slices.DeleteFunc(slices.Clone(mark.Annotations), func(written string) bool { return written == key })
	delete(secret.Annotations, key)
	if reason != cluster.NotPaused {
		mark.Annotations, secret.Annotations[key] = append(mark.Annotations, key), "true"
	}
	record.PausedFor = reason
	setRecord(secret, record)
	mark.Stamp(secret)

	// The writer slows down when it has to repeat writes with the same Revision, as when another controller keeps undoing them.
	// So this write shares the Revision of the usual update, or has a constant one if there is no such update.
	want := &change.Output{Object: secret, Revision: key}
	if d.Change.Want != nil {
		want.Revision = d.Change.Want.Revision
	}
	return change.Change{Action: change.Update, Ref: in.planner().Ref(secret), Existing: output.Secret, Object: secret, Want: want, Mark: mark}
}

// setRecord replaces the record in a cluster Secret's registration annotation. The Secret's annotations must not be nil.
func setRecord(secret *corev1.Secret, record cluster.Record) {
	text, _ := json.Marshal(record) //nolint:errchkjson // Its times were parsed from JSON, so they marshal.
	secret.Annotations[v1alpha1.AnnotationRegistration] = string(text)
}
