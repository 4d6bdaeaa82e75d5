package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// largeSize is near the most that a Secret can hold.
const largeSize = 900_000

// benchLarge copies one large Secret to many namespaces, and then rotates it.
func benchLarge(ctx context.Context, b *bench) error {
	if !b.timesKubeferry() {
		return nil
	}
	return b.withNewHub(ctx, func(s *benchEnv) error { return s.measureLarge(ctx, b.scaled(500)) })
}

func (s *benchEnv) measureLarge(ctx context.Context, namespaces int) error {
	const name = "large"
	err := errors.Join(
		s.bare.each(namespaces, func(c client.Client, i int) error { return c.Create(ctx, copyNamespace(i)) }),
		s.Client.Create(ctx, newSecret(testbed.OperatorNamespace, name, payload(largeSize))),
		s.Client.Create(ctx, newRule(testbed.OperatorNamespace, name, name, v1alpha1.Target{Namespaces: matching("team-.*")})),
	)
	if err != nil {
		return err
	}
	// Watch only the metadata, so that the API server need not send every copy to the benchmark too.
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	o, err := observe(ctx, s.Client, list, client.MatchingFields{metav1.ObjectNameField: name})
	if err != nil {
		return err
	}
	defer o.Stop()

	isCopy := func(obj client.Object) bool { return obj.GetNamespace() != testbed.OperatorNamespace }
	measure := func(step string, action func() error) error {
		var took timings
		if err := o.time(ctx, &took, namespaces, isCopy, action); err != nil {
			return err
		}
		// The operator's watch has yet to receive the last copies.
		if err := o.awaitQuiet(ctx); err != nil {
			return err
		}
		peak, err := peakMiB(s.operator.PID())
		if err == nil {
			s.row(fmt.Sprintf("one 900 KB Secret to %d namespaces, %s", namespaces, step), fmt.Sprintf("%.0f MiB", peak), "peak memory so far; took "+took.String())
		}
		return err
	}
	if err := measure("created from process start", s.start); err != nil {
		return err
	}
	return measure("rotated", func() error {
		return s.Client.Update(ctx, newSecret(testbed.OperatorNamespace, name, payload(largeSize)))
	})
}
