package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/simulated"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

// footprint is what the operator has needed up to one moment.
type footprint struct {
	peak       float64
	goroutines string
}

// answeringFleet is the result of copying one Secret to each of many clusters that answer.
type answeringFleet struct {
	clusters                 int
	registered, rotated      footprint
	register, create, rotate timings
	// requests counts those of the rotation in all clusters, by verb.
	requests map[string]int
}

func benchFleet(ctx context.Context, b *bench) error {
	if !b.timesKubeferry() {
		return nil
	}
	small, err := b.answeringFleet(ctx, b.scaled(1000))
	if err != nil || !b.tenfold {
		return err
	}
	large, err := b.answeringFleet(ctx, 5*small.clusters)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("%d clusters that answer against %d", large.clusters, small.clusters)
	b.row(work+", peak memory", fmt.Sprintf("%.2fx", large.rotated.peak/small.rotated.peak), "after the rotation")
	b.row(work+", time", large.rotate.ratioTo(small.rotate), "the rotation; the first copy "+large.create.ratioTo(small.create))
	return nil
}

// answeringFleet measures a fleet of one size, and adds its rows.
func (b *bench) answeringFleet(ctx context.Context, clusters int) (answeringFleet, error) {
	f := answeringFleet{clusters: clusters}
	fleet, err := simulated.Start(ctx, clusters)
	if err != nil {
		return f, err
	}
	defer fleet.Close()
	if err := b.withNewHub(ctx, func(s *benchEnv) error { return s.measureFleet(ctx, &f, fleet) }); err != nil {
		return f, err
	}
	work, total := fmt.Sprintf("%d clusters that answer", clusters), 0
	for _, count := range f.requests {
		total += count
	}
	b.row(work+", only registered", fmt.Sprintf("%.0f MiB", f.registered.peak), fmt.Sprintf("%s goroutines; all probed after %s", f.registered.goroutines, f.register))
	b.row(work+", one copy in each, rotated", fmt.Sprintf("%.0f MiB", f.rotated.peak), fmt.Sprintf("%s goroutines; created in %s, rotated in %s", f.rotated.goroutines, f.create, f.rotate))
	b.row(work+", requests of the rotation in each", fmt.Sprintf("%.2f", float64(total)/float64(clusters)), fmt.Sprint("without probes; in all ", f.requests))
	return f, nil
}

func (s *benchEnv) measureFleet(ctx context.Context, f *answeringFleet, fleet *simulated.Fleet) error {
	port, err := process.FreePort()
	if err != nil {
		return err
	}
	metrics := process.Address(port)
	s.spec.Args = append(s.spec.Args, "--metrics-bind-address="+metrics)
	if err := s.startWithFleet(ctx, &f.register, fleet); err != nil {
		return err
	}
	if f.registered, err = s.footprint(ctx, metrics); err != nil {
		return err
	}

	const name = "copy"
	copyEverywhere := func(t *timings, write func(*corev1.Secret) error) error {
		data := payload(copySize)
		return timeFleet(ctx, t, fleet, func(cluster *simulated.Cluster) bool {
			copied, ok := cluster.Get(simulated.Ref{Resource: "secrets", Namespace: metav1.NamespaceDefault, Name: name}).(*corev1.Secret)
			return ok && bytes.Equal(copied.Data["value"], data["value"])
		}, func() error { return write(newSecret(testbed.OperatorNamespace, name, maps.Clone(data))) })
	}
	rule := newRule(testbed.OperatorNamespace, name, name, v1alpha1.Target{Namespace: metav1.NamespaceDefault, Clusters: matching("c[0-9]+")})
	err = copyEverywhere(&f.create, func(source *corev1.Secret) error {
		return errors.Join(s.Client.Create(ctx, source), s.Client.Create(ctx, rule))
	})
	if err != nil {
		return err
	}
	before := countRequests(fleet)
	if err := copyEverywhere(&f.rotate, func(source *corev1.Secret) error { return s.Client.Update(ctx, source) }); err != nil {
		return err
	}
	f.requests = countRequests(fleet)
	for verb, count := range before {
		f.requests[verb] -= count
	}
	f.rotated, err = s.footprint(ctx, metrics)
	return err
}

// startWithFleet starts the operator, and adds to t how long it takes to register and probe every cluster.
func (s *benchEnv) startWithFleet(ctx context.Context, t *timings, fleet *simulated.Fleet) error {
	p := producer{ca: fleet.CA, admin: fleet.CA.Client("admin"), server: func(i int) string { return fleet.Clusters[i].Server }}
	if err := s.createSourcesOf(ctx, p, len(fleet.Clusters), synchronizer(sourcesNamespace)); err != nil {
		return err
	}
	return timeFleet(ctx, t, fleet, func(cluster *simulated.Cluster) bool { return len(cluster.Requests()) > 0 }, s.start)
}

// timeFleet adds to t how long it takes from the start of action until done holds for every cluster. It then waits until the requests end.
func timeFleet(ctx context.Context, t *timings, fleet *simulated.Fleet, done func(*simulated.Cluster) bool, action func() error) error {
	ctx, cancel := context.WithTimeout(ctx, measurementTimeout)
	defer cancel()
	start := time.Now()
	if err := action(); err != nil {
		return err
	}
	for i, cluster := range fleet.Clusters {
		for !done(cluster) {
			if pause(ctx, 10*time.Millisecond); ctx.Err() != nil {
				return fmt.Errorf("cluster c%d has had the requests %v: %w", i, cluster.Requests(), ctx.Err())
			}
		}
	}
	*t = append(*t, time.Since(start))

	for {
		before := countRequests(fleet)
		if pause(ctx, quietPeriod); ctx.Err() != nil || maps.Equal(before, countRequests(fleet)) {
			return ctx.Err()
		}
	}
}

// countRequests counts the requests to all clusters by verb. It leaves out probes, which come at times of their own.
func countRequests(fleet *simulated.Fleet) map[string]int {
	isProbe := func(r simulated.Request) bool { return r == simulated.Probe }
	counts := map[string]int{}
	for _, cluster := range fleet.Clusters {
		for _, request := range slices.DeleteFunc(cluster.Requests(), isProbe) {
			counts[request.Verb]++
		}
	}
	return counts
}

var goroutineCount = regexp.MustCompile(`(?m)^go_goroutines (\S+)$`)

func (s *benchEnv) footprint(ctx context.Context, metricsAddress string) (footprint, error) {
	peak, err := peakMiB(s.operator.PID())
	if err != nil {
		return footprint{}, err
	}
	metrics, err := process.Get(ctx, http.DefaultClient, "http://"+metricsAddress+"/metrics")
	if err != nil {
		return footprint{}, err
	}
	match := goroutineCount.FindStringSubmatch(metrics)
	if match == nil {
		return footprint{}, errors.New("the operator's metrics lack go_goroutines")
	}
	return footprint{peak, match[1]}, nil
}
