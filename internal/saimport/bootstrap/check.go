package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube/provision"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

// targetRecord says which target cluster a link was made for. The link is the ServiceAccount in the source cluster that the target
// logs in as. The record is stored on it as JSON, in v1alpha1.AnnotationGrantedFor.
type targetRecord struct {
	Server string    `json:"server"`
	UID    types.UID `json:"uid,omitempty"`
	Secret string    `json:"secret"`
}

// same reports whether two records are of one target. The address or the UID is enough, because a cluster may have moved to a new
// address, or have been recreated at its old one.
func (t targetRecord) same(other targetRecord) bool {
	sameUID := t.UID != "" && t.UID == other.UID
	return t.Secret == other.Secret && (t.Server == other.Server || sameUID)
}

// check fills in the plan, and returns every error that would stop it. It changes nothing.
func (p *plan) check(ctx context.Context) error {
	_, sourceErr := p.Source.Identify(ctx)
	targetUID, targetErr := p.Target.Identify(ctx)
	if targetErr == nil {
		targetErr = p.checkInstalled(ctx)
	}
	if err := errors.Join(prefixError("source", sourceErr), prefixError("target", targetErr)); err != nil {
		return err
	}
	p.target = targetRecord{Server: cluster.CanonicalServer(p.Target.Config.Host), UID: targetUID, Secret: p.secretKey().String()}
	if err := prefixError("source", p.chooseEndpoint(ctx)); err != nil {
		return err
	}
	// checkTarget goes first: with KeepGrants it reads the grants, from which checkSource works out the rights.
	targetErr = p.checkTarget(ctx)
	return errors.Join(prefixError("source", p.checkSource(ctx)), prefixError("target", targetErr))
}

// checkInstalled checks that the target has kubeferry, and reads the operator's flags into p.operator.
func (p *plan) checkInstalled(ctx context.Context) error {
	switch installed, err := serves(p.Target.Client, &v1alpha1.ServiceAccountImport{}); {
	case err != nil:
		return err
	case !installed:
		remedy := "install kubeferry there"
		if swapped, _ := serves(p.Source.Client, &v1alpha1.ServiceAccountImport{}); swapped {
			remedy = "the source has it, so the two may be swapped: the source has the accounts, and the target runs kubeferry"
		}
		return fmt.Errorf("context %q lacks the CRD serviceaccountimports.%s; %s", p.Target.Context, v1alpha1.Group, remedy)
	}
	if err := p.Target.Client.Get(ctx, client.ObjectKey{Name: p.OperatorNamespace}, &corev1.Namespace{}); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no namespace %s; install the operator, or set --operator-namespace", p.OperatorNamespace)
	}
	var err error
	if p.operator, err = settings.Read(ctx, p.Target.Client, p.OperatorNamespace); err != nil {
		p.operator = settings.Defaults(p.OperatorNamespace)
		p.Warn(fmt.Sprintf("no operator is known to run in namespace %s of the target (%v); start it, or set --operator-namespace", p.OperatorNamespace, err))
	}
	return nil
}

// serves reports whether a cluster has the API for a kind. It asks for the kind's scope only because that makes the client run
// discovery.
func serves(c client.Client, kind client.Object) (bool, error) {
	_, err := c.IsObjectNamespaced(kind)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// chooseEndpoint sets p.endpoint: the address and CA with which the target's operator will reach the source.
func (p *plan) chooseEndpoint(ctx context.Context) (err error) {
	if kubeconfig.IsInCluster(p.SourceServer) || (p.SourceServer == "" && kubeconfig.IsInCluster(p.Source.Config.Host)) {
		return errors.New("its address would lead the operator to its own cluster; set --source-server to one that works from outside")
	}
	if p.endpoint, err = p.Source.Endpoint(ctx, p.SourceServer); err != nil {
		return fmt.Errorf("%w; set --source-server to the address at which the target reaches the source", err)
	}
	for _, warning := range p.endpoint.Warnings("--source-server") {
		p.Warn(warning)
	}
	return nil
}

// checkTarget checks that the source's name is free in the target, or was given to this source by an earlier run.
func (p *plan) checkTarget(ctx context.Context) error {
	for _, namespace := range []string{p.OperatorNamespace, p.operator.ArgoCDNamespace} {
		var fleet corev1.SecretList
		err := p.Target.Client.List(ctx, &fleet, client.InNamespace(namespace), client.MatchingLabels{argocd.LabelSecretType: argocd.SecretTypeCluster})
		// The user need not have access to Argo CD's namespace.
		skipped := apierrors.IsForbidden(err) && namespace != p.OperatorNamespace
		if err != nil && !skipped {
			return err
		}
		for i := range fleet.Items {
			if err := p.checkClusterSecret(ctx, &fleet.Items[i]); err != nil {
				return err
			}
		}
	}
	// Check in a dry run that the cluster Secret can be written. Its token is not known yet.
	secret, err := p.clusterSecret("")
	if err == nil {
		err = provision.Run(ctx, client.NewDryRunClient(p.Target.Client), nil, owner.Apply(secret)...)
	}
	return err
}

// checkClusterSecret looks at one cluster Secret of the target. It fails if the Secret has the source's name, but bootstrap did not
// make it or made it for another cluster. If an earlier run made it for this source, its grants become p.Grants with KeepGrants.
// Otherwise there is a warning for each of them that p.Grants lacks.
func (p *plan) checkClusterSecret(ctx context.Context, secret *corev1.Secret) error {
	earlier, _ := argocd.Decode(secret) // Decode returns the name and the server even with an error.
	sameSecret := client.ObjectKeyFromObject(secret) == p.secretKey()
	if !sameSecret && earlier.Name != p.SourceName {
		return nil
	}
	account := satoken.AccountOf(earlier.Credential.Token)
	madeByBootstrap := sameSecret && provision.IsManaged(secret) && strings.HasPrefix(account.Name, linkPrefix)
	if !madeByBootstrap {
		return fmt.Errorf("%s, which bootstrap did not make, has the name %s; set --source-name, or give that Secret the annotation %s to import through it",
			provision.Describe(secret), p.SourceName, v1alpha1.AnnotationAllowImports)
	}
	if !cluster.SameServer(earlier.Server, p.endpoint.Server) {
		// The address differs. This is still the same source if it holds the token that the earlier run stored, and otherwise an
		// error.
		var tokenSecret corev1.Secret
		err := p.Source.Client.Get(ctx, token.LongLivedSecret(account), &tokenSecret)
		if err != nil || string(tokenSecret.Data[corev1.ServiceAccountTokenKey]) != earlier.Credential.Token {
			return fmt.Errorf("the name %s is that of another source, at %s; set --source-name or, if that cluster is gone, delete %s", p.SourceName, earlier.Server, provision.Describe(secret))
		}
	}
	if account != p.link.NamespacedName {
		p.Warn(fmt.Sprintf("the earlier link, ServiceAccount %s of the source, is no longer used; delete it", account))
	}
	granted, err := ParseGrants(secret.Annotations[v1alpha1.AnnotationAllowImports])
	if p.KeepGrants {
		p.Grants = granted
		if err != nil {
			return fmt.Errorf("the grants on %s are invalid: %w; set --allow", provision.Describe(secret), err)
		}
	}
	for _, grant := range granted {
		if !slices.Contains(p.Grants, grant) {
			p.Warn(fmt.Sprintf("the earlier grant %s is withdrawn, with the tokens that only it allows; to keep it, give it as an --allow too", grant))
		}
	}
	return nil
}

// checkSource works out the steps that write the link, its admission policy and its roles, and has the source check each in a dry
// run.
func (p *plan) checkSource(ctx context.Context) error {
	var warnings []string
	p.rights, warnings = rightsFor(p.Grants)
	for _, warning := range warnings {
		p.Warn(warning)
	}
	if err := errors.Join(p.checkLinkName(ctx), p.checkAccounts(ctx)); err != nil {
		return err
	}
	record, err := json.Marshal(p.target)
	if err != nil {
		return err
	}
	account := p.link.ServiceAccount()
	account.Annotations = map[string]string{v1alpha1.AnnotationGrantedFor: string(record)}
	wanted := []client.Object{account}
	if p.usePolicy, err = serves(p.Source.Client, &admissionv1.ValidatingAdmissionPolicy{}); err != nil {
		return err
	}
	if p.usePolicy {
		wanted = append(wanted, linkPolicy(p.link)...)
	} else if len(p.rights) > 0 {
		p.Warn("the source has no ValidatingAdmissionPolicy API, so the link can create and delete any Secret beside the accounts, " +
			"and so get long-lived tokens there; run bootstrap again once the source has Kubernetes 1.30")
	}
	p.applySteps = owner.Apply(append(wanted, linkRoles(p.link, p.rights)...)...)

	bindingsThenRoles := []client.ObjectList{&rbacv1.ClusterRoleBindingList{}, &rbacv1.RoleBindingList{}, &rbacv1.ClusterRoleList{}, &rbacv1.RoleList{}}
	existing, err := provision.List(ctx, p.Source.Client, bindingsThenRoles, client.MatchingLabels(account.Labels))
	p.pruneSteps = provision.Delete(provision.Unwanted(existing, p.applySteps)...)

	errs := []error{token.CheckLongLived(ctx, p.Source.Client, p.link.NamespacedName), err}
	for _, step := range slices.Concat(p.applySteps, p.pruneSteps) {
		errs = append(errs, provision.DryRun(ctx, p.Source.Client, step))
	}
	if slices.ContainsFunc(errs, apierrors.IsForbidden) {
		errs = append(errs, errors.New("use a context of an administrator"))
	}
	return errors.Join(errs...)
}

// checkLinkName fails if the link already exists for another target. A link is named after its target, so two targets of the same
// name would share one, and each run would take the other's rights away.
func (p *plan) checkLinkName(ctx context.Context) error {
	var account corev1.ServiceAccount
	var earlier targetRecord
	recorded := p.Source.Client.Get(ctx, p.link.NamespacedName, &account) == nil &&
		json.Unmarshal([]byte(account.Annotations[v1alpha1.AnnotationGrantedFor]), &earlier) == nil
	if recorded && !earlier.same(p.target) {
		return fmt.Errorf("%s is the link of Secret %s at %s; set --target-name or, if that is gone, delete the account", provision.Describe(&account), earlier.Secret, earlier.Server)
	}
	return nil
}

// checkAccounts fails for a granted namespace that the source lacks, and warns of a missing ServiceAccount.
func (p *plan) checkAccounts(ctx context.Context) error {
	var errs []error
	for _, namespace := range p.rights.namespaces() {
		if namespace == metav1.NamespaceAll {
			continue
		}
		if apierrors.IsNotFound(p.Source.Client.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{})) {
			errs = append(errs, fmt.Errorf("there is no namespace %s; create it, or correct --allow", namespace))
			continue
		}
		for _, name := range p.rights[namespace] {
			key := client.ObjectKey{Namespace: namespace, Name: name}
			if name != anyAccount && apierrors.IsNotFound(p.Source.Client.Get(ctx, key, &corev1.ServiceAccount{})) {
				p.Warn(fmt.Sprintf("the source has no ServiceAccount %s; its imports wait until it is created", key))
			}
		}
	}
	return errors.Join(errs...)
}

// prefixError starts each line of an error with the cluster that it is about, "source" or "target". It returns nil for nil.
func prefixError(side string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(side + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+side+": "))
}
