package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
)

const (
	rotations        = 101
	sourcesNamespace = "clusters"
	argoNamespace    = "argocd"
)

// fleetRun is the result of benchRegister many clusters.
type fleetRun struct {
	clusters                           int
	register, bare, rotation, oneWrite timings
	idle, restart                      traffic
	peak                               float64
	statusBytes                        int
}

func benchRegister(ctx context.Context, b *bench) error {
	small, err := b.fleet(ctx, b.scaled(500), b.runs)
	if err != nil {
		return err
	}
	b.row(fmt.Sprintf("%d kubeconfigs registered, from process start", small.clusters), small.register.ratioTo(small.bare), fmt.Sprintf("%s; bare %s", small.register, small.bare))
	b.row("one rotation reaches the output, p50", small.rotation.ratioTo(small.oneWrite), fmt.Sprintf("%s; one bare write %s", small.rotation, small.oneWrite))
	b.row("writes to Secrets when idle, and after a restart", fmt.Sprintf("%d and %d", small.idle.writes, small.restart.writes), "5 s each")
	if !b.timesKubeferry() || !b.tenfold {
		return nil
	}

	large, err := b.fleet(ctx, 10*small.clusters, 1)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("%d clusters against %d", large.clusters, small.clusters)
	b.row(work+", time", large.register.ratioTo(small.register), fmt.Sprintf("%s; bare %s, or %s", large.register, large.bare, large.bare.ratioTo(small.bare)))
	b.row(work+", peak memory", fmt.Sprintf("%.2fx", large.peak/small.peak), fmt.Sprintf("%.0f MiB against %.0f; status %d KiB", large.peak, small.peak, large.statusBytes>>10))
	b.row(work+", one rotation, p50", large.rotation.ratioTo(small.rotation), large.rotation.String())
	return nil
}

// producer writes kubeconfig Secrets as Cluster API does.
type producer struct {
	ca    *pki.CA
	admin pki.Pair
	// server returns the URL of a cluster.
	server func(i int) string
}

func (p producer) secret(i int, login *clientcmdapi.AuthInfo) (*corev1.Secret, error) {
	name := fmt.Sprint("c", i)
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: p.server(i), CertificateAuthorityData: p.ca.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: login},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	secret := newSecret(sourcesNamespace, name+"-kubeconfig", map[string][]byte{"value": text})
	secret.Type, secret.Labels = "cluster.x-k8s.io/secret", map[string]string{"cluster.x-k8s.io/cluster-name": name}
	return secret, err
}

func (p producer) login(token string) *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{ClientCertificateData: p.admin.Cert, ClientKeyData: p.admin.Key, Token: token}
}

func everything(client.Object) bool { return true }

func synchronizer(namespaces v1alpha1.Pattern) *v1alpha1.SecretSynchronizer {
	return &v1alpha1.SecretSynchronizer{
		ObjectMeta: metav1.ObjectMeta{Namespace: testbed.OperatorNamespace, Name: "clusters"},
		Spec: v1alpha1.SecretSynchronizerSpec{Source: v1alpha1.KubeconfigSource{
			Namespaces: &v1alpha1.Selector{Names: []v1alpha1.Pattern{namespaces}}, Tenants: new(false),
		}},
	}
}

// createSources is createSourcesOf for servers on a closed port of this machine, so that every probe fails.
func (s *benchEnv) createSources(ctx context.Context, clusters int, rule *v1alpha1.SecretSynchronizer) (producer, error) {
	ca := pki.NewCA("bench")
	p := producer{ca: ca, admin: ca.Client("admin"), server: func(i int) string { return fmt.Sprint("https://127.0.0.1:1/c", i) }}
	return p, s.createSourcesOf(ctx, p, clusters, rule)
}

// createSourcesOf creates the kubeconfig Secrets, and the rule and the namespaces that are needed to register them.
func (s *benchEnv) createSourcesOf(ctx context.Context, p producer, clusters int, rule *v1alpha1.SecretSynchronizer) error {
	if err := errors.Join(s.Client.Create(ctx, namespace(sourcesNamespace, nil)), s.Client.Create(ctx, namespace(argoNamespace, nil)), s.Client.Create(ctx, rule)); err != nil {
		return err
	}
	return s.bare.each(clusters, func(c client.Client, i int) error {
		secret, err := p.secret(i, p.login(""))
		if err != nil {
			return err
		}
		return c.Create(ctx, secret)
	})
}

// timeOutputs deletes all Secrets in Argo CD's namespace, and then measures how long action takes to produce n new ones.
func (s *benchEnv) timeOutputs(ctx context.Context, t *timings, n int, action func() error) error {
	s.operator.Kill()
	if err := s.Client.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(argoNamespace)); err != nil {
		return err
	}
	o, err := observe(ctx, s.Client, &corev1.SecretList{}, client.InNamespace(argoNamespace))
	if err != nil {
		return err
	}
	defer o.Stop()
	return o.time(ctx, t, n, everything, action)
}

func (b *bench) fleet(ctx context.Context, clusters, runs int) (fleetRun, error) {
	f := fleetRun{clusters: clusters}
	err := b.withNewHub(ctx, func(s *benchEnv) error {
		rule := synchronizer(sourcesNamespace)
		p, err := s.createSources(ctx, clusters, rule)
		if err != nil {
			return err
		}
		for range runs {
			err := s.timeOutputs(ctx, &f.bare, clusters, func() error {
				return s.bare.each(clusters, func(c client.Client, i int) error {
					return c.Create(ctx, newSecret(argoNamespace, fmt.Sprint("bare-", i), payload(copySize)))
				})
			})
			if err == nil && len(f.oneWrite) == 0 {
				err = s.timeOneWrite(ctx, &f)
			}
			if err == nil {
				err = s.timeOutputs(ctx, &f.register, clusters, s.start)
			}
			if err != nil {
				return err
			}
		}
		return s.finishFleet(ctx, &f, p, rule)
	})
	return f, err
}

// rotationGap keeps the work that follows one write out of the time of the next.
const rotationGap = 20 * time.Millisecond

func (s *benchEnv) timeOneWrite(ctx context.Context, f *fleetRun) error {
	secret := newSecret(argoNamespace, "bare-0", nil)
	for range rotations {
		secret.Data, secret.ManagedFields = payload(copySize), nil
		start := time.Now()
		if err := s.bare[0].Update(ctx, secret); err != nil {
			return err
		}
		f.oneWrite = append(f.oneWrite, time.Since(start))
		pause(ctx, rotationGap)
	}
	return nil
}

func (s *benchEnv) finishFleet(ctx context.Context, f *fleetRun, p producer, rule *v1alpha1.SecretSynchronizer) (err error) {
	pause(ctx, 3*time.Second)
	if f.idle, err = s.trafficDuring(ctx, func() error { pause(ctx, 5*time.Second); return nil }); err != nil {
		return err
	}
	if err := s.timeRotations(ctx, f, p); err != nil {
		return err
	}
	if f.peak, err = peakMiB(s.operator.PID()); err != nil {
		return err
	}
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(rule), rule); err != nil {
		return err
	}
	status, err := json.Marshal(rule.Status)
	if f.statusBytes = len(status); err != nil {
		return err
	}
	s.operator.Kill()
	f.restart, err = s.trafficDuring(ctx, func() error {
		defer pause(ctx, 5*time.Second)
		return s.start()
	})
	return err
}

// timeRotations measures how long a new token takes to reach the output, including the write to the source.
func (s *benchEnv) timeRotations(ctx context.Context, f *fleetRun, p producer) error {
	o, err := observe(ctx, s.Client, &corev1.SecretList{}, client.InNamespace(argoNamespace))
	if err != nil {
		return err
	}
	defer o.Stop()
	for i := range rotations {
		token := rand.Text()
		source, err := p.secret(i%f.clusters, p.login(token))
		if err != nil {
			return err
		}
		rotated := func(obj client.Object) bool {
			secret, ok := obj.(*corev1.Secret)
			return ok && bytes.Contains(secret.Data["config"], []byte(token))
		}
		if err := o.time(ctx, &f.rotation, 1, rotated, func() error { return s.bare[0].Update(ctx, source) }); err != nil {
			return err
		}
		pause(ctx, rotationGap)
	}
	return nil
}
