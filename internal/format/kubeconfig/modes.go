package kubeconfig

import (
	"bytes"
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const (
	modeServiceAccount = "ServiceAccount"
	googleTokenPrefix  = "ya29."
)

var (
	eksARN     = regexp.MustCompile(`^arn:aws[-a-z]*:eks:(?P<region>[-a-z0-9]+):\d+:cluster/(?P<name>[-\w]+)$`)
	eksctlName = regexp.MustCompile(`^(?:.*@)?(?P<name>[-\w]+)\.(?P<region>[-a-z0-9]+)\.eksctl\.io$`)
	// eksHost matches the IPv4 and the dual-stack host names of EKS, and captures the region.
	eksHost = regexp.MustCompile(`\.([-a-z0-9]+)\.eks\.amazonaws\.com(?:\.cn)?$|\.eks-cluster\.([-a-z0-9]+)\.api\.(?:aws|amazonwebservices\.com\.cn)$`)
	aksHost = regexp.MustCompile(`\.(azmk8s\.io|aks\.containerservice\.azure\.us|cx\.prod\.service\.azk8s\.cn)$`)
	gkeHost = regexp.MustCompile(`\.gke\.goog$|(^|-)connectgateway\.googleapis\.com$`)
)

// ValidateForCloud is used instead of ValidateCredential when Argo CD logs in with its own identity at provider. The kubeconfig's
// credential is then not used, so it may be missing or expired.
func (e Entry) ValidateForCloud(provider string) error {
	switch {
	case e.identityErr != nil:
		return e.identityErr
	case e.Cloud != nil && e.Cloud.Provider != provider:
		return e.origin.refuse(v1alpha1.ReasonInvalidSpec, "%s logs in to %s and not to %s; set spec.credentials.mode to %[2]s", e.describeUser(), e.Cloud.Provider, provider)
	case strings.HasPrefix(e.Server, "http://"):
		return e.origin.unsafe("context %s uses http://, over which a cloud's token is never sent; give it an https:// server", quote(e.Context))
	}
	return nil
}

// CloudDefaults returns the login settings for provider that can be derived from the kubeconfig. Check them with
// CloudLogin.Validate before use.
func (e Entry) CloudDefaults(provider string) CloudLogin {
	login := CloudLogin{Provider: provider}
	if e.Cloud != nil && e.Cloud.Provider == provider {
		login = *e.Cloud
	}
	switch provider {
	case ProviderAWS:
		name, region := eksName(e.cluster, e.Context)
		login.ClusterName = cmp.Or(login.ClusterName, name, e.cluster)
		login.Region = cmp.Or(login.Region, region, e.hostRegion(), tokenRegion(e.Credential.Token))
	case ProviderAzure:
		if e.interactive || login.ClientID == aksPublicClientID {
			login.ClientID = ""
		}
		// Most kubeconfigs spell out these defaults. Argo CD has the same ones.
		if strings.EqualFold(login.ServerID, AKSServerID) {
			login.ServerID = ""
		}
		if strings.EqualFold(login.Environment, azurePublicCloud) {
			login.Environment = ""
		}
	}
	return login
}

// RecommendedMode returns the spec.credentials.mode that gives this cluster a renewable credential.
func (e Entry) RecommendedMode() string {
	switch token, host := e.Credential.Token, e.host(); {
	case e.Cloud != nil:
		return e.Cloud.Provider
	case strings.HasPrefix(token, EKSTokenPrefix):
		return ProviderAWS
	case strings.HasPrefix(token, googleTokenPrefix):
		return ProviderGCP
	case bytes.Contains(jwtPayload(token), []byte(AKSServerID)):
		return ProviderAzure
	case eksHost.MatchString(host):
		return ProviderAWS
	case gkeHost.MatchString(host):
		return ProviderGCP
	case aksHost.MatchString(host):
		return ProviderAzure
	}
	return modeServiceAccount
}

// remedyForNoCredentials suggests a mode. If no cloud is recognized it suggests GCP, because GKE kubeconfigs often have
// no credential, and their addresses are plain IPs that do not identify the cloud.
func (e Entry) remedyForNoCredentials() string {
	if mode := e.RecommendedMode(); mode != modeServiceAccount {
		return "set spec.credentials.mode to " + mode
	}
	return "set spec.credentials.mode to " + ProviderGCP + " if this is GKE, or else give it a token or a client certificate"
}

// eksName returns the cluster and region from the first name that is in the format of the AWS CLI or eksctl.
func eksName(names ...string) (cluster, region string) {
	for _, name := range names {
		for _, form := range []*regexp.Regexp{eksARN, eksctlName} {
			if match := form.FindStringSubmatch(name); match != nil {
				return match[form.SubexpIndex("name")], match[form.SubexpIndex("region")]
			}
		}
	}
	return "", ""
}

func (e Entry) host() string {
	u, err := url.Parse(e.Server)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
}

func (e Entry) hostRegion() string {
	if match := eksHost.FindStringSubmatch(e.host()); match != nil {
		return cmp.Or(match[1], match[2])
	}
	return ""
}

// tokenRegion returns the region from an EKS token's credential scope, which is key/date/region/service/aws4_request.
func tokenRegion(token string) string {
	if scope := strings.Split(eksQuery(token).Get("X-Amz-Credential"), "/"); len(scope) == 5 && hostLabel.MatchString(scope[2]) {
		return scope[2]
	}
	return ""
}
