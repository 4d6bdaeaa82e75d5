package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// Hub is the cluster that the operator runs against, as one user sees it.
type Hub struct {
	Client client.Client
	// REST reads Argo CD's Applications.
	REST              rest.Interface
	OperatorNamespace string
	// UserNamespace is tried if the user may list neither across the cluster nor the namespaces.
	UserNamespace string
}

// reader fills a snapshot. Only its methods make requests.
type reader struct {
	Hub
	*snapshot
}

var errCRDsMissing = refusal.New(ReasonCRDsMissing,
	"kubeferry's CRDs are not installed in this cluster; check --context, or run kubectl apply -k config/default")

func (h Hub) newReader() reader {
	return reader{h, newSnapshot()}
}

// readRules reads the operator's flags, the namespaces, and the resources in a scope. It may return errCRDsMissing.
func (r reader) readRules(ctx context.Context, where scope) error {
	if err := r.readSettings(ctx); err != nil {
		return err
	}
	namespaces, err := query[*corev1.Namespace]{empty: &corev1.NamespaceList{}}.in(ctx, r.Client, metav1.NamespaceAll)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	r.listed[kindNamespace] = scope{all: err == nil}
	for _, namespace := range namespaces {
		r.namespaces[namespace.Name] = namespace
	}
	for _, kind := range ruleKinds {
		resources, err := listKind[client.Object](ctx, r, kind, where)
		if err != nil {
			return err
		}
		for _, resource := range resources {
			r.addResource(resource)
		}
	}
	return nil
}

func (r reader) readSettings(ctx context.Context) (err error) {
	r.settings, err = settings.Read(ctx, r.Client, r.OperatorNamespace)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the cluster: %w", failed)
	}
	remedy := "if the operator runs in another namespace, set --operator-namespace"
	switch {
	case err == nil:
		// An operator of another version may have dialects that this one does not know.
		r.dialects, _ = annotations.Parse(slices.DeleteFunc(annotations.All.Names(), func(name string) bool { return !slices.Contains(r.settings.Dialects, name) }))
		r.dialects = r.dialects.WithPolicy(r.settings.Policy())
		return nil
	case apierrors.IsUnauthorized(err):
		return errors.New("the cluster refuses your credential; log in again, or choose another --context")
	case apierrors.IsForbidden(err):
		err, remedy = fmt.Errorf("you may not get ConfigMap %s/%s", r.OperatorNamespace, settings.Name), "ask for that right"
	}
	r.settings, r.dialects = settings.Defaults(r.OperatorNamespace), annotations.All
	r.note("the operator's flags are taken to be the defaults: %v; %s", err, remedy)
	return nil
}

// listKind returns the resources of one of kubeferry's kinds, in the order of their names. It notes if some of the scope is left out.
func listKind[T client.Object](ctx context.Context, r reader, kind string, where scope) ([]T, error) {
	tried := where
	if kind == v1alpha1.KindReplicationSourceConfig {
		tried.all = true // The grant that a rule needs is in another namespace.
	}
	found, listed, err := query[T]{empty: emptyList(v1alpha1.GroupVersion.WithKind(kind))}.list(ctx, r, tried)
	switch {
	case meta.IsNoMatchError(err) && kind == v1alpha1.KindSecretSynchronizer:
		return nil, errCRDsMissing
	case meta.IsNoMatchError(err):
		r.noteMissingCRD(kind)
		return nil, nil
	case err != nil:
		return nil, err
	case !listed.covers(where):
		r.notePartial("%s, so some may be missing", listed.describe(kind))
	}
	r.listed[kind] = listed
	slices.SortFunc(found, func(a, b T) int { return ownership.OwnerOf(kind, a).Compare(ownership.OwnerOf(kind, b)) })
	return found, nil
}

func (c *Caveats) noteMissingCRD(kind string) {
	c.note("the CRD of %s is not installed; run kubectl apply -k config/default", kind)
}

// addResource compiles a resource of one of the ruleKinds as the operator would. It ignores any other object.
func (s *snapshot) addResource(obj client.Object) {
	switch obj := obj.(type) {
	case *v1alpha1.SecretSynchronizer:
		s.addSynchronizer(obj)
	case *v1alpha1.ReplicationConfig:
		addRule(s, obj, &obj.Status, replication.ForConfig)
	case *v1alpha1.ReplicationTargetConfig:
		addRule(s, obj, &obj.Status, replication.ForTargetConfig)
	case *v1alpha1.ReplicationSourceConfig:
		grants := replication.ForSourceConfig(obj)
		if err := s.checkWatched(grants.Owner.Kind, obj.Namespace); err != nil {
			grants.BySource, grants.Fault = nil, err
		}
		s.grants[obj.Namespace] = append(s.grants[obj.Namespace], grants)
		s.grantConfigs[grants.Owner] = obj
	}
}

func (s *snapshot) addSynchronizer(resource *v1alpha1.SecretSynchronizer) {
	ready := readyOf(resource, resource.Observed())
	sync := registration.Compile(resource, s.policyFor(resource.Namespace, ready))
	sync.Fault = cmp.Or(s.checkWatched(sync.Owner.Kind, resource.Namespace), sync.Fault)
	sync.CheckVisibility(func(namespace string) error { return s.checkWatched(replication.KindSecret, namespace) }, len(s.settings.WatchNamespaces) == 0)
	s.synchronizers = append(s.synchronizers, &synchronizer{sync, ready})
	copies := cmp.Or(resource.Status.Copies, &v1alpha1.CopiesStatus{})
	s.rules[sync.Owner] = &rule{Rule: replication.ForSynchronizer(sync.SecretSet()), ready: ready, reported: copies.Targets}
}

func addRule[T metav1.Object](s *snapshot, config T, status *v1alpha1.ReplicationStatus, compile func(T, access.Policy) *replication.Rule) {
	ready := readyOf(config, &status.Observed)
	compiled := compile(config, s.policyFor(config.GetNamespace(), ready))
	compiled.Fault = cmp.Or(s.checkWatched(compiled.Owner.Kind, config.GetNamespace()), compiled.Fault)
	s.rules[compiled.Owner] = &rule{Rule: compiled, ready: ready, reported: status.Targets}
}
