package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/test/simulated"
)

const (
	// The load comes from tenantNamespace, which is not trusted and which nobody accepts. The rotations are timed in otherNamespace.
	tenantNamespace, otherNamespace = "tenant", "other"
	sourceName                      = "source"
	// afterLoad is how long the rotations go on once the load is in place.
	afterLoad = 10 * time.Second
)

// tenantLoad is something that a tenant can do with no grant. Its sizes are scaled by --size.
type tenantLoad struct {
	// name is a format for size.
	name string
	size int
	// namespaces and clusters are there before the load.
	namespaces, clusters int
	apply                func(s *benchEnv, ctx context.Context, size int) error
}

var tenantLoads = []tenantLoad{
	{name: "%d rules of 32 refused targets", size: 40, namespaces: 500, apply: (*benchEnv).createRefusedRules},
	{name: "%d rules for every cluster", size: 5, clusters: 1000, apply: (*benchEnv).createRulesForEveryCluster},
	{name: "%d Secrets with patterns that backtrack", size: 20, apply: (*benchEnv).createSlowPatterns},
	{name: "%d Secrets of 900 KB that look like clusters", size: 150, apply: (*benchEnv).createLargeSecrets},
	{name: "%d rules whose source rotates", size: 5000, apply: (*benchEnv).rotateManyRules},
}

// benchTenants times one namespace's rotations while another loads the operator. Each load has a hub of its own.
func benchTenants(ctx context.Context, b *bench) error {
	if !b.timesKubeferry() {
		return nil
	}
	for _, load := range tenantLoads {
		load.size, load.namespaces, load.clusters = b.scaled(load.size), load.namespaces*b.percent/100, load.clusters*b.percent/100
		load.name = fmt.Sprintf(load.name, load.size)
		if err := b.withNewHub(ctx, func(s *benchEnv) error { return s.measureLoad(ctx, load) }); err != nil {
			return fmt.Errorf("%s: %w", load.name, err)
		}
	}
	return nil
}

func (s *benchEnv) measureLoad(ctx context.Context, load tenantLoad) error {
	fleet, err := simulated.Start(ctx, load.clusters)
	if err != nil {
		return err
	}
	defer fleet.Close()
	s.spec.Args = append(s.spec.Args, "--annotations=reflector")
	err = errors.Join(
		s.bare.each(load.namespaces, func(c client.Client, i int) error { return c.Create(ctx, namespace(fmt.Sprint("n", i), nil)) }),
		s.Client.Create(ctx, namespace(tenantNamespace, nil)),
		s.Client.Create(ctx, namespace(otherNamespace, nil)),
		s.Client.Create(ctx, newSecret(otherNamespace, sourceName, payload(copySize))),
		s.Client.Create(ctx, newRule(otherNamespace, "rule", sourceName, named("timed"))),
		s.startWithFleet(ctx, new(timings), fleet),
	)
	if err != nil {
		return err
	}
	calm, err := s.rotateDuring(ctx, func(ctx context.Context) error { pause(ctx, 2*time.Second); return nil })
	if err != nil {
		return err
	}
	before, err := peakMiB(s.operator.PID())
	if err != nil {
		return err
	}
	loaded, err := s.rotateDuring(ctx, func(ctx context.Context) error {
		err := load.apply(s, ctx, load.size)
		pause(ctx, afterLoad)
		return err
	})
	if err != nil {
		return err
	}
	after, err := peakMiB(s.operator.PID())
	if err != nil {
		return err
	}
	s.row("beside "+load.name+", the slowest rotation", timings{slices.Max(loaded)}.String(), fmt.Sprintf("p50 %s; %s without the load", loaded, calm))
	s.row("beside "+load.name+", more memory", fmt.Sprintf("%.0f MiB", after-before), fmt.Sprintf("from %.0f MiB; %d log lines", before, strings.Count(s.operator.Logs(), "\n")))
	return nil
}

// rotateDuring rotates the source in otherNamespace again and again while action runs, and returns how long each copy took.
func (s *benchEnv) rotateDuring(ctx context.Context, action func(context.Context) error) (took timings, err error) {
	o, err := s.observeCopies(ctx, "timed")
	if err != nil {
		return nil, err
	}
	defer o.Stop()
	running, ctx := errgroup.WithContext(ctx)
	done := make(chan struct{})
	running.Go(func() error { defer close(done); return action(ctx) })
	running.Go(func() error {
		for {
			data := payload(copySize)
			rotate := func() error { return s.Client.Update(ctx, newSecret(otherNamespace, sourceName, maps.Clone(data))) }
			if err := o.time(ctx, &took, 1, isCopyWith(data), rotate); err != nil {
				return err
			}
			select {
			case <-done:
				return nil
			case <-time.After(250 * time.Millisecond):
			}
		}
	})
	err = running.Wait()
	return took, err
}

// named returns a target in the rule's own namespace.
func named(name string) v1alpha1.Target { return v1alpha1.Target{Shape: v1alpha1.Shape{Name: name}} }

// createTenantRules creates the tenant's source, and rules that copy it. targets is called with the name of each rule.
func (s *benchEnv) createTenantRules(ctx context.Context, rules int, targets func(rule string) []v1alpha1.Target) error {
	if err := s.Client.Create(ctx, newSecret(tenantNamespace, sourceName, payload(copySize))); err != nil {
		return err
	}
	return s.bare.each(rules, func(c client.Client, i int) error {
		name := fmt.Sprint("rule-", i)
		return c.Create(ctx, newRule(tenantNamespace, name, sourceName, targets(name)...))
	})
}

func (s *benchEnv) createRefusedRules(ctx context.Context, rules int) error {
	return s.createTenantRules(ctx, rules, func(rule string) []v1alpha1.Target {
		targets := make([]v1alpha1.Target, 32)
		for i := range targets {
			targets[i].Name, targets[i].Namespaces = fmt.Sprint(rule, "-", i), matching("n.*")
		}
		return targets
	})
}

func (s *benchEnv) createRulesForEveryCluster(ctx context.Context, rules int) error {
	return s.createTenantRules(ctx, rules, func(rule string) []v1alpha1.Target {
		target := named(rule)
		target.Clusters = matching("*")
		return []v1alpha1.Target{target}
	})
}

func (s *benchEnv) createSlowPatterns(ctx context.Context, secrets int) error {
	// The patterns take exponential time on this name.
	if err := s.Client.Create(ctx, namespace(strings.Repeat("a", 60)+"-b", nil)); err != nil {
		return err
	}
	return s.bare.each(secrets, func(c client.Client, i int) error {
		secret := newSecret(tenantNamespace, fmt.Sprint("slow-", i), payload(copySize))
		secret.Annotations = map[string]string{
			v1alpha1.PrefixReflector + "reflection-allowed":         "true",
			v1alpha1.PrefixReflector + "reflection-auto-enabled":    "true",
			v1alpha1.PrefixReflector + "reflection-auto-namespaces": fmt.Sprintf(`(?!x%[1]d)%[2]s,(?!y%[1]d)%[2]s,(?!z%[1]d)%[2]s`, i, `(a|aa|a?a)+\1b`),
		}
		return c.Create(ctx, secret)
	})
}

// createLargeSecrets creates Secrets that no synchronizer selects. Half have the key of a kubeconfig, and half Argo CD's label.
func (s *benchEnv) createLargeSecrets(ctx context.Context, secrets int) error {
	value := payload(largeSize)["value"]
	return s.bare.each(secrets, func(c client.Client, i int) error {
		secret := newSecret(tenantNamespace, fmt.Sprint("large-", i), map[string][]byte{"kubeconfig": slices.Clone(value)})
		if i%2 == 1 {
			secret.Labels, secret.Data = map[string]string{argocd.LabelSecretType: argocd.SecretTypeCluster}, map[string][]byte{"config": slices.Clone(value)}
		}
		return c.Create(ctx, secret)
	})
}

func (s *benchEnv) rotateManyRules(ctx context.Context, rules int) error {
	if err := s.createTenantRules(ctx, rules, func(rule string) []v1alpha1.Target { return []v1alpha1.Target{named(rule)} }); err != nil {
		return err
	}
	// Wait for the writes to end, and not for a number of copies, since the operator may refuse some of the rules.
	o, err := observe(ctx, s.Client, &corev1.SecretList{}, client.InNamespace(tenantNamespace))
	if err != nil {
		return err
	}
	defer o.Stop()
	if err := o.awaitQuiet(ctx); err != nil {
		return err
	}
	if err := s.Client.Update(ctx, newSecret(tenantNamespace, sourceName, payload(copySize))); err != nil {
		return err
	}
	return o.awaitQuiet(ctx)
}
