package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// staleAfter is four of an agent's default heartbeats.
const staleAfter = 2 * time.Minute

// ErrNotSynced means that ExplainSynced has nothing to say.
var ErrNotSynced = errors.New("no edge has synced it")

// addEdges adds a row for each edge: a cluster whose own agent syncs objects with this one, as an EdgeSyncConfig says.
// Edges belong to no namespace, so the status of one namespace has none.
func (r reader) addEdges(ctx context.Context, where scope, status *Status) error {
	if !where.all {
		return nil
	}
	configs, err := r.listEdges(ctx)
	switch {
	case apierrors.IsForbidden(err):
		r.notePartial("you may not list EdgeSyncConfigs, so edges are missing")
	case meta.IsNoMatchError(err):
		r.noteMissingCRD(v1alpha1.KindEdgeSyncConfig)
	case err != nil:
		return err
	default:
		r.listed[v1alpha1.KindEdgeSyncConfig] = everywhere()
	}
	for _, config := range configs {
		status.Edges = append(status.Edges, edgeOf(config, time.Now()))
	}
	slices.SortFunc(status.Edges, func(a, b Edge) int { return a.compare(b.Ref) })
	return nil
}

func (r reader) listEdges(ctx context.Context) ([]*v1alpha1.EdgeSyncConfig, error) {
	return query[*v1alpha1.EdgeSyncConfig]{empty: &v1alpha1.EdgeSyncConfigList{}}.in(ctx, r.Client, metav1.NamespaceAll)
}

func (e *Explanation) involvesEdge() bool {
	return e.Origin.synced() || slices.ContainsFunc(e.Answers, func(a Answer) bool { return a.Rule != nil && a.Rule.Kind == v1alpha1.KindEdgeSyncConfig })
}

// edgeOf overrides the Ready condition if the heartbeat has stopped, because only the agent updates the status.
func edgeOf(config *v1alpha1.EdgeSyncConfig, now time.Time) Edge {
	const checkAgent = "check that the agent runs on the edge, and reaches this server"
	status, ready := config.Status, readyOf(config, config.Observed())
	row := Edge{
		Rule:              summaryOf(ownership.OwnerOf(v1alpha1.KindEdgeSyncConfig, config), ready, nil),
		LastHeartbeatTime: status.LastSyncerHeartbeatTime, DownSynced: status.DownSynced, UpSynced: status.UpSynced,
		ProblemCount: status.ProblemCount, Problems: append([]v1alpha1.SyncProblem{}, status.Problems...),
	}
	switch beat := row.LastHeartbeatTime; {
	case beat == nil:
		row.Ready, row.Verdict = false, Verdict{ReasonNotYetSeen, "no agent has reported yet; apply the manifest that kubeferry edge-sync writes, and " + checkAgent}
	case now.Sub(beat.Time) > staleAfter:
		row.Ready, row.Stale = false, true
		row.Verdict = Verdict{ReasonStale, fmt.Sprintf("the last heartbeat was %s ago, so the edge may have changed since; %s", duration.HumanDuration(now.Sub(beat.Time)), checkAgent)}
	case ready == nil:
		row.Message = "the agent has not reported on this spec yet; if that lasts, " + checkAgent
	}
	return row
}

// explainDownsync has an answer from each edge that pulls an object. It has none for a user who may not see the edges.
func (r reader) explainDownsync(ctx context.Context, kind schema.GroupKind, obj metav1.Object) (answers []Answer, _ error) {
	configs, err := r.listEdges(ctx)
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return nil, err
	}
	source := edge.Ref{GroupKind: kind, NamespacedName: types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	for _, config := range configs {
		plan := edge.Compile(config, v1alpha1.SyncDown)
		if entry, picked := plan.EntryFor(kind, obj); picked {
			row := edgeOf(config, time.Now())
			answers = append(answers, Answer{Rule: &row.Ref, Verdict: row.verdictOn(source, entry.Ref(), plan.Destination(entry, source.NamespacedName))})
		}
	}
	return answers, nil
}

// verdictOn reports the state, on the edge, of one object that an entry of the spec selects.
func (e Edge) verdictOn(source, entry, destination edge.Ref) Verdict {
	if e.Stale || slices.Contains([]v1alpha1.Reason{ReasonNotYetSeen, v1alpha1.ReasonSuspended}, e.Reason) {
		return e.Verdict
	}
	for _, p := range e.Problems {
		named := edge.Ref{GroupKind: schema.GroupKind{Group: p.Group, Kind: p.Kind}, NamespacedName: types.NamespacedName{Namespace: p.Namespace, Name: p.Name}}
		if p.Direction == v1alpha1.SyncDown && (named == source || named == entry) {
			return Verdict{p.Reason, p.Message}
		}
	}
	switch {
	case int(e.ProblemCount) > len(e.Problems):
		return Verdict{ReasonUnknown, "the edge has more problems than its status lists; see its agent's log"}
	case !e.Ready && e.ProblemCount == 0:
		return e.Verdict
	}
	return Verdict{v1alpha1.ReasonSynced, fmt.Sprintf("it goes to edge %s as %s, and the edge reports no problem with it", e.Name, destination)}
}

// ExplainSynced says where an object of a kind that only edges sync comes from, or goes to. The kind is
// written as for kubectl, with its group after a dot. The namespace of a cluster-scoped kind is ignored.
func (h Hub) ExplainSynced(ctx context.Context, kind string, key types.NamespacedName) (*Explanation, error) {
	r := h.newReader()
	served, err := h.Client.RESTMapper().KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if err != nil {
		return nil, err
	}
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(served)
	if namespaced, err := h.Client.IsObjectNamespaced(obj); err != nil {
		return nil, err
	} else if !namespaced {
		key.Namespace = ""
	}
	e := newExplanation(Ref{served.Kind, key.Namespace, key.Name})
	if err := h.Client.Get(ctx, key, obj); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no %s, so %w", e.Object, ErrNotSynced)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", e.Object, err)
	}
	mark, _ := ownership.Read(obj)
	if origin := originOfMarked(served.Kind, mark); origin.synced() {
		e.Origin = origin
	}
	owner, err := r.explainOwner(ctx, e.Origin)
	if err != nil {
		return nil, err
	}
	pulled, err := r.explainDownsync(ctx, served.GroupKind(), obj)
	if err == nil && e.Origin == nil && len(pulled) == 0 {
		return nil, fmt.Errorf("%s: %w", e.Object, ErrNotSynced)
	}
	e.add(owner, pulled)
	e.Caveats = r.Caveats
	return e, err
}
