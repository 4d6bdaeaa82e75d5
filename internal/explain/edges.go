package explain

import (
	"cmp"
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

// edges belong to no namespace, so a status of one namespace has none.
func (inv inventory) edges(ctx context.Context) ([]Edge, error) {
	rows := []Edge{}
	if !inv.where.all {
		return rows, nil
	}
	found, err := query[*v1alpha1.EdgeSyncConfig]{empty: &v1alpha1.EdgeSyncConfigList{}}.in(ctx, inv.Client, metav1.NamespaceAll)
	switch {
	case apierrors.IsForbidden(err):
		inv.miss("you may not list EdgeSyncConfigs, so edges are missing")
	case meta.IsNoMatchError(err):
		inv.noteMissingCRD(v1alpha1.KindEdgeSyncConfig)
	case err != nil:
		return nil, err
	default:
		inv.book.read[v1alpha1.KindEdgeSyncConfig] = everywhere()
	}
	for _, config := range found {
		rows = append(rows, edgeOf(config, time.Now()))
	}
	slices.SortFunc(rows, func(a, b Edge) int { return a.compare(b.Ref) })
	return rows, nil
}

// edgesAlone is the status of an upstream that has no operator, which edges do not need.
func (inv inventory) edgesAlone(ctx context.Context) (*Status, error) {
	edges, err := inv.edges(ctx)
	if err != nil || len(edges) == 0 {
		return nil, cmp.Or(err, errCRDsMissing)
	}
	return &Status{
		TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Status"}, Caveats: Caveats{Notes: []string{}},
		Rules: []Rule{}, Clusters: []Cluster{}, Copies: []Copy{}, Imports: []Import{}, Edges: edges,
	}, nil
}

// excuseOperator takes back the advice to install the operator, if an edge accounts for the object.
func (e *Explanation) excuseOperator() {
	ofEdge := func(rule *Ref) bool { return rule != nil && rule.Kind == v1alpha1.KindEdgeSyncConfig }
	if e.Origin != nil && ofEdge(e.Origin.Rule) || slices.ContainsFunc(e.Answers, func(a Answer) bool { return ofEdge(a.Rule) }) {
		e.Answers = slices.DeleteFunc(e.Answers, func(a Answer) bool { return a.Reason == ReasonCRDsMissing })
	}
}

// edgeOf does not believe the Ready of a silent agent, since nothing else would ever correct it.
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

// originOfSynced returns nil for an object that no edge's agent wrote. The markers do not have the source's kind, which a conversion may have changed.
func originOfSynced(kind string, mark ownership.Mark) *Origin {
	source := Ref{Kind: kind, Namespace: mark.Source.Namespace, Name: mark.Source.Name}
	o := &Origin{Output: mark.Output, Installation: mark.Installation, Rule: new(ruleRef(mark.Owner)), Source: &source}
	switch mark.Output {
	case v1alpha1.OutputUpSynced:
		o.Message = fmt.Sprintf("it is upsynced from %s on edge %s, and belongs to %s", source.Path(), mark.Owner.Name, o.Rule)
	case v1alpha1.OutputDownSynced:
		o.Message = fmt.Sprintf("it is downsynced from %s on this edge's upstream, and belongs to %s there", source.Path(), o.Rule)
	default:
		return nil
	}
	return o
}

// aboutEdge says how the edge that an object was upsynced from stands.
func (v *view) aboutEdge(ctx context.Context, owner ownership.Owner) ([]Answer, error) {
	var config v1alpha1.EdgeSyncConfig
	verdict := Verdict{v1alpha1.ReasonSourceGone, departure(owner) + ", so nothing updates this object; delete it when it is no longer needed"}
	switch err := v.Client.Get(ctx, types.NamespacedName{Name: owner.Name}, &config); {
	case apierrors.IsForbidden(err):
		v.miss("you may not get %s, so its state cannot be told", owner)
		return nil, nil
	case err == nil:
		verdict = edgeOf(&config, time.Now()).Verdict
	case !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err):
		return nil, err
	}
	return []Answer{{Rule: new(ruleRef(owner)), Verdict: verdict}}, nil
}

// aboutDownsync has an answer from each edge that pulls an object. It has none for a user who may not see the edges.
func (v *view) aboutDownsync(ctx context.Context, kind schema.GroupKind, obj metav1.Object) (answers []Answer, _ error) {
	configs, err := query[*v1alpha1.EdgeSyncConfig]{empty: &v1alpha1.EdgeSyncConfigList{}}.in(ctx, v.Client, metav1.NamespaceAll)
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return nil, err
	}
	source := edge.Ref{GroupKind: kind, NamespacedName: types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	for _, config := range configs {
		plan := edge.Compile(config, v1alpha1.SyncDown)
		if entry, picked := plan.EntryFor(kind, obj); picked {
			row := edgeOf(config, time.Now())
			answers = append(answers, Answer{Rule: &row.Ref, Verdict: row.about(source, entry.Ref(), plan.Destination(entry, source.NamespacedName))})
		}
	}
	return answers, nil
}

// about says how one object that an entry picks stands on the edge.
func (e Edge) about(source, entry, destination edge.Ref) Verdict {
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

// ExplainSynced says where an object of a kind that only edges carry comes from, or goes to. The kind is
// written as for kubectl, with its group after a dot. The namespace of a cluster-scoped kind is ignored.
func (h Hub) ExplainSynced(ctx context.Context, kind string, key types.NamespacedName) (*Explanation, error) {
	v := &view{Hub: h, Caveats: Caveats{Notes: []string{}}}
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
	e := &Explanation{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Explanation"}, Object: Ref{served.Kind, key.Namespace, key.Name}}
	if err := h.Client.Get(ctx, key, obj); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no %s, so %w", e.Object, ErrNotSynced)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", e.Object, err)
	}
	mark, _ := ownership.Read(obj)
	e.Origin = originOfSynced(served.Kind, mark)
	owner, err := v.aboutOwner(ctx, e.Origin)
	if err != nil {
		return nil, err
	}
	pulled, err := v.aboutDownsync(ctx, served.GroupKind(), obj)
	if err == nil && e.Origin == nil && len(pulled) == 0 {
		return nil, fmt.Errorf("%s: %w", e.Object, ErrNotSynced)
	}
	e.Answers, e.Caveats = append(append([]Answer{}, owner...), pulled...), v.Caveats
	return e, err
}
