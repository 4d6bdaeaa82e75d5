package main

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// memory starts the operator among many unrelated Secrets, and has it register one cluster.
func memory(ctx context.Context, b *bench) error {
	secrets, namespaces := b.scaled(10_000), b.scaled(100)
	return b.withNewHub(ctx, func(s *benchEnv) error {
		if _, err := s.createSources(ctx, 1, synchronizer("*")); err != nil {
			return err
		}
		if err := s.bare.each(namespaces, func(c client.Client, i int) error { return c.Create(ctx, copyNamespace(i)) }); err != nil {
			return err
		}
		err := s.bare.each(secrets, func(c client.Client, i int) error {
			return c.Create(ctx, newSecret(copyNamespace(i%namespaces).Name, fmt.Sprint("unrelated-", i), payload(20<<10)))
		})
		if err != nil {
			return err
		}

		var took timings
		if s.timesKubeferry() {
			err = s.timeOutputs(ctx, &took, 1, s.start)
		} else {
			err = s.start()
		}
		if err != nil {
			return err
		}
		pause(ctx, 10*time.Second)
		peak, err := peakMiB(s.operator.PID())
		if detail := "every namespace watched"; err == nil {
			if s.timesKubeferry() {
				detail += fmt.Sprintf("; first registration after %s", took)
			}
			b.row(fmt.Sprintf("peak memory among %d unrelated 20 KB Secrets", secrets), fmt.Sprintf("%.0f MiB", peak), detail)
		}
		return err
	})
}
