package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

const (
	copySize   = 2 << 10
	newcomers  = 31
	copyLabel  = "bench"
	copyMarked = "copy"
)

// fanOut is the result of copying one Secret to many namespaces.
type fanOut struct {
	namespaces                           int
	create, update, bareCreate, bareEdit timings
	newcomer                             timings
	traffic                              traffic
	peak                                 float64
	statusBytes                          int
}

func copying(ctx context.Context, b *bench) error {
	small, err := b.fanOut(ctx, b.scaled(1000), b.runs)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("one 2 KB Secret to %d namespaces", small.namespaces)
	b.row(work+", create", small.create.over(small.bareCreate), fmt.Sprintf("%s; bare %s", small.create, small.bareCreate))
	b.row(work+", update", small.update.over(small.bareEdit), fmt.Sprintf("%s; bare %s", small.update, small.bareEdit))
	b.row("requests for Secrets in that update", fmt.Sprintf("%d writes, %d reads", small.traffic.writes, small.traffic.reads), "the source's own write included")
	if !b.own() || !b.tenfold {
		return nil
	}

	large, err := b.fanOut(ctx, 10*small.namespaces, 1)
	if err != nil {
		return err
	}
	work = fmt.Sprintf("%d namespaces against %d", large.namespaces, small.namespaces)
	b.row(work+", create", large.create.over(small.create), fmt.Sprintf("%s; bare %s, or %s", large.create, large.bareCreate, large.bareCreate.over(small.bareCreate)))
	b.row(work+", update", large.update.over(small.update), fmt.Sprintf("%s; bare %s, or %s", large.update, large.bareEdit, large.bareEdit.over(small.bareEdit)))
	b.row(work+", peak memory", fmt.Sprintf("%.2fx", large.peak/small.peak), fmt.Sprintf("%.0f MiB against %.0f; status %d KiB", large.peak, small.peak, large.statusBytes>>10))
	b.row(work+", one new namespace, p50", large.newcomer.over(small.newcomer), fmt.Sprintf("%s against %s", large.newcomer, small.newcomer))
	return nil
}

func (b *bench) fanOut(ctx context.Context, namespaces, runs int) (fanOut, error) {
	f := fanOut{namespaces: namespaces}
	err := b.onStage(ctx, func(s *stage) error {
		if err := s.bare.each(namespaces, func(c client.Client, i int) error { return c.Create(ctx, copyNamespace(i)) }); err != nil {
			return err
		}
		// The two take turns, so that a slow minute hits both. No operator runs beside the bare client, whose writes it would have to watch.
		for run := range runs {
			if err := s.fanOutBare(ctx, &f, fmt.Sprint("bare-", run)); err != nil {
				return err
			}
			if err := s.fanOutOperator(ctx, &f, fmt.Sprint("copy-", run), run == runs-1); err != nil {
				return err
			}
		}
		return nil
	})
	return f, err
}

func copyNamespace(i int) *corev1.Namespace {
	return namespace(fmt.Sprint("team-", i), map[string]string{copyLabel: copyMarked})
}

func holding(data map[string][]byte) func(client.Object) bool {
	return func(obj client.Object) bool {
		secret, ok := obj.(*corev1.Secret)
		return ok && secret.Namespace != testbed.OperatorNamespace && bytes.Equal(secret.Data["value"], data["value"])
	}
}

func (s *stage) observeCopies(ctx context.Context, name string) (observer, error) {
	return observe(ctx, s.Client, &corev1.SecretList{}, client.MatchingFields{metav1.ObjectNameField: name})
}

func (s *stage) deleteCopies(ctx context.Context, namespaces int, name string) error {
	return s.bare.each(namespaces, func(c client.Client, i int) error { return c.Delete(ctx, newSecret(copyNamespace(i).Name, name, nil)) })
}

func (s *stage) fanOutBare(ctx context.Context, f *fanOut, name string) error {
	o, err := s.observeCopies(ctx, name)
	if err != nil {
		return err
	}
	copies, data := make([]*corev1.Secret, f.namespaces), payload(copySize)
	err = o.time(ctx, &f.bareCreate, f.namespaces, holding(data), func() error {
		return s.bare.each(f.namespaces, func(c client.Client, i int) error {
			copies[i] = newSecret(copyNamespace(i).Name, name, maps.Clone(data))
			return c.Create(ctx, copies[i])
		})
	})
	if data = payload(copySize); err == nil {
		err = o.time(ctx, &f.bareEdit, f.namespaces, holding(data), func() error {
			return s.bare.each(f.namespaces, func(c client.Client, i int) error {
				copies[i].Data, copies[i].ManagedFields = maps.Clone(data), nil
				return c.Update(ctx, copies[i])
			})
		})
	}
	if o.Stop(); err != nil {
		return err
	}
	return s.deleteCopies(ctx, f.namespaces, name)
}

// fanOutOperator times a running operator, from the write of the source to the last copy.
func (s *stage) fanOutOperator(ctx context.Context, f *fanOut, name string, last bool) error {
	rule := &v1alpha1.ReplicationConfig{
		ObjectMeta: metav1.ObjectMeta{Namespace: testbed.OperatorNamespace, Name: name},
		Spec: v1alpha1.ReplicationConfigSpec{
			Source:  v1alpha1.LocalSource{Name: name},
			Targets: []v1alpha1.Target{{Namespaces: &v1alpha1.Selector{MatchLabels: map[string]string{copyLabel: copyMarked}}}},
		},
	}
	o, err := s.observeCopies(ctx, name)
	if err != nil {
		return err
	}
	defer o.Stop()
	if err := errors.Join(s.Client.Create(ctx, rule), s.start()); err != nil {
		return err
	}
	rest(ctx, 3*time.Second)

	source := newSecret(testbed.OperatorNamespace, name, payload(copySize))
	source.Annotations = s.annotations
	if err := o.time(ctx, &f.create, f.namespaces, holding(maps.Clone(source.Data)), func() error { return s.Client.Create(ctx, source) }); err != nil {
		return err
	}
	rest(ctx, 2*time.Second)
	data := payload(copySize)
	f.traffic, err = s.during(ctx, func() error {
		defer rest(ctx, 2*time.Second)
		return o.time(ctx, &f.update, f.namespaces, holding(data), func() error {
			source.Data, source.ResourceVersion = maps.Clone(data), ""
			return s.Client.Update(ctx, source)
		})
	})
	if err != nil {
		return err
	}
	if last {
		return s.finishFanOut(ctx, f, o, rule, data)
	}
	s.operator.Kill()
	o.Stop()
	return errors.Join(s.Client.Delete(ctx, rule), s.Client.Delete(ctx, source), s.deleteCopies(ctx, f.namespaces, name))
}

func (s *stage) finishFanOut(ctx context.Context, f *fanOut, o observer, rule *v1alpha1.ReplicationConfig, data map[string][]byte) (err error) {
	for i := range newcomers {
		if err := o.time(ctx, &f.newcomer, 1, holding(data), func() error { return s.Client.Create(ctx, copyNamespace(f.namespaces+i)) }); err != nil {
			return err
		}
		rest(ctx, 50*time.Millisecond)
	}
	if f.peak, err = peakMiB(s.operator.PID()); err != nil {
		return err
	}
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(rule), rule); err != nil {
		return err
	}
	status, err := json.Marshal(rule.Status)
	f.statusBytes = len(status)
	return err
}
