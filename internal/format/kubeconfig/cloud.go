package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The cloud providers that Argo CD can log in to by itself, named as in spec.credentials.mode.
const (
	ProviderAWS   = "AWS"
	ProviderGCP   = "GCP"
	ProviderAzure = "Azure"
)

// AKSServerID is the Microsoft Entra application that every AKS API server accepts tokens for.
const AKSServerID = "6dae42f8-4368-4678-94ff-3960e28e3630"

// aksPublicClientID is the application that people use to log in to AKS. A workload cannot use it.
const aksPublicClientID = "80faf920-1908-4b52-b5ef-a8e7bedfc67a"

// azurePublicCloud is the environment that kubelogin uses unless it is given another.
const azurePublicCloud = "AzurePublicCloud"

// CloudLogin says how to get a token from a cloud. It holds no secret.
type CloudLogin struct {
	// Provider is ProviderAWS, ProviderGCP or ProviderAzure.
	Provider string
	// These are for AWS.
	ClusterName, Region, RoleARN, Profile string
	// These are for Azure.
	ClientID, TenantID string
	// ServerID is the audience of an Azure token, and Environment the Azure cloud that issues it. They are empty for the defaults.
	ServerID, Environment string
	// LoginMethod is kubelogin's login method, or empty for workload identity. It is read only from a cluster Secret,
	// because the method in a kubeconfig was chosen for a different machine.
	LoginMethod string
}

var (
	safeArgument = regexp.MustCompile(`^\w[-\w+=,.@:/]{0,999}$`)
	// hostLabel is for values that become part of a token endpoint's host name.
	hostLabel = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9]{0,62}$`)
	tenant    = regexp.MustCompile(`^[a-zA-Z0-9][-.a-zA-Z0-9]{0,252}$`)
)

// Validate refuses a login that is incomplete, or has a value that could be parsed as a command-line flag or change a
// URL. The error names the field of spec.credentials to set, if there is one.
func (l CloudLogin) Validate() error {
	if l.Provider == ProviderAWS && l.ClusterName == "" {
		return errors.New("its EKS cluster has no name; set spec.credentials.aws.clusterName")
	}
	for _, field := range []struct {
		value, what, path string
		form              *regexp.Regexp
	}{
		{l.ClusterName, "EKS cluster name", "aws.clusterName", safeArgument},
		{l.Region, "AWS region", "aws.region", hostLabel},
		{l.RoleARN, "AWS role", "aws.roleARN", safeArgument},
		{l.Profile, "AWS profile", "aws.profile", safeArgument},
		{l.ClientID, "Azure client ID", "azure.clientID", safeArgument},
		{l.TenantID, "Azure tenant ID", "azure.tenantID", tenant},
		{l.ServerID, "Azure server ID", "", safeArgument},
		{l.Environment, "Azure environment", "", hostLabel},
	} {
		switch {
		case field.value == "" || field.form.MatchString(field.value):
		case field.path == "":
			return fmt.Errorf("its %s %s is malformed; fix it", field.what, quote(field.value))
		default:
			return fmt.Errorf("its %s %s is malformed; fix it, or set spec.credentials.%s", field.what, quote(field.value), field.path)
		}
	}
	return nil
}

func cloudLogin(user *clientcmdapi.AuthInfo) *CloudLogin {
	switch provider := user.AuthProvider; {
	case user.Exec != nil:
		return execPlugin{user.Exec}.login()
	case provider != nil && provider.Name == "gcp":
		return &CloudLogin{Provider: ProviderGCP}
	case provider != nil && provider.Name == "azure":
		return &CloudLogin{
			Provider: ProviderAzure, ClientID: provider.Config["client-id"], TenantID: provider.Config["tenant-id"],
			ServerID: provider.Config["apiserver-id"], Environment: provider.Config["environment"],
		}
	}
	return nil
}

// isInteractiveLogin reports whether user logs in to Azure as a person. A workload cannot use that client ID.
func isInteractiveLogin(user *clientcmdapi.AuthInfo) bool {
	if user.Exec == nil {
		return true
	}
	c := execPlugin{user.Exec}
	method := cmp.Or(c.flag("--login", "-l"), c.env("AAD_LOGIN_METHOD"))
	return slices.Contains([]string{"devicecode", "interactive", "ropc"}, method)
}

type execPlugin struct{ *clientcmdapi.ExecConfig }

func (c execPlugin) login() *CloudLogin {
	switch {
	case c.runs("aws", "eks", "get-token"), c.runs("aws-iam-authenticator", "token"):
		return &CloudLogin{
			Provider:    ProviderAWS,
			ClusterName: c.flag("--cluster-name", "--cluster-id", "-i"),
			Region:      cmp.Or(c.flag("--region"), c.env("AWS_REGION"), c.env("AWS_DEFAULT_REGION")),
			RoleARN:     c.flag("--role-arn", "--role", "-r"),
			Profile:     cmp.Or(c.flag("--profile"), c.env("AWS_PROFILE")),
		}
	case c.runs("gke-gcloud-auth-plugin"):
		return &CloudLogin{Provider: ProviderGCP}
	case c.runs("kubelogin", "get-token") && c.flag("--oidc-issuer-url") == "": // A generic OIDC plugin has the same name.
		return &CloudLogin{
			Provider: ProviderAzure,
			ClientID: cmp.Or(c.flag("--client-id"), c.env("AZURE_CLIENT_ID")),
			TenantID: cmp.Or(c.flag("--tenant-id", "-t"), c.env("AZURE_TENANT_ID")),
			ServerID: c.flag("--server-id"), Environment: c.flag("--environment", "-e"),
		}
	}
	return nil
}

func (c execPlugin) runs(program string, subcommands ...string) bool {
	base := c.Command[strings.LastIndexAny(c.Command, `/\`)+1:]
	return strings.TrimSuffix(strings.ToLower(base), ".exe") == program &&
		!slices.ContainsFunc(subcommands, func(subcommand string) bool { return !slices.Contains(c.Args, subcommand) })
}

func (c execPlugin) flag(names ...string) string {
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

func (c execPlugin) env(name string) string {
	for _, variable := range c.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}
