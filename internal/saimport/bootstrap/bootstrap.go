// Package bootstrap links two clusters, so that the target can import service accounts from the source.
//
// The source gets an account with just the rights that the grants need, and the target a cluster
// Secret with its token. Each step converges, so a run that was cut short is finished by the next.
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
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/kube/userconfig"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/saimport/importer"
)

const (
	pollInterval = 100 * time.Millisecond
	// settleWait is how long the source is given to act on a new token, role or policy.
	settleWait = 20 * time.Second
	// revokeWait is how long the operator is given to revoke what a withdrawn grant allowed.
	revokeWait = 5 * time.Second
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

	// Report is told what became of each object, and Warn what the user should know.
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

// plan is what check has found out.
type plan struct {
	Options
	link     link
	holder   holder
	operator settings.Settings
	endpoint userconfig.Endpoint
	rights   rights
	// guarded says that the source has admission policies.
	guarded bool
	// wanted and surplus are objects of the source, in the order of writing.
	wanted, surplus []client.Object
}

// Run checks both clusters, makes the link, and returns the grants that are now in force.
func Run(ctx context.Context, o Options) ([]access.ImportGrant, error) {
	p := &plan{Options: o, link: link(linkPrefix + o.TargetName)}
	if err := p.check(ctx); err != nil {
		return nil, fmt.Errorf("nothing was changed, because of this:\n%w", err)
	}
	if err := p.carryOut(ctx); err != nil {
		return nil, fmt.Errorf("%w\nrun the same command again to finish", err)
	}
	return p.Grants, nil
}

// carryOut hands the token over only once the policy holds, and takes rights away only after the grants that needed them.
func (p *plan) carryOut(ctx context.Context) error {
	for _, obj := range p.wanted {
		if err := p.put(ctx, "source", p.Source.Client, obj); err != nil {
			return err
		}
	}
	lasting, err := token.LongLived(ctx, p.Source.Client, p.link.account())
	if err == nil {
		err = p.try(ctx, lasting.Value)
	}
	if err != nil {
		return in("source", err)
	}
	secret, err := p.clusterSecret(lasting.Value)
	if err != nil {
		return err
	}
	if err := p.put(ctx, "target", p.Target.Client, secret); err != nil {
		return err
	}
	return in("source", p.narrow(ctx))
}

func (p *plan) put(ctx context.Context, side string, c client.Client, obj client.Object) error {
	result, err := apply(ctx, c, obj)
	if err == nil {
		p.Report(fmt.Sprintf("%s: %s %s", side, describe(obj), result))
	}
	return in(side, err)
}

// try logs in as the link, and waits until its rights and its policy are in force.
func (p *plan) try(ctx context.Context, value string) error {
	asLink, err := p.Source.As(value, p.endpoint)
	if err != nil {
		return err
	}
	var last error
	if wait.PollUntilContextTimeout(ctx, pollInterval, settleWait, true, func(context.Context) (bool, error) {
		last = p.tryOnce(ctx, asLink)
		return last == nil, nil
	}) != nil {
		return errors.Join(last, ctx.Err())
	}
	return nil
}

func (p *plan) tryOnce(ctx context.Context, asLink client.Client) error {
	switch err := asLink.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &corev1.Namespace{}); {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the server does not accept the link's token; set --source-server to an address that takes service account tokens or, "+
			"if the cluster's signing key has changed, delete Secret %s", token.LongLivedSecret(p.link.account()))
	case err != nil:
		return fmt.Errorf("the link does not work: %w", err)
	case !p.guarded || len(p.rights) == 0:
		return nil
	}
	stray := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.rights.namespaces()[0], GenerateName: "not-an-anchor-"}}
	if stray.Namespace == metav1.NamespaceAll {
		stray.Namespace = metav1.NamespaceDefault
	}
	switch err := asLink.Create(ctx, stray, client.DryRunAll); {
	case err == nil:
		return fmt.Errorf("ValidatingAdmissionPolicy %s is not enforced; turn on the API server's admission plugin of that name", p.link)
	case strings.Contains(err.Error(), "ValidatingAdmissionPolicy"):
		return nil
	default:
		return fmt.Errorf("the link cannot make Secrets in namespace %s: %w", stray.Namespace, err)
	}
}

func (p *plan) secretKey() types.NamespacedName {
	return types.NamespacedName{Namespace: p.OperatorNamespace, Name: argocd.SecretName(p.SourceName)}
}

// clusterSecret has no ownership markers: the operator would prune a Secret of its own that no rule wants.
func (p *plan) clusterSecret(bearerToken string) (*corev1.Secret, error) {
	var entries []string
	for _, grant := range p.Grants {
		entries = append(entries, grant.String())
	}
	return argocd.Encode(cluster.Cluster{
		Name: p.SourceName, Labels: token.MadeByKubeferry(), Annotations: map[string]string{v1alpha1.AnnotationAllowImports: strings.Join(entries, ", ")},
		Endpoint:   cluster.Endpoint{Server: p.endpoint.Server, CA: p.endpoint.CA, ServerName: p.endpoint.ServerName, Insecure: p.endpoint.Insecure},
		Credential: cluster.Credential{Token: bearerToken},
	}, p.OperatorNamespace)
}

// narrow takes the surplus rights away. Without them the operator could not revoke
// the tokens that they gave, so it gets a moment for that, and the rest is revoked here.
func (p *plan) narrow(ctx context.Context) error {
	if len(p.surplus) == 0 {
		return nil
	}
	var anchors []client.Object
	var err error
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, revokeWait, true, func(context.Context) (bool, error) {
		anchors, err = p.strandedAnchors(ctx)
		return len(anchors) == 0, err
	})
	if err != nil {
		return fmt.Errorf("look for tokens to revoke: %w", err)
	}
	for _, obj := range slices.Concat(anchors, p.surplus) {
		if err := remove(ctx, p.Source.Client, obj); err != nil {
			return err
		}
		p.Report("source: " + describe(obj) + " deleted")
	}
	return nil
}

// strandedAnchors returns the link's anchors in the namespaces that it is about to lose.
func (p *plan) strandedAnchors(ctx context.Context) (anchors []client.Object, err error) {
	var secrets metav1.PartialObjectMetadataList
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err = p.Source.Client.List(ctx, &secrets, client.MatchingLabels(token.MadeByKubeferry()))
	for _, secret := range secrets.Items {
		if importer.IsAnchor(&secret, p.operator.Installation, p.SourceName) && !p.rights.reach(secret.Namespace) {
			anchors = append(anchors, &corev1.Secret{ObjectMeta: secret.ObjectMeta})
		}
	}
	return anchors, err
}
