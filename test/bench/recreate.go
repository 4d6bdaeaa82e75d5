package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

const (
	// resyncPeriod is Argo CD's default. It adds up to a minute of jitter.
	resyncPeriod = 2 * time.Minute
	// redeployLimit is how long a workload is waited for. It covers two resync periods and the jitter.
	redeployLimit = 5 * time.Minute
	// settleTime lets Argo CD finish the first sync, so that what is left of it cannot bring the workload back.
	settleTime = 10 * time.Second
)

const workloadManifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: workload}\n"

// applicationSet addresses each cluster by name, so a recreation changes no Application.
const applicationSet = `
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: workload, namespace: ` + argocd.Namespace + `}
spec:
  goTemplate: true
  generators: [{clusters: {selector: {matchLabels: {argocd.argoproj.io/secret-type: cluster}}}}]
  template:
    metadata: {name: "{{ .name }}"}
    spec:
      project: default
      source: {repoURL: %q, targetRevision: HEAD, path: app}
      destination: {name: "{{ .name }}", namespace: default}
      syncPolicy: {automated: {selfHeal: true}}
`

// benchRecreate measures the time from the kubeconfig of a recreated cluster until a real Argo CD has deployed to it again.
func benchRecreate(ctx context.Context, b *bench) error {
	if !b.timesKubeferry() {
		return nil
	}
	for _, action := range []v1alpha1.RecreateAction{v1alpha1.RecreateRefresh, v1alpha1.RecreateNone} {
		err := b.withNewHub(ctx, func(s *benchEnv) (err error) {
			r := recreateRun{benchEnv: s}
			defer func() { err = errors.Join(err, r.close()) }()
			if err := r.setUp(ctx, action); err != nil {
				return err
			}
			took, err := r.recreateAll(ctx)
			if err != nil {
				return err
			}
			b.row("new kubeconfig to workload back, onRecreate: "+string(action), limited(took.median()), fmt.Sprintf(
				"%s to %s in %d tries; Argo CD resyncs every %s; a try ends after %s",
				limited(slices.Min(took)), limited(slices.Max(took)), len(took), resyncPeriod, redeployLimit))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// limited formats the time of a try, which is only a lower bound if the try was cut off.
func limited(d time.Duration) string {
	if d >= redeployLimit {
		return "over " + redeployLimit.String()
	}
	return timings{d}.String()
}

// recreateRun is an Argo CD on the hub, and one cluster for each try. A cluster is recreated only once, because Argo CD
// backs off when it has to heal the same Application again.
type recreateRun struct {
	*benchEnv
	argoCD   *argocd.ArgoCD
	clusters []*testbed.Cluster
}

// setUp returns when every cluster is registered and has its workload.
func (r *recreateRun) setUp(ctx context.Context, action v1alpha1.RecreateAction) (err error) {
	if r.argoCD, err = argocd.Start(ctx, r.Cluster, resyncPeriod); err != nil {
		return err
	}
	repository, err := r.argoCD.NewRepository(ctx, map[string]string{"app/configmap.yaml": workloadManifest})
	if err != nil {
		return err
	}
	rule := synchronizer(sourcesNamespace)
	rule.Spec.ArgoCD.OnRecreate = action
	err = errors.Join(r.Apply(ctx, fmt.Sprintf(applicationSet, repository)), r.Client.Create(ctx, namespace(sourcesNamespace, nil)), r.Client.Create(ctx, rule), r.start())
	if err != nil {
		return err
	}
	for i := range r.runs {
		cluster, err := testbed.StartCluster(ctx, testbed.Options{NoAudit: true})
		if err != nil {
			return err
		}
		r.clusters = append(r.clusters, cluster)
		if _, err := timeWorkload(ctx, cluster, func() error { return r.Client.Create(ctx, r.source(i)) }); err != nil {
			return fmt.Errorf("the first deployment: %w", err)
		}
	}
	pause(ctx, settleTime)
	return nil
}

// recreateAll spreads the tries evenly over one resync period, since the wait for a resync depends on when it begins.
func (r *recreateRun) recreateAll(ctx context.Context) (timings, error) {
	took := make(timings, len(r.clusters))
	tries, ctx := errgroup.WithContext(ctx)
	for i, cluster := range r.clusters {
		tries.Go(func() (err error) {
			pause(ctx, resyncPeriod*time.Duration(i)/time.Duration(len(r.clusters)))
			if err := cluster.Recreate(ctx, testbed.NewPort); err != nil {
				return err
			}
			source := r.source(i)
			took[i], err = timeWorkload(ctx, cluster, func() error { return r.Client.Update(ctx, source) })
			if errors.Is(err, errNotDeployed) {
				took[i], err = redeployLimit, nil
			}
			return err
		})
	}
	return took, tries.Wait()
}

// source returns the kubeconfig Secret of a cluster as it is now.
func (r *recreateRun) source(i int) *corev1.Secret {
	return newSecret(sourcesNamespace, fmt.Sprint("kubeconfig-c", i), map[string][]byte{"kubeconfig": r.clusters[i].TokenKubeconfig()})
}

func (r *recreateRun) close() (err error) {
	if r.argoCD != nil {
		err = r.argoCD.Close()
	}
	for _, cluster := range r.clusters {
		err = errors.Join(err, cluster.Close())
	}
	return err
}

var errNotDeployed = fmt.Errorf("Argo CD deployed nothing in %s", redeployLimit)

// timeWorkload returns the time from the start of action until the workload appears in a cluster.
func timeWorkload(ctx context.Context, cluster *testbed.Cluster, action func() error) (time.Duration, error) {
	o, err := observe(ctx, cluster.Client, &corev1.ConfigMapList{}, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"metadata.name": "workload"})
	if err != nil {
		return 0, err
	}
	defer o.Stop()
	ctx, cancel := context.WithTimeoutCause(ctx, redeployLimit, errNotDeployed)
	defer cancel()
	var took timings
	if err := o.time(ctx, &took, 1, everything, action); err != nil {
		return 0, errors.Join(err, context.Cause(ctx))
	}
	return took[0], nil
}
