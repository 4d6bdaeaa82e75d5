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
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// argocd-k8s-auth is the program in Argo CD's image that fetches cloud tokens. These are its flags and environment variables.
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
	envServerID    = "AAD_SERVER_APPLICATION_ID"
	envEnvironment = "AAD_ENVIRONMENT_NAME"

	workloadIdentity = "workloadidentity"
)

// CloudCredential makes Argo CD log in with its own cloud identity. It holds no secret. Encode refuses an invalid login.
func CloudCredential(login kubeconfig.CloudLogin) cluster.Credential {
	// awsAuthConfig is not used, since it has no field for the region.
	exec := &cluster.ExecPlugin{Command: authCommand, APIVersion: authAPIVersion}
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
		exec.Env = map[string]string{
			envLoginMethod: cmp.Or(login.LoginMethod, workloadIdentity), envClientID: login.ClientID, envTenantID: login.TenantID,
			envServerID: login.ServerID, envEnvironment: login.Environment,
		}
	}
	// An empty variable would hide the one that Argo CD's pod has.
	maps.DeleteFunc(exec.Env, func(_, value string) bool { return value == "" })
	if len(exec.Env) == 0 {
		exec.Env = nil
	}
	return cluster.Credential{Exec: exec}
}

// CloudLoginOf returns the validated cloud login in c, or nil if c is a token, password or certificate. From the plugin's
// environment it reads only names and IDs, never an endpoint, a file or a key.
func CloudLoginOf(c cluster.Credential) (*kubeconfig.CloudLogin, error) {
	var login kubeconfig.CloudLogin
	var err error
	switch aws, exec := c.AWS, c.Exec; {
	case aws != nil: // Argo CD prefers it too
		login = kubeconfig.CloudLogin{Provider: kubeconfig.ProviderAWS, ClusterName: aws.ClusterName, RoleARN: aws.RoleARN, Profile: aws.Profile}
	case exec != nil:
		login, err = parseExecPlugin(exec)
	default:
		return nil, nil
	}
	if err = cmp.Or(err, login.Validate()); err != nil {
		return nil, err
	}
	return &login, nil
}

func usesCloudLogin(c cluster.Credential) bool {
	return c.AWS != nil || c.Exec != nil && path.Base(c.Exec.Command) == authCommand
}

// parseExecPlugin uses the same flag library as argocd-k8s-auth. Its errors quote no argument, because one may be secret.
func parseExecPlugin(e *cluster.ExecPlugin) (kubeconfig.CloudLogin, error) {
	var login kubeconfig.CloudLogin
	if path.Base(e.Command) != authCommand {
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
		login.TenantID, login.ServerID, login.Environment = e.Env[envTenantID], e.Env[envServerID], e.Env[envEnvironment]
		if method := e.Env[envLoginMethod]; method != workloadIdentity {
			login.LoginMethod = method
		}
	default:
		return login, errors.New("its arguments to " + authCommand + " are not understood; " +
			"give gcp, azure, or aws with --cluster-name and at most --role-arn and --profile")
	}
	return login, nil
}
