package kubeconfig

import (
	"cmp"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The clouds whose logins Argo CD can do itself, named as in spec.credentials.mode.
const (
	ProviderAWS   = "AWS"
	ProviderGCP   = "GCP"
	ProviderAzure = "Azure"
)

// CloudLogin is a recognised exec or auth-provider, and the defaults that it supplies.
type CloudLogin struct {
	// Provider is ProviderAWS, ProviderGCP or ProviderAzure.
	Provider string
	// These are for AWS.
	ClusterName, Region, RoleARN, Profile string
	// These are for Azure.
	ClientID, TenantID string
}

func cloudLogin(user *clientcmdapi.AuthInfo) *CloudLogin {
	switch provider := user.AuthProvider; {
	case user.Exec != nil:
		return command{user.Exec}.login()
	case provider != nil && provider.Name == "gcp":
		return &CloudLogin{Provider: ProviderGCP}
	case provider != nil && provider.Name == "azure":
		return &CloudLogin{Provider: ProviderAzure, ClientID: provider.Config["client-id"], TenantID: provider.Config["tenant-id"]}
	}
	return nil
}

type command struct{ *clientcmdapi.ExecConfig }

func (c command) login() *CloudLogin {
	switch {
	case c.is("aws", "eks", "get-token"), c.is("aws-iam-authenticator", "token"):
		return &CloudLogin{
			Provider:    ProviderAWS,
			ClusterName: c.flag("--cluster-name", "--cluster-id", "-i"),
			Region:      cmp.Or(c.flag("--region"), c.env("AWS_REGION"), c.env("AWS_DEFAULT_REGION")),
			RoleARN:     c.flag("--role-arn", "--role", "-r"),
			Profile:     cmp.Or(c.flag("--profile"), c.env("AWS_PROFILE")),
		}
	case c.is("gke-gcloud-auth-plugin"):
		return &CloudLogin{Provider: ProviderGCP}
	case c.is("kubelogin", "get-token") && c.flag("--oidc-issuer-url") == "": // a generic OIDC plugin has the same name
		return &CloudLogin{
			Provider: ProviderAzure,
			ClientID: cmp.Or(c.flag("--client-id"), c.env("AZURE_CLIENT_ID")),
			TenantID: cmp.Or(c.flag("--tenant-id", "-t"), c.env("AZURE_TENANT_ID")),
		}
	}
	return nil
}

func (c command) is(program string, words ...string) bool {
	base := c.Command[strings.LastIndexAny(c.Command, `/\`)+1:]
	return strings.TrimSuffix(strings.ToLower(base), ".exe") == program &&
		!slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(c.Args, word) })
}

func (c command) flag(names ...string) string {
	for i, arg := range c.Args {
		switch name, value, joined := strings.Cut(arg, "="); {
		case !slices.Contains(names, name):
		case joined:
			return value
		case i+1 < len(c.Args):
			return c.Args[i+1]
		}
	}
	return ""
}

func (c command) env(name string) string {
	for _, variable := range c.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// remedyByServer guesses the cloud of a user without credentials. GKE is the
// usual case, but its addresses are bare IPs.
func remedyByServer(server string) string {
	switch {
	case strings.Contains(server, ".eks.amazonaws.com"):
		return "set spec.credentials.mode to " + ProviderAWS
	case strings.Contains(server, ".azmk8s.io"):
		return "set spec.credentials.mode to " + ProviderAzure
	default:
		return "set spec.credentials.mode to " + ProviderGCP + " if this is GKE, or else give it a token or a client certificate"
	}
}
