package importer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

const (
	defaultLifetime = 12 * time.Hour
	// maxDebts bounds the requests that a forged record can cause.
	maxDebts = 64
)

// account is a service account in a cluster of the fleet.
type account struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (a account) key() types.NamespacedName {
	return types.NamespacedName{Namespace: a.Namespace, Name: a.Name}
}

func (a account) String() string {
	return fmt.Sprintf("ServiceAccount %s of cluster %s", a.key(), a.Cluster)
}

// anchor returns the Secret that an import's tokens for the account are bound to. The
// name is derived and never stored, so a forged record cannot aim a delete at anything else.
func (a account) anchor(installation ownership.Installation, importKey types.NamespacedName) *corev1.Secret {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", installation, importKey, a.Cluster, a.Name))
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: a.Namespace, Name: v1alpha1.ImportAnchorPrefix + hex.EncodeToString(sum[:16]),
		Labels:      token.MadeByKubeferry(),
		Annotations: map[string]string{v1alpha1.AnnotationImportedBy: importedBy(installation, a.Cluster) + importKey.String()},
	}}
}

// IsAnchor reports whether a Secret is an anchor that an installation made through the cluster of that name.
func IsAnchor(secret metav1.Object, installation ownership.Installation, cluster string) bool {
	return strings.HasPrefix(secret.GetName(), v1alpha1.ImportAnchorPrefix) &&
		strings.HasPrefix(secret.GetAnnotations()[v1alpha1.AnnotationImportedBy], importedBy(installation, cluster))
}

func importedBy(installation ownership.Installation, cluster string) string {
	return fmt.Sprintf("installation %s, through %q, for ", installation, cluster)
}

// terms say which token an import wants.
type terms struct {
	account
	Lifetime  metav1.Duration `json:"lifetime"`
	Audiences []string        `json:"audiences,omitempty"`
}

func termsOf(spec v1alpha1.ServiceAccountImportSpec) terms {
	return terms{
		account:  account{Cluster: spec.ClusterName, Namespace: string(spec.Namespace), Name: spec.Name},
		Lifetime: *cmp.Or(spec.Lifetime, &metav1.Duration{Duration: defaultLifetime}), Audiences: spec.Audiences,
	}
}

func (t terms) equal(other terms) bool {
	return t.account == other.account && t.Lifetime == other.Lifetime && slices.Equal(t.Audiences, other.Audiences)
}

// issued is a token, and all that it was minted from.
type issued struct {
	terms
	satoken.Token
	Identity cluster.Identity `json:"identity"`
	// Earlier is when the earlier tokens of the same anchor have expired. They may have been given longer lives.
	Earlier time.Time `json:"earlier,omitzero"`
}

// debt is an account whose tokens have yet to be revoked.
type debt struct {
	account
	// Until is when they have all expired anyway.
	Until time.Time `json:"until"`
}

// record is the content of v1alpha1.AnnotationImport.
type record struct {
	// Token is nil in a Secret that is only kept for its debts.
	Token *issued `json:"token,omitempty"`
	Debts []debt  `json:"revoke,omitempty"`
}

func recordOf(secret *corev1.Secret) (r record) {
	if json.Unmarshal([]byte(secret.Annotations[v1alpha1.AnnotationImport]), &r) != nil {
		return record{}
	}
	if r.Token != nil {
		r.Token.Value = string(secret.Data[v1alpha1.ImportKeyToken])
	}
	r.Debts = r.Debts[:min(len(r.Debts), maxDebts)]
	return r
}

// owe adds a debt, or extends the one for the same account.
func (r *record) owe(d debt) {
	if i := slices.IndexFunc(r.Debts, func(other debt) bool { return other.account == d.account }); i < 0 {
		r.Debts = append(r.Debts, d)
	} else if d.Until.After(r.Debts[i].Until) {
		r.Debts[i] = d
	}
}

// dropToken turns the token, if there is one, into a debt.
func (r *record) dropToken() {
	if r.Token != nil {
		r.owe(debt{r.Token.account, r.Token.Expires})
		r.owe(debt{r.Token.account, r.Token.Earlier})
	}
	r.Token = nil
}

// replaceToken takes a new token. The earlier ones for the same account go on
// until they expire, since pods take a while to see the new one.
func (r *record) replaceToken(fresh *issued) {
	r.dropToken()
	if i := slices.IndexFunc(r.Debts, func(d debt) bool { return d.account == fresh.account }); i >= 0 {
		if r.Debts[i].Until.After(fresh.Expires) {
			fresh.Earlier = r.Debts[i].Until
		}
		r.Debts = slices.Delete(r.Debts, i, i+1)
	}
	r.Token = fresh
}

// newSecret returns an import's Secret without data.
func newSecret(importKey types.NamespacedName, r record) (*corev1.Secret, error) {
	text, err := json.Marshal(r)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: importKey.Namespace, Name: v1alpha1.ImportSecretName(importKey.Name),
		Labels:      map[string]string{v1alpha1.ImportNameKey: importKey.Name},
		Annotations: map[string]string{v1alpha1.AnnotationImport: string(text)},
	}}, err
}

// dataFor takes the server and the CA from one connection, since the CA inside a cluster may not be the one outside.
func dataFor(name string, t *issued, conn *fleet.Connection) (map[string][]byte, error) {
	cluster := &clientcmdapi.Cluster{Server: conn.Server, TLSServerName: conn.ServerName, CertificateAuthorityData: conn.CA, InsecureSkipTLSVerify: conn.Insecure}
	// client-go reads the file again every minute, and falls back on the inline token where there is no file.
	user := &clientcmdapi.AuthInfo{Token: t.Value, TokenFile: path.Join(v1alpha1.ImportMountRoot, name, v1alpha1.ImportKeyToken)}
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: t.Namespace}},
		CurrentContext: name,
	})
	return map[string][]byte{
		v1alpha1.ImportKeyCA:        conn.CA,
		v1alpha1.ImportKeyNamespace: []byte(t.Namespace),
		v1alpha1.ImportKeyToken:     []byte(t.Value),
		v1alpha1.ImportKeyServer:    []byte(conn.Server),
		v1alpha1.ImportKeyConfig:    config,
	}, err
}
