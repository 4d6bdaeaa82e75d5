package cloudauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"regexp"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

var entraCode = regexp.MustCompile(`(AADSTS\d+)`)

func fetchAzure(ctx context.Context, login kubeconfig.CloudLogin) (token, error) {
	transport := &recordingTransport{ctx: ctx}
	options := azcore.ClientOptions{
		Transport: &http.Client{Transport: transport},
		Retry:     policy.RetryOptions{MaxRetries: -1}, // the caller backs off
	}
	var identity azcore.TokenCredential
	var remedy string
	var err error
	// Instance discovery checks an authority against the public cloud. This one is the operator's own setting.
	switch login.LoginMethod {
	case "":
		remedy = "label its pod azure.workload.identity/use=true, and give the client ID a federated credential for its ServiceAccount"
		identity, err = azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, ClientID: login.ClientID, TenantID: login.TenantID, DisableInstanceDiscovery: true,
		})
	case "spn":
		remedy = "give it the service principal's AZURE_CLIENT_SECRET, and check the client and tenant ID"
		identity, err = azidentity.NewClientSecretCredential(
			cmp.Or(login.TenantID, os.Getenv("AZURE_TENANT_ID")), cmp.Or(login.ClientID, os.Getenv("AZURE_CLIENT_ID")), os.Getenv("AZURE_CLIENT_SECRET"),
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	case "msi":
		remedy = "assign the managed identity to the nodes that it runs on"
		managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
		if login.ClientID != "" {
			managed.ID = azidentity.ClientID(login.ClientID)
		}
		identity, err = azidentity.NewManagedIdentityCredential(managed)
	default:
		return token{}, errors.New("the cluster Secret's AAD_LOGIN_METHOD needs a person or a program, or is unknown; use workloadidentity, msi or spn")
	}
	if err != nil {
		return token{}, errors.New("the operator has no identity there; " + remedy)
	}
	fresh, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{azureScope(login)}})
	if err != nil {
		return token{}, transport.describe(err, entraCode, remedy)
	}
	return token{fresh.Token, fresh.ExpiresOn}, nil
}

// azureScope uses a cluster Secret's server ID only if the operator's environment has the same one.
// Otherwise the Secret's author could collect a token for any Azure service that the operator may use.
func azureScope(login kubeconfig.CloudLogin) string {
	if login.ServerID != "" && login.ServerID == os.Getenv("AAD_SERVER_APPLICATION_ID") {
		return login.ServerID + "/.default"
	}
	return kubeconfig.AKSServerID + "/.default"
}
