package saimport

import (
	"encoding/base64"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

var (
	now     = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	reader  = Account{Cluster: "Prod", Namespace: "apps", Name: "reader"}
	granted = clusterSecret("team=apps/reader")
)

func clusterSecret(grants string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "prod", ResourceVersion: grants, Annotations: map[string]string{v1alpha1.AnnotationAllowImports: grants}}}
}

func readerToken(lifetime time.Duration) IssuedToken {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"system:serviceaccount:apps:reader"}`))
	return IssuedToken{
		TokenSpec: TokenSpec{Account: reader, Lifetime: metav1.Duration{Duration: lifetime}},
		Token:     satoken.New("a."+claims+".c", now.Add(lifetime), now), Identity: cluster.Identity{Server: "https://127.0.0.1", UID: "1"},
	}
}

// grantedImport is in a namespace that is not trusted, and has a token.
func grantedImport() Input {
	token := readerToken(time.Hour)
	token.GrantedIn = "argocd"
	return Input{
		Key:    types.NamespacedName{Namespace: "team", Name: "reader"},
		Import: &v1alpha1.ServiceAccountImport{Spec: v1alpha1.ServiceAccountImportSpec{ClusterName: "Prod", Namespace: "apps", Name: "reader"}},
		Record: Record{Token: &token}, Clusters: map[string]*corev1.Secret{"Prod": granted},
		Policy: access.Policy{ArgoCDNamespace: "argocd"},
	}
}

func TestDecideRefuses(t *testing.T) {
	for name, tc := range map[string]struct {
		edit   func(*Input)
		reason v1alpha1.Reason
		// revoke is about the current token, and revokeLost about one whose Secret was deleted.
		revoke, revokeLost bool
	}{
		"withdrawn grant": {func(in *Input) { in.Clusters["Prod"] = clusterSecret("") }, v1alpha1.ReasonNotAllowed, true, true},
		"no longer trusted": {func(in *Input) {
			in.Clusters["Prod"], in.Record.Token.GrantedIn = clusterSecret(""), ""
		}, v1alpha1.ReasonNotAllowed, false, true},
		"withdrawn grant that is remembered, and not recorded": {func(in *Input) {
			in.Clusters["Prod"], in.Record.Token.GrantedIn, in.GrantedIn = clusterSecret(""), "", "argocd"
		}, v1alpha1.ReasonNotAllowed, true, true},
		"grant in another Argo CD namespace": {func(in *Input) {
			in.Clusters["Prod"], in.Policy.ArgoCDNamespace = nil, "argcod"
		}, v1alpha1.ReasonNotAllowed, false, true},
		"invalid grant": {func(in *Input) {
			in.Clusters["Prod"] = clusterSecret("team")
		}, v1alpha1.ReasonInvalidSpec, false, false},
		"unreadable grants":     {func(in *Input) { in.Clusters["Prod"], in.ClustersErr = nil, errors.New("forbidden") }, v1alpha1.ReasonFailed, false, true},
		"missing cluster":       {func(in *Input) { in.Clusters = nil }, v1alpha1.ReasonUnknownCluster, false, false},
		"account without grant": {func(in *Input) { in.Import.Spec.Name = "admin" }, v1alpha1.ReasonNotAllowed, false, true},
		"suspended import":      {func(in *Input) { in.Import.Spec.Suspend = true }, v1alpha1.ReasonSuspended, false, true},
		"someone else's Secret": {func(in *Input) { in.SecretTaken = true }, v1alpha1.ReasonConflict, false, true},
		"terminating namespace": {func(in *Input) { in.NamespaceDeleting = true }, v1alpha1.ReasonNamespaceMissing, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			in := grantedImport()
			tc.edit(&in)
			d := Decide(in)
			assert.Nil(t, d.Want)
			assert.Equal(t, tc.reason, refusal.ReasonOf(d.Refusal))
			assert.Equal(t, tc.revoke, d.Revoke != nil)
			in.Record = in.Record.WithoutToken()
			assert.Equal(t, tc.revokeLost, len(DueRevocations(in)) == 1)
		})
	}
}

func TestDecideListsTheEvidenceForARevocation(t *testing.T) {
	in := grantedImport()
	in.Clusters["Prod"] = clusterSecret("")
	evidence := Decide(in).Revoke.Evidence
	require.Len(t, evidence, 1)
	assert.True(t, evidence[0].Holds(in.Clusters["Prod"]))
	assert.False(t, evidence[0].Holds(granted), "the grant has been given again")

	in.Import = nil
	ref := change.OnHub(v1alpha1.GroupVersion.WithKind(v1alpha1.KindServiceAccountImport), in.Key)
	assert.Equal(t, []change.Evidence{change.Absent(ref)}, Decide(in).Revoke.Evidence)
}

func TestDecideChoosesTheClusterAndLimitsTheLifetime(t *testing.T) {
	type clusters = map[string]*corev1.Secret
	for name, tc := range map[string]struct {
		fleet           clusters
		tokenFrom, want string
	}{
		"the exact name comes first":         {clusters{"Prod": granted, "prod": granted}, "other", "Prod"},
		"only the DNS-safe name exists":      {clusters{"prod": granted}, "other", "prod"},
		"only the DNS-safe name has a grant": {clusters{"Prod": nil, "prod": granted}, "other", "prod"},
		"a token stays with its cluster":     {clusters{"Prod": granted, "prod": granted}, "prod", "prod"},
	} {
		t.Run(name, func(t *testing.T) {
			in := grantedImport()
			in.Clusters, in.Record.Token.Cluster, in.Import.Spec.Lifetime = tc.fleet, tc.tokenFrom, &metav1.Duration{Duration: 100 * time.Hour}
			want := readerToken(24 * time.Hour).TokenSpec
			want.Cluster = tc.want
			assert.Equal(t, Decision{Want: &want}, Decide(in))
		})
	}
}

func TestDecideRenewal(t *testing.T) {
	for name, tc := range map[string]struct {
		edit     func(*IssuedToken)
		verifyAt time.Time
		want     Renewal
	}{
		"probes are off":      {func(*IssuedToken) {}, time.Time{}, Keep},
		"recently verified":   {func(*IssuedToken) {}, now.Add(time.Second), Keep},
		"verification is due": {func(*IssuedToken) {}, now, Verify},
		"renewal is due":      {func(t *IssuedToken) { t.RenewAt = now }, now, Request},
		"other audiences":     {func(t *IssuedToken) { t.Audiences = []string{"vault"} }, now, Request},
		"other lifetime":      {func(t *IssuedToken) { t.Lifetime.Duration *= 2 }, now, Request},
		"recreated cluster":   {func(t *IssuedToken) { t.Identity.UID = "2" }, now, Request},
		"edited value":        {func(t *IssuedToken) { t.Value = "edited" }, now, Request},
	} {
		current, want := readerToken(time.Hour), readerToken(time.Hour)
		tc.edit(&current)
		assert.Equal(t, tc.want, DecideRenewal(&current, want.TokenSpec, want.Identity, tc.verifyAt, now), name)
	}
}

func TestRecord(t *testing.T) {
	var r Record
	for _, lifetime := range []time.Duration{24 * time.Hour, time.Hour, 2 * time.Hour} {
		r = r.WithToken(readerToken(lifetime))
		assert.Empty(t, r.PendingRevocations)
	}
	pending := []Revocation{{reader, now.Add(24 * time.Hour)}}
	assert.Equal(t, pending, r.WithoutToken().PendingRevocations, "a revocation lasts as long as the longest token")
	assert.Equal(t, pending, Record{}.Merge(r).PendingRevocations, "the token of a deleted Secret is still revoked")
	assert.Equal(t, pending, Record{Token: new(readerToken(time.Minute))}.Merge(r).WithoutToken().PendingRevocations, "an edited expiry is ignored")

	r.PendingRevocations = pending
	secret, err := NewSecret(types.NamespacedName{Name: "reader"}, r, map[string][]byte{v1alpha1.ImportKeyToken: []byte(r.Token.Value)})
	require.NoError(t, err)
	assert.Equal(t, r, ReadRecord(secret))
	assert.JSONEq(t, `{"token": {"cluster": "Prod", "namespace": "apps", "name": "reader", "lifetime": "2h0m0s", "expires": "2030-01-01T02:00:00Z",
		"renewAt": "2030-01-01T01:00:00Z", "earlier": "2030-01-02T00:00:00Z", "identity": {"server": "https://127.0.0.1", "uid": "1"}},
		"revoke": [{"cluster": "Prod", "namespace": "apps", "name": "reader", "until": "2030-01-02T00:00:00Z"}]}`, secret.Annotations[v1alpha1.AnnotationImport])
}
