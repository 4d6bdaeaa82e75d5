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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

// holder is whom a link was made for. It is the content of v1alpha1.AnnotationGrantedFor.
type holder struct {
	Server string    `json:"server"`
	UID    types.UID `json:"uid,omitempty"`
	Secret string    `json:"secret"`
}

// is also holds for a target that has moved, or was recreated at its address.
func (h holder) is(other holder) bool {
	return h.Secret == other.Secret && (h.Server == other.Server || h.UID != "" && h.UID == other.UID)
}

// check fills in the plan, and returns all that blocks it. It changes nothing.
func (p *plan) check(ctx context.Context) error {
	_, sourceErr := p.Source.Identify(ctx)
	targetUID, targetErr := p.Target.Identify(ctx)
	if targetErr == nil {
		targetErr = p.checkInstalled(ctx)
	}
	if err := errors.Join(in("source", sourceErr), in("target", targetErr)); err != nil {
		return err
	}
	p.holder = holder{Server: cluster.CanonicalServer(p.Target.Config.Host), UID: targetUID, Secret: p.secretKey().String()}
	if err := in("source", p.chooseEndpoint(ctx)); err != nil {
		return err
	}
	inTarget := p.checkTarget(ctx)
	return errors.Join(in("source", p.checkSource(ctx)), in("target", inTarget))
}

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

func serves(c client.Client, kind client.Object) (bool, error) {
	_, err := c.IsObjectNamespaced(kind)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

func (p *plan) chooseEndpoint(ctx context.Context) (err error) {
	if kubeconfig.IsInCluster(p.SourceServer) || p.SourceServer == "" && kubeconfig.IsInCluster(p.Source.Config.Host) {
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

// checkTarget sees to it that the source's name is free, or is this source's from an earlier run.
func (p *plan) checkTarget(ctx context.Context) error {
	for _, namespace := range []string{p.OperatorNamespace, p.operator.ArgoCDNamespace} {
		var fleet corev1.SecretList
		err := p.Target.Client.List(ctx, &fleet, client.InNamespace(namespace), client.MatchingLabels{argocd.LabelSecretType: argocd.SecretTypeCluster})
		if err != nil && (namespace == p.OperatorNamespace || !apierrors.IsForbidden(err)) {
			return err
		}
		for i := range fleet.Items {
			if err := p.checkNamesake(ctx, &fleet.Items[i]); err != nil {
				return err
			}
		}
	}
	secret, err := p.clusterSecret("")
	if err == nil {
		_, err = apply(ctx, client.NewDryRunClient(p.Target.Client), secret)
	}
	return err
}

func (p *plan) checkNamesake(ctx context.Context, secret *corev1.Secret) error {
	earlier, _ := argocd.Decode(secret) // The name and the server are read in any case.
	inPlace := client.ObjectKeyFromObject(secret) == p.secretKey()
	if !inPlace && earlier.Name != p.SourceName {
		return nil
	}
	account := satoken.AccountOf(earlier.Credential.Token)
	if !inPlace || !madeByKubeferry(secret) || !strings.HasPrefix(account.Name, linkPrefix) {
		return fmt.Errorf("%s, which bootstrap did not make, has the name %s; set --source-name, or give that Secret the annotation %s to import through it",
			describe(secret), p.SourceName, v1alpha1.AnnotationAllowImports)
	}
	if cluster.CanonicalServer(earlier.Server) != cluster.CanonicalServer(p.endpoint.Server) {
		var lasting corev1.Secret
		err := p.Source.Client.Get(ctx, token.LongLivedSecret(account), &lasting)
		if err != nil || string(lasting.Data[corev1.ServiceAccountTokenKey]) != earlier.Credential.Token {
			return fmt.Errorf("the name %s is that of another source, at %s; set --source-name or, if that cluster is gone, delete %s", p.SourceName, earlier.Server, describe(secret))
		}
	}
	if account != p.link.account() {
		p.Warn(fmt.Sprintf("the earlier link, ServiceAccount %s of the source, is no longer used; delete it", account))
	}
	granted, err := ParseGrants(secret.Annotations[v1alpha1.AnnotationAllowImports])
	if p.KeepGrants {
		if p.Grants = granted; err != nil {
			return fmt.Errorf("the grants on %s are invalid: %w; set --allow", describe(secret), err)
		}
	}
	for _, grant := range granted {
		if !slices.Contains(p.Grants, grant) {
			p.Warn(fmt.Sprintf("the earlier grant %s is withdrawn, with the tokens that only it allows; to keep it, give it as an --allow too", grant))
		}
	}
	return nil
}

// checkSource works out the link's objects, and has the server judge each write as a dry run.
func (p *plan) checkSource(ctx context.Context) error {
	var warnings []string
	p.rights, warnings = rightsFor(p.Grants)
	for _, warning := range warnings {
		p.Warn(warning)
	}
	if err := errors.Join(p.checkHolder(ctx), p.checkAccounts(ctx)); err != nil {
		return err
	}
	record, err := json.Marshal(p.holder)
	if err != nil {
		return err
	}
	account := &corev1.ServiceAccount{ObjectMeta: p.link.meta(p.link.account().Namespace, "")}
	account.Annotations = map[string]string{v1alpha1.AnnotationGrantedFor: string(record)}
	p.wanted = []client.Object{account}
	if p.guarded, err = serves(p.Source.Client, &admissionv1.ValidatingAdmissionPolicy{}); err != nil {
		return err
	} else if p.guarded {
		p.wanted = append(p.wanted, p.link.policy()...)
	} else if len(p.rights) > 0 {
		p.Warn("the source has no ValidatingAdmissionPolicy API, so the link can create and delete any Secret beside the accounts, " +
			"and so get lasting tokens there; run bootstrap again once the source has Kubernetes 1.30")
	}
	p.wanted = append(p.wanted, p.link.roles(p.rights)...)

	dry := client.NewDryRunClient(p.Source.Client)
	blocks := []error{token.CheckLongLived(ctx, p.Source.Client, p.link.account())}
	for _, obj := range p.wanted {
		// In a dry run, a binding's role has not been made.
		_, err := apply(ctx, dry, obj)
		blocks = append(blocks, client.IgnoreNotFound(err))
	}
	p.surplus, err = p.link.surplus(ctx, dry, p.wanted)
	for _, obj := range p.surplus {
		blocks = append(blocks, remove(ctx, dry, obj))
	}
	if blocks = append(blocks, err); slices.ContainsFunc(blocks, apierrors.IsForbidden) {
		blocks = append(blocks, errors.New("use a context of an administrator"))
	}
	return errors.Join(blocks...)
}

// checkHolder keeps two targets of one name from taking each other's rights away.
func (p *plan) checkHolder(ctx context.Context) error {
	var account corev1.ServiceAccount
	var earlier holder
	if p.Source.Client.Get(ctx, p.link.account(), &account) == nil &&
		json.Unmarshal([]byte(account.Annotations[v1alpha1.AnnotationGrantedFor]), &earlier) == nil && !earlier.is(p.holder) {
		return fmt.Errorf("%s is the link of Secret %s at %s; set --target-name or, if that is gone, delete the account", describe(&account), earlier.Secret, earlier.Server)
	}
	return nil
}

func (p *plan) checkAccounts(ctx context.Context) error {
	var blocks []error
	for _, namespace := range p.rights.namespaces() {
		if namespace == metav1.NamespaceAll {
			continue
		}
		if apierrors.IsNotFound(p.Source.Client.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{})) {
			blocks = append(blocks, fmt.Errorf("there is no namespace %s; create it, or correct --allow", namespace))
			continue
		}
		for _, name := range p.rights[namespace] {
			key := client.ObjectKey{Namespace: namespace, Name: name}
			if name != anyAccount && apierrors.IsNotFound(p.Source.Client.Get(ctx, key, &corev1.ServiceAccount{})) {
				p.Warn(fmt.Sprintf("the source has no ServiceAccount %s; its imports wait until it is created", key))
			}
		}
	}
	return errors.Join(blocks...)
}

// in starts each line of an error with the cluster that it is about.
func in(side string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(side + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+side+": "))
}
