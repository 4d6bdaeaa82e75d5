package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

func (inv inventory) imports(ctx context.Context) ([]Import, error) {
	found, err := listKind[*v1alpha1.ServiceAccountImport](ctx, inv.inquiry, v1alpha1.KindServiceAccountImport, &v1alpha1.ServiceAccountImportList{}, inv.where, inv.where)
	rows := make([]Import, 0, len(found))
	for _, resource := range found {
		rows = append(rows, inv.importOf(resource))
	}
	slices.SortFunc(rows, func(a, b Import) int { return a.compare(b.Ref) })
	return rows, err
}

func (v *view) importOf(resource *v1alpha1.ServiceAccountImport) Import {
	var fault error
	if !v.settings.Watches(resource.Namespace) {
		fault = notWatched(resource.Namespace)
	}
	row := Import{
		Rule:           summaryOf(ownership.OwnerOf(v1alpha1.KindServiceAccountImport, resource), readyOf(resource, resource.Observed()), fault),
		Account:        Place{Cluster: resource.Spec.ClusterName, Ref: Ref{Kind: "ServiceAccount", Namespace: string(resource.Spec.Namespace), Name: resource.Spec.Name}},
		ExpirationTime: resource.Status.ExpirationTime,
	}
	if len(resource.Status.Secrets) > 0 {
		row.Secret = &Ref{Kind: "Secret", Namespace: resource.Namespace, Name: resource.Status.Secrets[0].Name}
	}
	// The status of an operator that has stopped goes on saying Ready.
	if row.Ready && row.ExpirationTime != nil && row.ExpirationTime.Time.Before(time.Now()) {
		row.Ready, row.Verdict = false, Verdict{v1alpha1.ReasonCredentialsExpired, "the token has expired and has not been renewed; check that the operator is running"}
	}
	return row
}

// aboutImport says how the import that owns a Secret stands.
func (v *view) aboutImport(ctx context.Context, owner ownership.Owner) ([]Answer, error) {
	var resource v1alpha1.ServiceAccountImport
	var verdict Verdict
	switch err := v.Client.Get(ctx, owner.Key(), &resource); {
	case apierrors.IsForbidden(err):
		v.miss("you may not get %s, so its state cannot be told", owner)
		return nil, nil
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		verdict = Verdict{v1alpha1.ReasonSourceGone, fmt.Sprintf(
			"%s, and its Secret goes once its tokens are revoked or have expired; check that the operator is running and reaches the account's cluster", departure(owner))}
	case err != nil:
		return nil, err
	default:
		row := v.importOf(&resource)
		if verdict = row.Verdict; row.ExpirationTime != nil {
			verdict.Message += fmt.Sprintf(" (expiry: %s)", row.ExpirationTime.UTC().Format(time.RFC3339))
		}
	}
	return []Answer{{Rule: new(ruleRef(owner)), Verdict: verdict}}, nil
}
