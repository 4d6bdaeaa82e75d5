// Package bootstrap links two clusters, so that the target can import service accounts from the source. A grant says which of the
// target's namespaces may import which accounts.
//
// The source gets a ServiceAccount, called the link, with only the rights that the grants need. The target gets a cluster Secret
// with the link's token. Each step can be repeated, so the next run finishes one that was interrupted.
package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube/provision"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/kube/userconfig"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/saimport"
)

const (
	pollInterval = 100 * time.Millisecond
	// verifyTimeout is how long to wait for a new token, role or policy to take effect in the source.
	verifyTimeout = 20 * time.Second
	// revokeTimeout is how long to wait for the operator to revoke the tokens of a withdrawn grant.
	revokeTimeout = 30 * time.Second
)

// Options describe a link.
type Options struct {
	Source, Target *userconfig.Cluster
	// SourceName is the source's name in the target's fleet, and TargetName names the link. Both are DNS labels.
	SourceName, TargetName string
	// SourceServer, if set, is where the target reaches the source.
	SourceServer      string
	OperatorNamespace string

	Grants []access.ImportGrant
	// KeepGrants takes the grants of an earlier run in place of Grants.
	KeepGrants bool

	// Report is called with a line for each object, and Warn with each warning for the user.
	Report, Warn func(string)
}

// ParseGrants reads comma lists of grants, and drops repeats.
func ParseGrants(lists ...string) (grants []access.ImportGrant, err error) {
	for _, list := range lists {
		for _, entry := range selector.Split(list) {
			grant, err := access.ParseImportGrant(entry)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(grants, grant) {
				grants = append(grants, grant)
			}
		}
	}
	return grants, nil
}

// plan holds what check has found out, and the writes that follow from it.
type plan struct {
	Options
	link     provision.Account
	target   targetRecord
	operator settings.Settings
	endpoint userconfig.Endpoint
	rights   rights
	// usePolicy is true if the source supports admission policies.
	usePolicy bool
	// applySteps write the link and its rights to the source. pruneSteps delete the rights that it no longer needs.
	applySteps, pruneSteps []provision.Step
}

// Run checks both clusters, makes the link, and returns the grants that are now in force.
func Run(ctx context.Context, o Options) ([]access.ImportGrant, error) {
	p := &plan{Options: o, link: linkAccount(o.TargetName)}
	if err := p.check(ctx); err != nil {
		return nil, fmt.Errorf("nothing was changed, because of this:\n%w", err)
	}
	if err := p.apply(ctx); err != nil {
		return nil, fmt.Errorf("%w\nrun the same command again to finish", err)
	}
	return p.Grants, nil
}

// apply gives the token to the target only once the admission policy is
// enforced, and takes rights away only after the grants that needed them are gone.
func (p *plan) apply(ctx context.Context) error {
	if err := provision.Run(ctx, p.Source.Client, p.reporter("source"), p.applySteps...); err != nil {
		return prefixError("source", err)
	}
	longLived, err := token.LongLived(ctx, p.Source.Client, p.link.NamespacedName)
	if err == nil {
		err = p.verify(ctx, longLived.Value)
	}
	if err != nil {
		return prefixError("source", err)
	}
	secret, err := p.clusterSecret(longLived.Value)
	if err != nil {
		return err
	}
	if err := provision.Run(ctx, p.Target.Client, p.reporter("target"), owner.Apply(secret)...); err != nil {
		return prefixError("target", err)
	}
	return prefixError("source", p.pruneRights(ctx))
}

func (p *plan) reporter(side string) func(string, provision.Result) {
	return func(object string, result provision.Result) { p.Report(fmt.Sprintf("%s: %s %s", side, object, result)) }
}

// verify logs in as the link, and waits until its rights and its policy are in force.
func (p *plan) verify(ctx context.Context, value string) error {
	asLink, err := p.Source.As(value, p.endpoint)
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, pollInterval, verifyTimeout, true, func(context.Context) (bool, error) {
		last = p.verifyOnce(ctx, asLink)
		return last == nil, nil
	})
	if err != nil {
		return errors.Join(last, ctx.Err())
	}
	return nil
}

// verifyOnce checks that the link can log in, and that its admission policy is enforced. For that it tries, in a dry run, to create
// a Secret that the policy forbids: being refused by the policy is the good outcome.
func (p *plan) verifyOnce(ctx context.Context, asLink client.Client) error {
	switch err := asLink.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &corev1.Namespace{}); {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the server does not accept the link's token; set --source-server to an address that takes service account tokens or, "+
			"if the cluster's signing key has changed, delete Secret %s", token.LongLivedSecret(p.link.NamespacedName))
	case err != nil:
		return fmt.Errorf("the link does not work: %w", err)
	case !p.usePolicy || len(p.rights) == 0:
		return nil
	}
	forbidden := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.rights.namespaces()[0], GenerateName: "policy-check-"}}
	if forbidden.Namespace == metav1.NamespaceAll {
		forbidden.Namespace = metav1.NamespaceDefault
	}
	switch err := asLink.Create(ctx, forbidden, client.DryRunAll); {
	case err == nil:
		return fmt.Errorf("ValidatingAdmissionPolicy %s is not enforced; turn on the API server's admission plugin of that name", p.link.Name)
	case strings.Contains(err.Error(), "ValidatingAdmissionPolicy"):
		return nil
	default:
		return fmt.Errorf("the link cannot make Secrets in namespace %s: %w", forbidden.Namespace, err)
	}
}

func (p *plan) secretKey() types.NamespacedName {
	return types.NamespacedName{Namespace: p.OperatorNamespace, Name: argocd.SecretName(p.SourceName)}
}

// clusterSecret returns the target's cluster Secret for the source. It has no ownership markers:
// the operator would prune a Secret of its own that no rule wants.
func (p *plan) clusterSecret(bearerToken string) (*corev1.Secret, error) {
	var entries []string
	for _, grant := range p.Grants {
		entries = append(entries, grant.String())
	}
	return argocd.Encode(cluster.Cluster{
		Name: p.SourceName, Labels: provision.ManagedLabels(), Annotations: map[string]string{v1alpha1.AnnotationAllowImports: strings.Join(entries, ", ")},
		Endpoint:   cluster.Endpoint{Server: p.endpoint.Server, CA: p.endpoint.CA, ServerName: p.endpoint.ServerName, Insecure: p.endpoint.Insecure},
		Credential: cluster.Credential{Token: bearerToken},
	}, p.OperatorNamespace)
}

// pruneRights deletes the rights that the link no longer needs. The operator needs those same rights to revoke the tokens that it
// got with them. So pruneRights first gives the operator a moment to do that, and then revokes any tokens that are left itself.
func (p *plan) pruneRights(ctx context.Context) error {
	if len(p.pruneSteps) == 0 {
		return nil
	}
	var secrets []client.Object
	var err error
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, revokeTimeout, true, func(context.Context) (bool, error) {
		secrets, err = p.secretsToRevoke(ctx)
		return len(secrets) == 0, err
	})
	if err != nil {
		return fmt.Errorf("look for tokens to revoke: %w", err)
	}
	return provision.Run(ctx, p.Source.Client, p.reporter("source"), slices.Concat(provision.Delete(secrets...), p.pruneSteps)...)
}

// secretsToRevoke returns the Secrets that the link's tokens are bound to, in the namespaces that it is about to lose.
func (p *plan) secretsToRevoke(ctx context.Context) (found []client.Object, err error) {
	var secrets metav1.PartialObjectMetadataList
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err = p.Source.Client.List(ctx, &secrets, client.MatchingLabels(provision.ManagedLabels()))
	for _, secret := range secrets.Items {
		if saimport.IsBoundSecret(&secret, p.operator.Installation, p.SourceName) && !p.rights.covers(secret.Namespace) {
			found = append(found, &corev1.Secret{ObjectMeta: secret.ObjectMeta})
		}
	}
	return found, err
}
