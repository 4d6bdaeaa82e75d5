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

// entraCode finds the error code of Microsoft Entra ID in the text of an error.
var entraCode = regexp.MustCompile(`(AADSTS\d+)`)

// fetchAzure gets a token for AKS from Microsoft Entra ID. The login methods are named as in kubelogin.
func fetchAzure(ctx context.Context, login kubeconfig.CloudLogin) (token, error) {
	transport := &recordingTransport{ctx: ctx}
	options := azcore.ClientOptions{
		Transport: &http.Client{Transport: transport},
		Retry:     policy.RetryOptions{MaxRetries: -1}, // the caller backs off
	}
	var identity azcore.TokenCredential
	var remedy string // What to tell the user to do about the operator if this method fails.
	var err error
	// With instance discovery, the SDK would ask Azure's public cloud whether the login server is genuine.
	// That is not needed, because the login server comes from the operator's own environment and never from a Secret.
	switch login.LoginMethod {
	case "": // Workload identity.
		remedy = "label its pod azure.workload.identity/use=true, and give the client ID a federated credential for its ServiceAccount"
		identity, err = azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, ClientID: login.ClientID, TenantID: login.TenantID, DisableInstanceDiscovery: true,
		})
	case "spn": // A service principal with a client secret.
		remedy = "give it the service principal's AZURE_CLIENT_SECRET, and check the client and tenant ID"
		identity, err = azidentity.NewClientSecretCredential(
			cmp.Or(login.TenantID, os.Getenv("AZURE_TENANT_ID")), cmp.Or(login.ClientID, os.Getenv("AZURE_CLIENT_ID")), os.Getenv("AZURE_CLIENT_SECRET"),
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	case "msi": // The managed identity of the node.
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

// azureScope returns the service to request a token for. That is AKS, unless the cluster Secret and the operator's environment
// both name the same other server ID. If the Secret alone could choose, its author could have a token for
// any Azure service that the operator may use sent to their own server.
func azureScope(login kubeconfig.CloudLogin) string {
	if login.ServerID != "" && login.ServerID == os.Getenv("AAD_SERVER_APPLICATION_ID") {
		return login.ServerID + "/.default"
	}
	return kubeconfig.AKSServerID + "/.default"
}
