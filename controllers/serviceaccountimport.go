package controllers

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/saimport/importer"
)

// AddServiceAccountImport adds the controller for ServiceAccountImports.
func (s *Set) AddServiceAccountImport(tokens *importer.Importer) error {
	return add(s, v1alpha1.KindServiceAccountImport, handler[*v1alpha1.ServiceAccountImport]{
		set: tokens.Set, remove: tokens.Remove,
		fillStatus: func(i *v1alpha1.ServiceAccountImport) readiness { return fillImportStatus(i, tokens) },
	})
}

func fillImportStatus(i *v1alpha1.ServiceAccountImport, tokens *importer.Importer) readiness {
	report, known := tokens.Report(i)
	if !known {
		return readiness{unknown: true}
	}
	i.Status.Secrets, i.Status.ExpirationTime = nil, nil
	if !report.Expires.IsZero() {
		i.Status.Secrets = []v1alpha1.SecretName{{Name: v1alpha1.ImportSecretName(i.Name)}}
		i.Status.ExpirationTime = &metav1.Time{Time: report.Expires}
	}
	switch {
	case refusal.Is(report.Err, v1alpha1.ReasonPending):
		return readiness{busy: true, reason: v1alpha1.ReasonPending, message: report.Err.Error()}
	case report.Err != nil && i.Status.Secrets != nil:
		return failed(fmt.Errorf("%w; meanwhile the last token stays", report.Err))
	case report.Err != nil:
		return failed(report.Err)
	}
	return readiness{ready: true, reason: v1alpha1.ReasonImported, message: fmt.Sprintf(
		"Secret %s holds a token of ServiceAccount %s/%s of cluster %s", v1alpha1.ImportSecretName(i.Name), i.Spec.Namespace, i.Spec.Name, i.Spec.ClusterName)}
}
