package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// measurementTimeout ends a measurement that is stuck.
const measurementTimeout = 10 * time.Minute

// quietPeriod is how long nothing must happen for the operator's work to count as finished.
const quietPeriod = 5 * time.Second

// timings are the runs of one measurement.
type timings []time.Duration

func (t timings) median() time.Duration {
	return slices.Sorted(slices.Values(t))[len(t)/2]
}

func (t timings) String() string {
	if m := t.median(); m < 100*time.Millisecond {
		return m.Round(100 * time.Microsecond).String()
	}
	return t.median().Round(10 * time.Millisecond).String()
}

func (t timings) ratioTo(base timings) string {
	return fmt.Sprintf("%.2fx", float64(t.median())/float64(base.median()))
}

// observer is the watch that detects the end of a measurement. The bare client is timed through one too, so both have its
// overhead.
type observer struct {
	watch.Interface
}

// observe starts a watch from now on.
func observe(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) (observer, error) {
	if err := c.List(ctx, list, append(slices.Clip(opts), client.Limit(1))...); err != nil {
		return observer{}, err
	}
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
	w, err := c.Watch(ctx, list, append(slices.Clip(opts), from)...)
	return observer{w}, err
}

// time adds to t how long it takes from the start of action until n objects have been seen that pass done.
func (o observer) time(ctx context.Context, t *timings, n int, done func(client.Object) bool, action func() error) error {
	ctx, cancel := context.WithTimeout(ctx, measurementTimeout)
	defer cancel()
	start, acted := time.Now(), make(chan error, 1)
	go func() { acted <- action() }()

	seen := sets.New[client.ObjectKey]()
	for pending := acted; seen.Len() < n; {
		select {
		case event, open := <-o.ResultChan():
			if !open || event.Type == watch.Error {
				return fmt.Errorf("the watch ended after %d of %d objects", seen.Len(), n)
			}
			if obj, ok := event.Object.(client.Object); ok && event.Type != watch.Deleted && done(obj) {
				seen.Insert(client.ObjectKeyFromObject(obj))
			}
		case err := <-pending:
			if pending = nil; err != nil {
				return err
			}
			acted <- nil
		case <-ctx.Done():
			return fmt.Errorf("%d of %d objects came: %w", seen.Len(), n, ctx.Err())
		}
	}
	*t = append(*t, time.Since(start))
	return <-acted
}

// awaitQuiet returns when the watch has had no event for quietPeriod.
func (o observer) awaitQuiet(ctx context.Context) error {
	for {
		select {
		case event, open := <-o.ResultChan():
			if !open || event.Type == watch.Error {
				return errors.New("the watch ended before the writes did")
			}
		case <-time.After(quietPeriod):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMiB returns the most memory that a running process has had resident. It needs Linux.
func peakMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("memory is measured on Linux only: %w", err)
	}
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("process %d has ended", pid)
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	return kib / 1024, err
}

// pause waits for d, so that work left over from one measurement does not affect the next.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
