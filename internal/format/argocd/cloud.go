package argocd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"

	"github.com/spf13/pflag"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

// What argocd-k8s-auth, the program in Argo CD's image that fetches cloud tokens, is run with.
const (
	authCommand    = "argocd-k8s-auth"
	authAPIVersion = "client.authentication.k8s.io/v1beta1"

	flagClusterName = "cluster-name"
	flagRoleARN     = "role-arn"
	flagProfile     = "profile"

	envRegion      = "AWS_REGION"
	envLoginMethod = "AAD_LOGIN_METHOD"
	envClientID    = "AZURE_CLIENT_ID"
	envTenantID    = "AZURE_TENANT_ID"

	workloadIdentity = "workloadidentity"
)

// CloudConfig makes Argo CD reach e's server with a token of its own from login's
// cloud. Nothing of e's credential is kept. Encode refuses a login that is not valid.
func CloudConfig(e kubeconfig.Entry, login kubeconfig.CloudLogin) Config {
	e.Credential = kubeconfig.Credential{}
	config := ConfigFor(e)
	// awsAuthConfig is not used, since it has no place for the region.
	exec := &ExecProviderConfig{Command: authCommand, APIVersion: authAPIVersion}
	switch login.Provider {
	case kubeconfig.ProviderAWS:
		exec.Args = []string{"aws"}
		for _, flag := range [][2]string{{flagClusterName, login.ClusterName}, {flagRoleARN, login.RoleARN}, {flagProfile, login.Profile}} {
			if name, value := flag[0], flag[1]; value != "" {
				exec.Args = append(exec.Args, "--"+name+"="+value) // joined, so that no value can be read as a flag
			}
		}
		exec.Env = map[string]string{envRegion: login.Region}
	case kubeconfig.ProviderGCP:
		exec.Args = []string{"gcp"}
	case kubeconfig.ProviderAzure:
		exec.Args = []string{"azure"}
		exec.Env = map[string]string{envLoginMethod: cmp.Or(login.LoginMethod, workloadIdentity), envClientID: login.ClientID, envTenantID: login.TenantID}
	}
	// An empty variable would hide the one that Argo CD's pod has.
	maps.DeleteFunc(exec.Env, func(_, value string) bool { return value == "" })
	if len(exec.Env) == 0 {
		exec.Env = nil
	}
	config.ExecProviderConfig = exec
	return config
}

// LoginOf returns the valid cloud login that c asks of Argo CD, or nil if c holds
// a plain credential. Of the environment it takes only what says who logs in:
// never an endpoint, a file, a key or a token's audience.
func LoginOf(c Config) (*kubeconfig.CloudLogin, error) {
	var login kubeconfig.CloudLogin
	var err error
	switch aws, exec := c.AWSAuthConfig, c.ExecProviderConfig; {
	case aws != nil: // Argo CD prefers it too
		login = kubeconfig.CloudLogin{Provider: kubeconfig.ProviderAWS, ClusterName: aws.ClusterName, RoleARN: aws.RoleARN, Profile: aws.Profile}
	case exec != nil:
		login, err = exec.login()
	default:
		return nil, nil
	}
	if err = cmp.Or(err, login.Validate()); err != nil {
		return nil, err
	}
	return &login, nil
}

func (c Config) runsCloudAuth() bool {
	return c.AWSAuthConfig != nil || c.ExecProviderConfig != nil && c.ExecProviderConfig.program() == authCommand
}

func (e *ExecProviderConfig) program() string { return path.Base(e.Command) }

// login parses the arguments with the library that argocd-k8s-auth uses. Its errors quote none, as they may be secret.
func (e *ExecProviderConfig) login() (kubeconfig.CloudLogin, error) {
	var login kubeconfig.CloudLogin
	if e.program() != authCommand {
		return login, fmt.Errorf("its cluster Secret logs in through a program other than %s, and kubeferry runs none; "+
			"use %[1]s, a token or a certificate", authCommand)
	}
	flags := pflag.NewFlagSet(authCommand, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&login.ClusterName, flagClusterName, "", "")
	flags.StringVar(&login.RoleARN, flagRoleARN, "", "")
	flags.StringVar(&login.Profile, flagProfile, "", "")
	parsed := flags.Parse(e.Args) == nil && flags.NArg() == 1

	switch cloud := flags.Arg(0); {
	case parsed && cloud == "aws":
		login.Provider = kubeconfig.ProviderAWS
		login.Region = cmp.Or(e.Env[envRegion], e.Env["AWS_DEFAULT_REGION"])
		login.Profile = cmp.Or(login.Profile, e.Env["AWS_PROFILE"])
	case parsed && cloud == "gcp" && flags.NFlag() == 0:
		login.Provider = kubeconfig.ProviderGCP
	case parsed && cloud == "azure" && flags.NFlag() == 0:
		login.Provider = kubeconfig.ProviderAzure
		login.ClientID = cmp.Or(e.Env[envClientID], e.Env["AAD_SERVICE_PRINCIPAL_CLIENT_ID"])
		login.TenantID = e.Env[envTenantID]
		if method := e.Env[envLoginMethod]; method != workloadIdentity {
			login.LoginMethod = method
		}
	default:
		return login, errors.New("its arguments to " + authCommand + " are not understood; " +
			"give gcp, azure, or aws with --cluster-name and at most --role-arn and --profile")
	}
	return login, nil
}
