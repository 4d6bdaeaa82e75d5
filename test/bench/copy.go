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
	copySize          = 2 << 10
	newNamespaceCount = 31
	copyLabel         = "bench"
	copyLabelValue    = "copy"
)

// fanOut is the result of benchCopy one Secret to many namespaces.
type fanOut struct {
	namespaces                             int
	create, update, bareCreate, bareUpdate timings
	newNamespace                           timings
	traffic                                traffic
	peak                                   float64
	statusBytes                            int
}

func benchCopy(ctx context.Context, b *bench) error {
	small, err := b.fanOut(ctx, b.scaled(1000), b.runs)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("one 2 KB Secret to %d namespaces", small.namespaces)
	b.row(work+", create", small.create.ratioTo(small.bareCreate), fmt.Sprintf("%s; bare %s", small.create, small.bareCreate))
	b.row(work+", update", small.update.ratioTo(small.bareUpdate), fmt.Sprintf("%s; bare %s", small.update, small.bareUpdate))
	b.row("requests for Secrets in that update", fmt.Sprintf("%d writes, %d reads", small.traffic.writes, small.traffic.reads), "the source's own write included")
	if !b.timesKubeferry() || !b.tenfold {
		return nil
	}

	large, err := b.fanOut(ctx, 10*small.namespaces, 1)
	if err != nil {
		return err
	}
	work = fmt.Sprintf("%d namespaces against %d", large.namespaces, small.namespaces)
	b.row(work+", create", large.create.ratioTo(small.create), fmt.Sprintf("%s; bare %s, or %s", large.create, large.bareCreate, large.bareCreate.ratioTo(small.bareCreate)))
	b.row(work+", update", large.update.ratioTo(small.update), fmt.Sprintf("%s; bare %s, or %s", large.update, large.bareUpdate, large.bareUpdate.ratioTo(small.bareUpdate)))
	b.row(work+", peak memory", fmt.Sprintf("%.2fx", large.peak/small.peak), fmt.Sprintf("%.0f MiB against %.0f; status %d KiB", large.peak, small.peak, large.statusBytes>>10))
	b.row(work+", one new namespace, p50", large.newNamespace.ratioTo(small.newNamespace), fmt.Sprintf("%s against %s", large.newNamespace, small.newNamespace))
	return nil
}

func (b *bench) fanOut(ctx context.Context, namespaces, runs int) (fanOut, error) {
	f := fanOut{namespaces: namespaces}
	err := b.withNewHub(ctx, func(s *benchEnv) error {
		if err := s.bare.each(namespaces, func(c client.Client, i int) error { return c.Create(ctx, copyNamespace(i)) }); err != nil {
			return err
		}
		// The bare client and the operator alternate, so that a slow period of the machine affects both. The operator is
		// stopped while the bare client runs, because it would have to process the bare client's writes.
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
	return namespace(fmt.Sprint("team-", i), map[string]string{copyLabel: copyLabelValue})
}

func isCopyWith(data map[string][]byte) func(client.Object) bool {
	return func(obj client.Object) bool {
		secret, ok := obj.(*corev1.Secret)
		return ok && secret.Namespace != testbed.OperatorNamespace && bytes.Equal(secret.Data["value"], data["value"])
	}
}

func (s *benchEnv) observeCopies(ctx context.Context, name string) (observer, error) {
	return observe(ctx, s.Client, &corev1.SecretList{}, client.MatchingFields{metav1.ObjectNameField: name})
}

func (s *benchEnv) deleteCopies(ctx context.Context, namespaces int, name string) error {
	return s.bare.each(namespaces, func(c client.Client, i int) error { return c.Delete(ctx, newSecret(copyNamespace(i).Name, name, nil)) })
}

func (s *benchEnv) fanOutBare(ctx context.Context, f *fanOut, name string) error {
	o, err := s.observeCopies(ctx, name)
	if err != nil {
		return err
	}
	copies, data := make([]*corev1.Secret, f.namespaces), payload(copySize)
	err = o.time(ctx, &f.bareCreate, f.namespaces, isCopyWith(data), func() error {
		return s.bare.each(f.namespaces, func(c client.Client, i int) error {
			copies[i] = newSecret(copyNamespace(i).Name, name, maps.Clone(data))
			return c.Create(ctx, copies[i])
		})
	})
	if data = payload(copySize); err == nil {
		err = o.time(ctx, &f.bareUpdate, f.namespaces, isCopyWith(data), func() error {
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
func (s *benchEnv) fanOutOperator(ctx context.Context, f *fanOut, name string, last bool) error {
	rule := newRule(testbed.OperatorNamespace, name, name, v1alpha1.Target{Namespaces: &v1alpha1.Selector{MatchLabels: map[string]string{copyLabel: copyLabelValue}}})
	o, err := s.observeCopies(ctx, name)
	if err != nil {
		return err
	}
	defer o.Stop()
	if err := errors.Join(s.Client.Create(ctx, rule), s.start()); err != nil {
		return err
	}
	pause(ctx, 3*time.Second)

	source := newSecret(testbed.OperatorNamespace, name, payload(copySize))
	source.Annotations = s.annotations
	if err := o.time(ctx, &f.create, f.namespaces, isCopyWith(maps.Clone(source.Data)), func() error { return s.Client.Create(ctx, source) }); err != nil {
		return err
	}
	pause(ctx, 2*time.Second)
	data := payload(copySize)
	f.traffic, err = s.trafficDuring(ctx, func() error {
		defer pause(ctx, 2*time.Second)
		return o.time(ctx, &f.update, f.namespaces, isCopyWith(data), func() error {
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

func (s *benchEnv) finishFanOut(ctx context.Context, f *fanOut, o observer, rule *v1alpha1.ReplicationConfig, data map[string][]byte) (err error) {
	for i := range newNamespaceCount {
		if err := o.time(ctx, &f.newNamespace, 1, isCopyWith(data), func() error { return s.Client.Create(ctx, copyNamespace(f.namespaces+i)) }); err != nil {
			return err
		}
		pause(ctx, 50*time.Millisecond)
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
