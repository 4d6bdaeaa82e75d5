package fleet_test

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/test/testbed"
)

const (
	eksCluster, eksRegion = "prod", "eu-west-1"
	eksRole               = "arn:aws:iam::111122223333:role/deployer"
	entraTenant           = "11111111-1111-1111-1111-111111111111"
	entraClient           = "22222222-2222-2222-2222-222222222222"
	entraServer           = "33333333-3333-3333-3333-333333333333"
	federatedToken        = "projected-account-token"
)

func TestCloudLogins(t *testing.T) {
	clouds := newLoopbackClouds(t)
	apiServer := testbed.NewCluster(t, testbed.Options{APIServerFlags: []string{
		"--authentication-token-webhook-config-file=" + clouds.webhookConfig(t),
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0s",
	}})
	clouds.useAsEnvironment(t)

	dial := func(t *testing.T, server string, credential cluster.Credential) *fleet.Connection {
		conn, err := fleet.Dial(cluster.Cluster{Endpoint: cluster.Endpoint{Server: server, CA: apiServer.CA()}, Credential: credential})
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		return conn
	}
	logIn := func(t *testing.T, login kubeconfig.CloudLogin) *fleet.Connection {
		return dial(t, apiServer.Server(), argocd.CloudCredential(login))
	}
	whoAmI := func(t *testing.T, conn *fleet.Connection) string {
		require.NoError(t, conn.Probe(t.Context(), nil).Err)
		return *clouds.lastUser.Load()
	}
	eks := func(name, role, profile string) kubeconfig.CloudLogin {
		return kubeconfig.CloudLogin{Provider: kubeconfig.ProviderAWS, ClusterName: name, Region: eksRegion, RoleARN: role, Profile: profile}
	}
	aks := func(client, method string) kubeconfig.CloudLogin {
		return kubeconfig.CloudLogin{Provider: kubeconfig.ProviderAzure, ClientID: client, TenantID: entraTenant, LoginMethod: method}
	}
	gke := kubeconfig.CloudLogin{Provider: kubeconfig.ProviderGCP}

	for name, tc := range map[string]struct {
		login kubeconfig.CloudLogin
		user  string
	}{
		"EKS accepts the operator's own identity": {eks(eksCluster, "", ""), "OPERATOR"},
		"EKS accepts a profile":                   {eks(eksCluster, "", "staging"), "STAGING"},
		"EKS accepts an assumed role":             {eks(eksCluster, eksRole, ""), "ROLE"},
		"GKE accepts a service account":           {gke, "google"},
		"AKS accepts a workload identity":         {aks(entraClient, ""), "entra"},
		"AKS accepts a service principal":         {aks(entraClient, "spn"), "entra"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tc.user, whoAmI(t, logIn(t, tc.login))) })
	}

	t.Run("EKS refuses a token for another cluster", func(t *testing.T) {
		require.ErrorContains(t, logIn(t, eks("other", "", "")).Probe(t.Context(), nil).Err, "(401)")
	})
	t.Run("EKS refuses a token signed with a wrong key", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		require.ErrorContains(t, logIn(t, eks(eksCluster, "", "")).Probe(t.Context(), nil).Err, "(401)")
	})
	t.Run("a hand-made Secret sets no endpoint, file or audience", func(t *testing.T) {
		credential := argocd.CloudCredential(aks(entraClient, ""))
		env := credential.Exec.Env
		env["AZURE_AUTHORITY_HOST"] = clouds.URL + "/elsewhere"
		env["AZURE_FEDERATED_TOKEN_FILE"] = clouds.file(t, "other-token", "other")
		env["AAD_SERVER_APPLICATION_ID"] = "other"
		assert.Equal(t, "entra", whoAmI(t, dial(t, apiServer.Server(), credential)))
	})
	t.Run("a server ID is used if the operator's environment has it too", func(t *testing.T) {
		t.Setenv("AAD_SERVER_APPLICATION_ID", entraServer)
		login := aks(entraClient, "")
		assert.Equal(t, "entra", whoAmI(t, logIn(t, login)))
		login.ServerID = entraServer
		assert.Equal(t, "entra-own-server", whoAmI(t, logIn(t, login)))
	})

	for _, login := range []kubeconfig.CloudLogin{gke, aks(entraClient, "")} {
		t.Run("a token from "+login.Provider+" is fetched at first use, dropped after a 401, and otherwise reused", func(t *testing.T) {
			before := clouds.issued.Load()
			conn := logIn(t, login)
			assert.Equal(t, before, clouds.issued.Load())
			clouds.rejectNextToken.Store(true)
			require.ErrorContains(t, conn.Probe(t.Context(), nil).Err, "(401)")
			whoAmI(t, conn)
			whoAmI(t, conn)
			assert.Equal(t, before+2, clouds.issued.Load())
		})
	}

	for name, tc := range map[string]struct {
		login kubeconfig.CloudLogin
		env   map[string]string
		says  string
	}{
		"a role that may not be assumed": {eks(eksCluster, eksRole+"2", ""), nil, "(status 403, AccessDenied); let the operator's IAM role assume"},
		"a missing profile":              {eks(eksCluster, "", "absent"), nil, `no profile "absent"`},
		"no AWS identity":                {eks(eksCluster, "", ""), map[string]string{"AWS_ACCESS_KEY_ID": ""}, "no identity"},
		"a revoked Google key":           {gke, map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": clouds.googleKey(t, "revoked")}, "(status 400, invalid_grant)"},
		"an unknown Entra client":        {aks("unknown", ""), nil, "(status 400, AADSTS700016)"},
		"a login that needs a program":   {aks(entraClient, "azurecli"), nil, "use workloadidentity, msi or spn"},
	} {
		t.Run(name+" is reported in the same words each time", func(t *testing.T) {
			for key, value := range tc.env {
				t.Setenv(key, value)
			}
			first := logIn(t, tc.login).Probe(t.Context(), nil).Err
			require.ErrorContains(t, first, tc.says)
			assert.EqualError(t, logIn(t, tc.login).Probe(t.Context(), nil).Err, first.Error())
		})
	}

	t.Run("a token service that hangs does not delay other clusters", func(t *testing.T) {
		stalled, done := logIn(t, aks("stalled", "")), make(chan struct{})
		go func() {
			defer close(done)
			stalled.Probe(t.Context(), nil)
		}()
		select {
		case <-clouds.stall:
		case <-done:
			require.Fail(t, "the token service was not asked")
		}
		assert.Equal(t, "entra", whoAmI(t, logIn(t, aks(entraClient, ""))))
		select {
		case <-done:
			assert.Fail(t, "the other cluster had to wait for the stalled one")
		default:
			clouds.stall <- struct{}{}
			<-done
		}
	})
	t.Run("no token is fetched for plain http", func(t *testing.T) {
		plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { assert.Fail(t, "a request was sent") }))
		defer plain.Close()
		before := clouds.issued.Load()
		require.ErrorContains(t, dial(t, plain.URL, argocd.CloudCredential(gke)).Probe(t.Context(), nil).Err, "http://")
		assert.Equal(t, before, clouds.issued.Load())
	})
	t.Run("another program is not run", func(t *testing.T) {
		mark := filepath.Join(t.TempDir(), "ran")
		credential := cluster.Credential{Exec: &cluster.ExecPlugin{Command: "touch", Args: []string{mark}}}
		require.ErrorContains(t, dial(t, apiServer.Server(), credential).Probe(t.Context(), nil).Err, "runs none")
		assert.NoFileExists(t, mark)
	})
}

// loopbackClouds serves, on loopback, the token services of three clouds and the authentication webhook that checks their tokens.
type loopbackClouds struct {
	*httptest.Server
	dir string
	// users maps the OAuth tokens that are valid to their users.
	users    sync.Map
	issued   atomic.Int64
	lastUser atomic.Pointer[string]
	// rejectNextToken makes the next OAuth token one that the webhook refuses. Revoking would not do: the API server caches its successes.
	rejectNextToken atomic.Bool
	// stall receives a value when the client "stalled" asks for a token. That request then hangs until the test sends one back.
	stall chan struct{}
}

func newLoopbackClouds(t *testing.T) *loopbackClouds {
	c := &loopbackClouds{dir: t.TempDir(), stall: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /review", c.review)
	mux.HandleFunc("POST /{$}", c.assumeRole)
	mux.HandleFunc("POST /google", c.googleToken)
	mux.HandleFunc("POST /"+entraTenant+"/oauth2/v2.0/token", c.entraToken)
	mux.HandleFunc("GET /"+entraTenant+"/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer":"%s/v2.0","token_endpoint":"%[1]s/oauth2/v2.0/token","authorization_endpoint":"%[1]s/authorize"}`, c.URL+"/"+entraTenant)
	})
	c.Server = httptest.NewTLSServer(mux)
	t.Cleanup(c.Close)
	return c
}

func (c *loopbackClouds) file(t *testing.T, name, content string) string {
	path := filepath.Join(c.dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *loopbackClouds) caFile(t *testing.T) string {
	return c.file(t, "ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw})))
}

func (c *loopbackClouds) webhookConfig(t *testing.T) string {
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"webhook": {Server: c.URL + "/review", CertificateAuthority: c.caFile(t)}},
		Contexts:       map[string]*clientcmdapi.Context{"webhook": {Cluster: "webhook"}},
		CurrentContext: "webhook",
	})
	require.NoError(t, err)
	return c.file(t, "webhook", string(config))
}

// useAsEnvironment replaces whatever cloud identity the machine has by explicit credentials and endpoints on loopback.
func (c *loopbackClouds) useAsEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); prefix == "AWS" || prefix == "AZURE" || prefix == "MSAL" {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID":              "OPERATOR",
		"AWS_SECRET_ACCESS_KEY":          awsSecretOf("OPERATOR"),
		"AWS_CONFIG_FILE":                c.file(t, "aws-config", ""),
		"AWS_SHARED_CREDENTIALS_FILE":    c.file(t, "aws-keys", "[staging]\naws_access_key_id=STAGING\naws_secret_access_key="+awsSecretOf("STAGING")),
		"AWS_ENDPOINT_URL":               c.URL,
		"AWS_CA_BUNDLE":                  c.caFile(t),
		"AWS_EC2_METADATA_DISABLED":      "true",
		"GOOGLE_APPLICATION_CREDENTIALS": c.googleKey(t, "operator"),
		"AZURE_AUTHORITY_HOST":           c.URL,
		"AZURE_FEDERATED_TOKEN_FILE":     c.file(t, "federated", federatedToken),
		"AZURE_CLIENT_SECRET":            federatedToken,
	} {
		t.Setenv(name, value)
	}
	// The system's roots are read once in a process, so SSL_CERT_FILE might come too late.
	original := http.DefaultTransport
	http.DefaultTransport = c.Client().Transport
	t.Cleanup(func() { http.DefaultTransport = original })
}

func (c *loopbackClouds) googleKey(t *testing.T, account string) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return c.file(t, account+".json", fmt.Sprintf(`{"type":"service_account","client_email":%q,"private_key":%q,"token_uri":%q}`, account, private, c.URL+"/google"))
}

func (c *loopbackClouds) review(w http.ResponseWriter, req *http.Request) {
	var review authenticationv1.TokenReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	user := eksUser(review.Spec.Token)
	if owner, ok := c.users.Load(review.Spec.Token); ok {
		user = fmt.Sprint(owner)
	}
	c.lastUser.Store(&user)
	review.Status = authenticationv1.TokenReviewStatus{Authenticated: user != "", User: authenticationv1.UserInfo{Username: user, Groups: []string{"system:masters"}}}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func awsSecretOf(keyID string) string { return "secret-of-" + keyID }

// eksUser returns the access key that signed token for eksCluster, or nothing. It computes
// Signature Version 4 itself, so that the check does not depend on the SDK that it tests.
func eksUser(token string) string {
	encoded, isEKS := strings.CutPrefix(token, "k8s-aws-v1.")
	decoded, decodeErr := base64.RawURLEncoding.DecodeString(encoded)
	signed, parseErr := url.Parse(string(decoded))
	if !isEKS || decodeErr != nil || parseErr != nil {
		return ""
	}
	query := signed.Query()
	signature, date := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
	query.Del("X-Amz-Signature")
	keyID, _, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	when, err := time.Parse("20060102T150405Z", date)
	if err != nil || time.Since(when).Abs() > 15*time.Minute || query.Get("Action") != "GetCallerIdentity" || query.Get("X-Amz-Expires") != "60" ||
		keyID == "ROLE" && query.Get("X-Amz-Security-Token") != "session" {
		return ""
	}

	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\nx-k8s-aws-id:%s\n\nhost;x-k8s-aws-id\n%x", query.Encode(), signed.Host, eksCluster, sha256.Sum256(nil))
	scope := []string{date[:8], eksRegion, "sts", "aws4_request"}
	sum := []byte("AWS4" + awsSecretOf(keyID))
	for _, text := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, strings.Join(scope, "/"), sha256.Sum256([]byte(request)))) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(text))
		sum = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", sum) != signature {
		return ""
	}
	return keyID
}

func (c *loopbackClouds) assumeRole(w http.ResponseWriter, req *http.Request) {
	if req.FormValue("Action") != "AssumeRole" || req.FormValue("RoleArn") != eksRole || !strings.Contains(req.Header.Get("Authorization"), "Credential=OPERATOR/") {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, `<ErrorResponse><Error><Code>AccessDenied</Code><Message>%s</Message></Error><RequestId>%[1]s</RequestId></ErrorResponse>`, rand.Text())
		return
	}
	_, _ = fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>`+
		`<SessionToken>session</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
		awsSecretOf("ROLE"), time.Now().Add(15*time.Minute).UTC().Format(time.RFC3339))
}

func (c *loopbackClouds) googleToken(w http.ResponseWriter, req *http.Request) {
	_, rest, _ := strings.Cut(req.FormValue("assertion"), ".")
	payload, _, _ := strings.Cut(rest, ".")
	var claims struct{ Iss, Scope string }
	err := json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(payload))).Decode(&claims)
	c.issueToken(w, "google", err == nil && claims.Iss == "operator" && strings.Contains(claims.Scope, "/cloud-platform") && strings.Contains(claims.Scope, "/userinfo.email"))
}

func (c *loopbackClouds) entraToken(w http.ResponseWriter, req *http.Request) {
	client := req.FormValue("client_id")
	if client == "stalled" {
		c.stall <- struct{}{}
		select {
		case <-c.stall:
		case <-req.Context().Done():
		}
	}
	known := client == entraClient && cmp.Or(req.FormValue("client_assertion"), req.FormValue("client_secret")) == federatedToken
	if strings.Contains(req.FormValue("scope"), entraServer+"/.default") {
		c.issueToken(w, "entra-own-server", known)
		return
	}
	c.issueToken(w, "entra", known && strings.Contains(req.FormValue("scope"), "6dae42f8-4368-4678-94ff-3960e28e3630/.default"))
}

func (c *loopbackClouds) issueToken(w http.ResponseWriter, user string, allowed bool) {
	w.Header().Set("Content-Type", "application/json")
	if !allowed {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"error":"invalid_grant","error_description":"AADSTS700016: Trace ID: %s"}`, rand.Text())
		return
	}
	token := rand.Text()
	if !c.rejectNextToken.Swap(false) {
		c.users.Store(token, user)
	}
	c.issued.Add(1)
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token)
}
