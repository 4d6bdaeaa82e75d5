package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const workers = 12

// flow syncs one direction of one generation. Its unit of work is a place on the receiving side.
type flow struct {
	*agent
	plan       edge.Plan
	generation *generation
	from, to   *side
	queue      *work.Queue[edge.Ref]
	// feeds has a view for each entry, and feeding lists them by the kinds that they write.
	feeds   []*feed
	feeding map[schema.GroupKind][]*feed

	mu sync.Mutex
	// shelves has a view of the flow's own outputs for each kind.
	shelves map[schema.GroupKind]*view
	results map[edge.Ref]result
	// stirred is when something that does not come last was last queued or written.
	stirred time.Time
}

// feed is one entry, and the objects that it picks.
type feed struct {
	edge.Entry
	*view
}

func newFlow(a *agent, g *generation, direction v1alpha1.SyncDirection, from, to *side) *flow {
	f := &flow{
		agent: a, plan: edge.Compile(g.config, direction), generation: g, from: from, to: to,
		queue: work.NewQueue[edge.Ref](clock.RealClock{}), feeding: map[schema.GroupKind][]*feed{},
		shelves: map[schema.GroupKind]*view{}, results: map[edge.Ref]result{}, stirred: time.Now(),
	}
	for _, entry := range f.plan.Entries {
		kinds := f.plan.DestinationKinds(entry)
		source := &feed{Entry: entry}
		source.view = newView(from, entry.Kind, func(kind kube.Kind) (sight, error) { return f.openFeed(entry, kind) }, func() {
			for _, kind := range kinds {
				f.queueKind(kind.GroupKind())
			}
		})
		f.feeds = append(f.feeds, source)
		for _, kind := range kinds {
			f.feeding[kind.GroupKind()] = append(f.feeding[kind.GroupKind()], source)
			f.shelve(kind)
		}
	}
	return f
}

func (f *flow) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, v := range f.views() {
		running.Go(func() { v.run(ctx) })
	}
	running.Go(func() {
		f.sweep(ctx, func(kind schema.GroupVersionKind) {
			if v := f.shelve(kind); v != nil {
				running.Go(func() { v.run(ctx) })
			}
		})
	})
	f.queue.Run(ctx, workers, f.settle)
}

func (f *flow) views() (views []*view) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, source := range f.feeds {
		views = append(views, source.view)
	}
	for _, shelf := range f.shelves {
		views = append(views, shelf)
	}
	return views
}

// openFeed watches no more than the entry lists, which is all that the edge may see upstream.
func (f *flow) openFeed(entry edge.Entry, kind kube.Kind) (sight, error) {
	namespace, err := entry.Scope(kind.Namespaced)
	if err != nil {
		return sight{}, err
	}
	opts := mirror.Options{Selector: entry.Labels, ManagedFields: true}
	if entry.Name != edge.Wildcard {
		opts.Fields = fields.OneTermEqualSelector(metav1.ObjectNameField, entry.Name)
	}
	s := within(opts, kind, namespace)
	s.index = s.mirror.AddIndex(func(obj client.Object) []string {
		if !f.plan.Takes(entry, obj) {
			return nil
		}
		return []string{f.plan.Destination(entry, client.ObjectKeyFromObject(obj)).String()}
	})
	s.mirror.OnChange(func(before, after client.Object) {
		f.add(f.plan.Destination(entry, client.ObjectKeyFromObject(mirror.Either(before, after))))
	})
	return s, nil
}

// shelve returns nil if the flow has a shelf for the kind already.
func (f *flow) shelve(want schema.GroupVersionKind) *view {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind := want.GroupKind()
	if f.shelves[kind] != nil {
		return nil
	}
	f.shelves[kind] = newView(f.to, want, func(served kube.Kind) (sight, error) {
		if f.plan.TargetNamespace != "" && !served.Namespaced {
			return sight{}, refusal.New(v1alpha1.ReasonNotAllowed,
				"%s is cluster-scoped upstream, and this edge writes only to its upSyncNamespace; convert it to a namespaced kind, or take the entry out", kind)
		}
		s := within(mirror.Options{Selector: f.outputs(), ManagedFields: f.plan.Direction == v1alpha1.SyncUp}, served, f.plan.TargetNamespace)
		s.mirror.OnChange(func(before, after client.Object) { f.outputChanged(kind, mirror.Either(before, after)) })
		return s, nil
	}, func() { f.queueKind(kind) })
	return f.shelves[kind]
}

func (f *flow) outputs() labels.Selector {
	return labels.SelectorFromSet(labels.Set{v1alpha1.LabelInstallation: string(f.writer.Installation), v1alpha1.LabelOutput: f.plan.Sort()})
}

func (f *flow) outputChanged(kind schema.GroupKind, obj client.Object) {
	ref := edge.Ref{GroupKind: kind, NamespacedName: client.ObjectKeyFromObject(obj)}
	switch kind {
	case edge.Job:
		// Noted here, since a Job may be cleaned up before it is looked at again.
		if job, ok := obj.(*unstructured.Unstructured); ok && f.plan.Direction == v1alpha1.SyncDown {
			f.noteFinished(job)
		}
	case edge.CRD:
		f.generation.expectKinds()
	case edge.Namespace:
		f.mu.Lock()
		for waiting, r := range f.results {
			if waiting.Namespace == ref.Name && r.reason != "" {
				f.queue.Add(waiting)
			}
		}
		f.mu.Unlock()
	}
	f.queue.Add(ref)
}

// add queues a place whose source has changed.
func (f *flow) add(ref edge.Ref) {
	f.mu.Lock()
	if _, known := f.results[ref]; !known {
		f.results[ref] = result{unvisited: true}
	}
	if !edge.ComesLast(ref.GroupKind) {
		f.stirred = time.Now()
	}
	f.mu.Unlock()
	f.queue.Add(ref)
}

// queueKind queues every place of a kind that is wanted or filled.
func (f *flow) queueKind(kind schema.GroupKind) {
	f.mu.Lock()
	shelf := f.shelves[kind]
	for ref := range f.results {
		if ref.GroupKind == kind {
			f.queue.Add(ref)
		}
	}
	f.mu.Unlock()
	if now, _ := shelf.see(); now.mirror != nil {
		for _, obj := range now.mirror.List() {
			f.queue.Add(edge.Ref{GroupKind: kind, NamespacedName: client.ObjectKeyFromObject(obj)})
		}
	}
	f.wake()
}

// offer is an object that an entry picks.
type offer struct {
	*unstructured.Unstructured
	feed *feed
	from sight
}

// offers returns the objects that want a place: one of each name, in the order of their names.
func (f *flow) offers(ref edge.Ref) (offers []offer) {
	for _, source := range f.feeding[ref.GroupKind] {
		now, _ := source.see() // What was last seen will do for repairs.
		if now.mirror == nil {
			continue
		}
		for _, obj := range now.index.Get(ref.String()) {
			if typed, ok := obj.(*unstructured.Unstructured); ok {
				offers = append(offers, offer{typed, source, now})
			}
		}
	}
	// Entries that overlap each have a watch, and one may be ahead.
	slices.SortStableFunc(offers, func(a, b offer) int {
		order, _ := resourceversion.CompareResourceVersion(b.GetResourceVersion(), a.GetResourceVersion())
		return cmp.Or(cmp.Compare(a.ref().String(), b.ref().String()), order)
	})
	return slices.CompactFunc(offers, func(a, b offer) bool { return a.ref() == b.ref() })
}

func (o offer) ref() edge.Ref {
	return edge.Ref{GroupKind: o.feed.Kind.GroupKind(), NamespacedName: client.ObjectKeyFromObject(o)}
}
