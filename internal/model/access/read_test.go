package access_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

var policy = access.Policy{Namespace: "operator", ArgoCDNamespace: "argocd", Trusted: selector.Patterns{}.Or("platform")}

// assertReason expects no error if the reason is empty.
func assertReason(t *testing.T, reason v1alpha1.Reason, err error) {
	t.Helper()
	if reason == "" {
		assert.NoError(t, err)
	} else if assert.Error(t, err) {
		assert.Equal(t, reason, refusal.ReasonOf(err), err)
	}
}

func TestMayRead(t *testing.T) {
	to := func(reader string, keys ...string) access.Grant {
		return access.Grant{Keys: keys, Covers: func(name string, _ *corev1.Namespace) (bool, error) { return name == reader, nil }}
	}
	paused := func(grant access.Grant) access.Grant {
		grant.Paused = refusal.New(v1alpha1.ReasonSuspended, "suspended")
		return grant
	}
	broken := access.Grant{Keys: access.Keys{"a"}, Covers: func(string, *corev1.Namespace) (bool, error) {
		return false, refusal.New(v1alpha1.ReasonInvalidSpec, "broken")
	}}
	by := func(reader, kind string) access.Read {
		return access.Read{By: reader, Kind: kind, Namespace: "certs", Name: "tls"}
	}
	team, none := by("team", "Secret"), access.Keys{}

	for name, tc := range map[string]struct {
		read   access.Read
		grants []access.Grant
		keys   access.Keys
		reason v1alpha1.Reason
	}{
		"a namespace reads its own":               {read: by("certs", "ConfigMap")},
		"the operator's namespace reads anything": {read: by("operator", "Role")},
		"Argo CD's namespace reads anything":      {read: by("argocd", "Secret")},
		"a trusted namespace is not held to keys": {read: by("platform", "Secret"), grants: []access.Grant{to("platform", "a")}},
		"trust is no substitute where a grant is needed": {
			read: access.Read{By: "platform", Kind: "Secret", Namespace: "certs", NeedsGrant: true}, keys: none, reason: v1alpha1.ReasonNotAllowed,
		},
		"a tenant does not read its own Role":      {read: by("certs", "Role"), keys: none, reason: v1alpha1.ReasonNotAllowed},
		"a grant to another gives nothing":         {team, []access.Grant{to("other")}, none, v1alpha1.ReasonNotAllowed},
		"the keys of grants add up":                {team, []access.Grant{to("team", "b"), to("team", "a", "b"), to("other", "c")}, access.Keys{"a", "b"}, ""},
		"a grant of all keys outweighs a list":     {team, []access.Grant{to("team", "a"), to("team")}, nil, ""},
		"a paused grant lets nothing through":      {team, []access.Grant{paused(to("team", "a"))}, none, v1alpha1.ReasonSuspended},
		"a paused grant to another holds nothing":  {team, []access.Grant{paused(to("other"))}, none, v1alpha1.ReasonNotAllowed},
		"a paused grant does not widen a live one": {team, []access.Grant{paused(to("team")), to("team", "a")}, access.Keys{"a"}, ""},
		"a broken grant is no refusal":             {team, []access.Grant{broken}, none, v1alpha1.ReasonInvalidSpec},
		"a broken grant does not stop another":     {team, []access.Grant{broken, to("team", "b")}, access.Keys{"b"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			permit, err := policy.MayRead(tc.read, tc.grants)
			assertReason(t, tc.reason, err)
			assert.Equal(t, tc.keys, permit.Keys)
		})
	}

	t.Run("only the copies that need a paused or broken grant are held", func(t *testing.T) {
		for reason, unusable := range map[v1alpha1.Reason]access.Grant{v1alpha1.ReasonSuspended: paused(to("team", "a")), v1alpha1.ReasonInvalidSpec: broken} {
			permit, _ := policy.MayRead(team, []access.Grant{unusable, to("team", "b")})
			assert.Equal(t, access.Keys{"a", "b"}, permit.Kept)
			assertReason(t, reason, permit.Holds([]string{"a", "b"}))
			assertReason(t, "", permit.Holds([]string{"b"}))
			assertReason(t, "", permit.Holds([]string{"a", "withdrawn"}))
		}
	})
}
