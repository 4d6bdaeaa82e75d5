// Package enroll registers an edge with its upstream, and renders the manifest that runs its agent.
package enroll

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/kube/userconfig"
)

// Options are the arguments of `kubeferry edge-sync`.
type Options struct {
	Name, Image string
	// Server is the upstream's address as the edge sees it. The default is the user's.
	Server string
	// WholeMailbox grants everything.
	WholeMailbox bool
}

// Result is a registered edge.
type Result struct {
	// Manifest is for the edge. It holds the edge's token.
	Manifest []byte
	// Changes has a line for each write upstream.
	Changes         []string
	Notes, Warnings []string
	// Idle says that the config lists nothing yet.
	Idle bool
}

// Register makes the edge's account, rights and config what they should be. It changes nothing unless a dry run of all of it passes.
func Register(ctx context.Context, upstream *userconfig.Cluster, opts Options) (Result, error) {
	if _, err := upstream.Identify(ctx); err != nil {
		return Result{}, err
	}
	endpoint, err := upstream.Endpoint(ctx, opts.Server)
	if err != nil {
		return Result{}, fmt.Errorf("--upstream-server: %w", err)
	}
	r, err := survey(ctx, upstream, opts)
	if err != nil {
		return Result{}, err
	}
	if err := r.check(ctx, upstream.Client); err != nil {
		return Result{}, fmt.Errorf("nothing was changed, because context %q cannot do all that is needed:\n%w", upstream.Context, err)
	}

	result := Result{
		Notes: r.grant.notes, Warnings: slices.Concat(r.grant.warnings, endpoint.Warnings("--upstream-server")),
		Idle: edge.IsEmpty(r.config),
	}
	for _, s := range r.steps() {
		action, err := s.take(ctx, upstream.Client)
		if err != nil {
			return result, fmt.Errorf("%s: %w; run this again to finish", s, err)
		}
		if action != "" {
			result.Changes = append(result.Changes, action+" "+s.String())
		}
	}
	lasting, err := token.LongLived(ctx, upstream.Client, Account(opts.Name))
	if err != nil {
		return result, err
	}
	kubeconfig, err := endpoint.Kubeconfig("upstream", "", lasting.Value)
	if err == nil {
		result.Manifest, err = render(opts.Name, opts.Image, kubeconfig)
	}
	return result, err
}

// registration is what upstream has for an edge, and what it should have.
type registration struct {
	// config has no resourceVersion if it is yet to be made.
	config *v1alpha1.EdgeSyncConfig
	grant  *grant
	// guarded says that the edge is held to the status by a policy.
	guarded bool
	// roles and bindings are those of earlier runs.
	roles    rbacv1.RoleList
	bindings rbacv1.RoleBindingList
}

// survey only reads.
func survey(ctx context.Context, upstream *userconfig.Cluster, opts Options) (*registration, error) {
	httpClient, err := rest.HTTPClientFor(upstream.Config)
	if err != nil {
		return nil, err
	}
	api, err := kube.NewAPI(upstream.Config, httpClient)
	if err != nil {
		return nil, err
	}
	if _, err := api.Discover(ctx, v1alpha1.GroupVersion.WithKind(v1alpha1.KindEdgeSyncConfig)); errors.Is(err, kube.ErrNotServed) {
		return nil, fmt.Errorf("context %q does not serve EdgeSyncConfig; install it there with: kubectl apply -f config/crd/kubeferry.dev_edgesyncconfigs.yaml", upstream.Context)
	} else if err != nil {
		return nil, err
	}

	r := &registration{config: &v1alpha1.EdgeSyncConfig{ObjectMeta: metav1.ObjectMeta{Name: opts.Name}}}
	if !opts.WholeMailbox {
		r.config.Spec.UpSyncNamespace = dnsLabel("edge-" + opts.Name)
	}
	var configs v1alpha1.EdgeSyncConfigList
	ours := []client.ListOption{client.MatchingLabels(labelsFor(opts.Name)), client.MatchingFields{metav1.ObjectNameField: roleName(opts.Name)}}
	c := upstream.Client
	if err := errors.Join(c.List(ctx, &configs), c.List(ctx, &r.roles, ours...), c.List(ctx, &r.bindings, ours...)); err != nil {
		return nil, fmt.Errorf("nothing was changed, because context %q cannot read all that is needed:\n%w", upstream.Context, err)
	}
	if i := slices.IndexFunc(configs.Items, func(c v1alpha1.EdgeSyncConfig) bool { return c.Name == opts.Name }); i >= 0 {
		r.config = &configs.Items[i]
	}
	if r.config.Spec.UpSyncNamespace == AccountNamespace {
		return nil, fmt.Errorf("EdgeSyncConfig %s has the upSyncNamespace %s, which holds every edge's token; choose another", opts.Name, AccountNamespace)
	}

	if r.grant = wholeGrant(); !opts.WholeMailbox {
		kinds, err := discover(ctx, api, r.config)
		if err != nil {
			return nil, err
		}
		r.grant = grantFor(r.config, kinds, r.rulesIn(r.config.Spec.UpSyncNamespace))
	}
	r.warnOfNeighbours(configs.Items, opts.WholeMailbox)
	return r, r.guard(ctx, api)
}

// guard decides whether the edge needs the policy, and can have it.
func (r *registration) guard(ctx context.Context, api *kube.API) error {
	if !r.grant.reports {
		return nil
	}
	_, err := api.Discover(ctx, admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"))
	if r.guarded = err == nil; errors.Is(err, kube.ErrNotServed) {
		r.grant.warn("upstream has no ValidatingAdmissionPolicy API, so along with a status the edge can change the metadata of what it downsyncs; run this again once it has")
		return nil
	}
	return err
}

func discover(ctx context.Context, api *kube.API, config *v1alpha1.EdgeSyncConfig) (served, error) {
	kinds := served{}
	for _, want := range kindsOf(config) {
		if _, known := kinds[want.GroupKind()]; known {
			continue
		}
		// A kind has one resource name and one scope in all its versions.
		switch kind, err := api.Discover(ctx, want.GroupKind().WithVersion("")); {
		case err == nil:
			kinds[want.GroupKind()] = kind
		case !errors.Is(err, kube.ErrNotServed):
			return nil, err
		}
	}
	return kinds, nil
}

func (r *registration) rulesIn(namespace string) []rbacv1.PolicyRule {
	for _, role := range r.roles.Items {
		if role.Namespace == namespace {
			return role.Rules
		}
	}
	return nil
}

func (r *registration) warnOfNeighbours(configs []v1alpha1.EdgeSyncConfig, wholeMailbox bool) {
	for _, other := range configs {
		switch gather := r.config.Spec.UpSyncNamespace; {
		case other.Name == r.config.Name:
		case wholeMailbox:
			r.grant.warn("--whole-mailbox lets this edge read and change everything here, and this upstream also serves the edge %s; run this again without it", other.Name)
			return
		case gather != "" && other.Spec.UpSyncNamespace == gather:
			r.grant.warn("the edge %s has the same upSyncNamespace, %s, so each can change the other's objects; give each its own", other.Name, gather)
		}
	}
}

// check returns everything that would stop the steps.
func (r *registration) check(ctx context.Context, c client.Client) error {
	var blockers []error
	for _, s := range r.steps() {
		// NotFound is for a namespace or a role that an earlier step would have made.
		if _, err := s.take(ctx, client.NewDryRunClient(c)); client.IgnoreNotFound(err) != nil {
			blockers = append(blockers, fmt.Errorf("%s: %w", s, err))
		}
	}
	return errors.Join(append(blockers, client.IgnoreNotFound(token.CheckLongLived(ctx, c, Account(r.config.Name))))...)
}

// steps lists the writes, in an order that works. What is right already is not written.
func (r *registration) steps() []step {
	name, rules := r.config.Name, r.grant.rules()
	steps := []step{
		ensureNamespace(AccountNamespace),
		ensure("ServiceAccount", &corev1.ServiceAccount{ObjectMeta: metaFor(name, AccountNamespace, name), AutomountServiceAccountToken: new(false)}),
		ensure(v1alpha1.KindEdgeSyncConfig, r.config),
	}
	if r.guarded {
		steps = append(steps, statusPolicy()...)
	}
	if gather := r.config.Spec.UpSyncNamespace; gather != "" && rules[gather] == nil {
		steps = append(steps, ensureNamespace(gather))
	}
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		if namespace != clusterWide {
			// A Role needs its namespace, and a ClusterRole in its place would grant too much.
			steps = append(steps, ensureNamespace(namespace))
		}
		steps = append(steps, grantIn(name, namespace, rules[namespace])...)
	}
	for _, binding := range r.bindings.Items {
		if rules[binding.Namespace] == nil {
			steps = append(steps, remove("RoleBinding", &binding))
		}
	}
	for _, role := range r.roles.Items {
		if rules[role.Namespace] == nil {
			steps = append(steps, remove("Role", &role))
		}
	}
	return steps
}
