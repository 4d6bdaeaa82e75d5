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

// pauseForMove returns the decision with the first of those writes, if that is due.
// If the second cannot be made, it returns the decision with a write that only takes the annotation off.
func (in Input) pauseForMove(d Decision) Decision {
	output := d.Existing
	if output == nil || !output.Ours || d.Change.Action == change.Delete {
		return d
	}
	// A policy that denies one of the two writes must neither keep the new server back nor leave the cluster paused.
	canUpdate := d.Registration != nil && !in.observed(output).WriteDenied
	switch paused := output.Record.PausedFor == cluster.PausedForMove; {
	case paused && !canUpdate:
		d.Change = in.setPause(d, cluster.NotPaused)
	case !paused && canUpdate && d.movesUnpausedCluster():
		d.Change = in.setPause(d, cluster.PausedForMove)
	default:
		return d
	}
	if d.Registration != nil {
		d.postponeMove()
	}
	return d
}

// postponeMove says that the cluster keeps its server until the next decision.
func (d *Decision) postponeMove() {
	d.Err = refusal.New(v1alpha1.ReasonPending, "Secret %s: cluster %s is being moved to %s", d.Source(), d.Existing.Name, d.Registration.Record.Server)
	d.Registration, d.Intermediate = nil, true
}

// waitForServers postpones each move to a server that another cluster gives up only with its next write.
// Clusters that swap addresses therefore move together.
func waitForServers(decisions []Decision) {
	var held []Claim
	hold := func(d Decision) { held = append(held, ServerClaim(d.Existing.Secret.Namespace, d.Existing.Server)) }
	for _, d := range decisions {
		if d.Intermediate {
			hold(d)
		}
	}
	// A cluster that waits keeps its own server too, so held grows while it is read.
	for next := 0; next < len(held); next++ {
		for i := range decisions {
			if d := &decisions[i]; d.Registration != nil && d.Existing != nil && byServer(d.Candidate) == held[next] {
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

	// The revision lets the writer slow down if another controller keeps undoing this write.
	want := &change.Output{Object: secret, Revision: key}
	if d.Change.Want != nil {
		want.Revision = d.Change.Want.Revision
	}
	return change.Change{Action: change.Update, Ref: in.planner().Ref(secret), Existing: output.Secret, Object: secret, Want: want, Mark: mark}
}

// setRecord stores a record that was read from a cluster Secret on one that has the markers.
func setRecord(secret *corev1.Secret, record cluster.Record) {
	text, _ := json.Marshal(record) //nolint:errchkjson // Its times were parsed from JSON, so they marshal.
	secret.Annotations[v1alpha1.AnnotationRegistration] = string(text)
}
