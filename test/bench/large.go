package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// largeSize is near the most that a Secret can hold.
const largeSize = 900_000

// benchLarge copies one large Secret to many namespaces. It waits on the rule's status, because a watch would have to receive every copy.
func benchLarge(ctx context.Context, b *bench) error {
	if !b.timesKubeferry() {
		return nil
	}
	namespaces := b.scaled(500)
	return b.withNewHub(ctx, func(s *benchEnv) error {
		if err := s.bare.each(namespaces, func(c client.Client, i int) error { return c.Create(ctx, copyNamespace(i)) }); err != nil {
			return err
		}
		source := newSecret(testbed.OperatorNamespace, "large", payload(largeSize))
		rule := newRule(source.Namespace, source.Name, source.Name, v1alpha1.Target{Namespaces: matching("team-.*")})
		if err := errors.Join(s.Client.Create(ctx, source), s.Client.Create(ctx, rule), s.start()); err != nil {
			return err
		}
		start := time.Now()
		err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, measurementTimeout, false, func(ctx context.Context) (bool, error) {
			err := s.Client.Get(ctx, client.ObjectKeyFromObject(rule), rule)
			return int(rule.Status.Replicated) == namespaces, err
		})
		if err != nil {
			return err
		}
		took := timings{time.Since(start)}
		pause(ctx, quietPeriod) // The operator's watch has yet to receive the last copies.
		peak, err := peakMiB(s.operator.PID())
		if err == nil {
			b.row(fmt.Sprintf("one 900 KB Secret to %d namespaces, peak memory", namespaces), fmt.Sprintf("%.0f MiB", peak), fmt.Sprintf("%s from process start", took))
		}
		return err
	})
}
