// Package agent is the edge's side of an EdgeSyncConfig. It dials out to its upstream, and syncs in both directions.
//
// Each generation of the config gets two flows, one down and one up. While the
// config cannot be read, the last flows go on and prune nothing. If it is
// deleted they stop, and everything stays.
package agent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/prune"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Options are the flags of `kubeferry agent`.
type Options struct {
	// Name is the edge's, and that of its EdgeSyncConfig.
	Name           string
	Upstream, Edge *rest.Config
	Heartbeat      time.Duration
}

// side is one of the two clusters.
type side struct {
	// name is how messages call it.
	name    string
	api     *kube.API
	client  client.WithWatch
	reviews authorization.SelfSubjectRulesReviewInterface
	// remedy is what to do about a right that is missing there.
	remedy string
}

func newSide(name, manager string, config *rest.Config) (*side, error) {
	config = kube.Tune(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig for %s: %w", name, err)
	}
	s := &side{name: name}
	if s.api, err = kube.NewAPI(config, httpClient); err != nil {
		return nil, err
	}
	s.api.FieldManager = manager
	authorizer, err := authorization.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	s.reviews = authorizer.SelfSubjectRulesReviews()
	s.client, err = kube.NewClient(config, httpClient)
	return s, err
}

type agent struct {
	Options
	log              logr.Logger
	upstream, onEdge *side
	configs          *mirror.Mirror
	writer           *writer.Writer
	jobs             *finishedJobs
	// news wakes the main loop.
	news chan struct{}
}

// generation is the work for one version of the config.
type generation struct {
	config   *v1alpha1.EdgeSyncConfig
	down, up *flow
	stop     func()
}

// Run syncs until ctx ends. It outlasts any outage of either side.
func Run(ctx context.Context, opts Options, log logr.Logger) (err error) {
	a := &agent{Options: opts, log: log, jobs: newFinishedJobs(), news: make(chan struct{}, 1)}
	if a.upstream, err = newSide("upstream", edge.Manager(opts.Name), opts.Upstream); err != nil {
		return err
	}
	if a.onEdge, err = newSide(opts.Name, edge.Manager(opts.Name), opts.Edge); err != nil {
		return err
	}
	// A resource that overtakes the upgrade of its CRD is then tried again, and not cut down.
	a.onEdge.api.Strict = true
	a.upstream.remedy = "run kubeferry edge-sync again, which grants what the config lists"
	a.onEdge.remedy = "apply the manifest that kubeferry edge-sync writes"
	a.writer = &writer.Writer{Installation: ownership.Installation(edge.Installation(opts.Name)), Clock: clock.RealClock{}, Guard: &prune.Guard{}, Observe: a.logChange}
	a.configs = mirror.New(a.upstream.client, v1alpha1.GroupVersion.WithKind(v1alpha1.KindEdgeSyncConfig),
		mirror.Options{Fields: fields.OneTermEqualSelector("metadata.name", opts.Name)})
	a.configs.OnChange(func(_, _ client.Object) { a.wake() })
	a.configs.OnState(a.wake)

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { a.configs.Run(ctx) })
	a.loop(ctx)
	return nil
}

func (a *agent) logChange(c change.Change) {
	log := a.log.V(1)
	if c.Action == change.Delete || c.Action == change.Adopt || c.Action == change.Recreate {
		log = a.log
	}
	log.Info("Wrote", "action", c.Action, "cluster", c.Ref.Cluster, "kind", c.Ref.Kind.Kind, "object", c.Ref.NamespacedName.String())
}

func (a *agent) wake() {
	select {
	case a.news <- struct{}{}:
	default:
	}
}

func (a *agent) config() *v1alpha1.EdgeSyncConfig {
	config, _ := a.configs.Get(types.NamespacedName{Name: a.Name}).(*v1alpha1.EdgeSyncConfig)
	return config
}

func (a *agent) loop(ctx context.Context) {
	current := &generation{stop: func() {}}
	defer func() { current.stop() }()
	reporter := reporter{agent: a}
	for ctx.Err() == nil {
		config := a.config()
		if !current.serves(config) {
			current.stop()
			current = a.start(ctx, config)
		}
		reporter.sayWhyIdle(config)
		pause := a.Heartbeat
		if config != nil {
			pause = reporter.report(ctx, config, current)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case <-a.news:
			if current.serves(a.config()) {
				time.Sleep(gatherTime) // A burst of news makes one report.
			}
		}
	}
}

func (g *generation) serves(config *v1alpha1.EdgeSyncConfig) bool {
	if g.config == nil || config == nil {
		return g.config == config
	}
	return g.config.UID == config.UID && g.config.Generation == config.Generation
}

// expectKinds has the kinds that are not served asked for again soon, since a CRD has been synced.
func (g *generation) expectKinds() {
	for _, v := range slices.Concat(g.down.views(), g.up.views()) {
		v.expect()
	}
}

func (a *agent) start(ctx context.Context, config *v1alpha1.EdgeSyncConfig) *generation {
	g := &generation{config: config, stop: func() {}}
	if config == nil || config.Spec.Suspend {
		return g
	}
	a.log.Info("Syncing", "edge", a.Name, "generation", config.Generation)
	a.jobs.recall(config.Status.FinishedJobs)
	g.down = newFlow(a, g, v1alpha1.SyncDown, a.upstream, a.onEdge)
	g.up = newFlow(a, g, v1alpha1.SyncUp, a.onEdge, a.upstream)

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { g.down.run(ctx) })
	running.Go(func() { g.up.run(ctx) })
	g.stop = func() {
		cancel()
		running.Wait()
	}
	return g
}
