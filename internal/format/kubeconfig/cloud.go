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

// The clouds whose logins Argo CD can do itself, named as in spec.credentials.mode.
const (
	ProviderAWS   = "AWS"
	ProviderGCP   = "GCP"
	ProviderAzure = "Azure"
)

// AKSServerID is the Microsoft Entra application that every AKS API server accepts tokens for.
const AKSServerID = "6dae42f8-4368-4678-94ff-3960e28e3630"

// aksPublicClientID is the application through which people log in to AKS. It is no workload's identity.
const aksPublicClientID = "80faf920-1908-4b52-b5ef-a8e7bedfc67a"

// CloudLogin says how to get a token from a cloud. It holds no secret.
type CloudLogin struct {
	// Provider is ProviderAWS, ProviderGCP or ProviderAzure.
	Provider string
	// These are for AWS.
	ClusterName, Region, RoleARN, Profile string
	// These are for Azure.
	ClientID, TenantID string
	// LoginMethod is kubelogin's name for a way to log in to Azure, or empty for workload identity.
	// Only a cluster Secret sets it: a kubeconfig's method is that of some other machine.
	LoginMethod string
}

var (
	plainValue = regexp.MustCompile(`^\w[-\w+=,.@:/]{0,999}$`)
	// hostPart is for the values that end up in the address of a token endpoint.
	hostPart = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9]{0,62}$`)
	tenant   = regexp.MustCompile(`^[a-zA-Z0-9][-.a-zA-Z0-9]{0,252}$`)
)

// Validate refuses a login that is incomplete, or has a value that could pass for
// a flag or bend an address. The error names the field of spec.credentials.
func (l CloudLogin) Validate() error {
	if l.Provider == ProviderAWS && l.ClusterName == "" {
		return errors.New("its EKS cluster has no name; set spec.credentials.aws.clusterName")
	}
	for _, field := range []struct {
		value, what, path string
		form              *regexp.Regexp
	}{
		{l.ClusterName, "EKS cluster name", "aws.clusterName", plainValue},
		{l.Region, "AWS region", "aws.region", hostPart},
		{l.RoleARN, "AWS role", "aws.roleARN", plainValue},
		{l.Profile, "AWS profile", "aws.profile", plainValue},
		{l.ClientID, "Azure client ID", "azure.clientID", plainValue},
		{l.TenantID, "Azure tenant ID", "azure.tenantID", tenant},
	} {
		if field.value != "" && !field.form.MatchString(field.value) {
			return fmt.Errorf("its %s %s is malformed; mend it, or set spec.credentials.%s", field.what, quote(field.value), field.path)
		}
	}
	return nil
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

// forPeople reports whether user logs in to Azure as a person, whose client ID no workload can use.
func forPeople(user *clientcmdapi.AuthInfo) bool {
	if user.Exec == nil {
		return true
	}
	c := command{user.Exec}
	method := cmp.Or(c.flag("--login", "-l"), c.env("AAD_LOGIN_METHOD"))
	return slices.Contains([]string{"devicecode", "interactive", "ropc"}, method)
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
