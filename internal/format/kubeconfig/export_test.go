package kubeconfig

import (
	"cmp"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Validate returns the endpoint's error, or else the credential's.
func (e Entry) Validate(allow []v1alpha1.Allowance) error {
	return cmp.Or(e.ValidateEndpoint(allow), e.ValidateCredential())
}
