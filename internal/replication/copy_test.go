package replication_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

func TestCopyOfATLSSecret(t *testing.T) {
	type data = map[string][]byte
	crt, key := []byte("crt"), []byte("key")
	taking := func(from, to v1alpha1.DataKey) v1alpha1.Shape {
		return v1alpha1.Shape{Keys: []v1alpha1.KeyMapping{{From: from, To: to}}}
	}

	for name, tc := range map[string]struct {
		shape   v1alpha1.Shape
		granted access.Keys
		data    data
		typed   corev1.SecretType
		refused v1alpha1.Reason
	}{
		"all keys keep the type":             {data: data{"tls.crt": crt, "tls.key": key}, typed: corev1.SecretTypeTLS},
		"a grant of one key makes it Opaque": {granted: access.Keys{"tls.crt"}, data: data{"tls.crt": crt}, typed: corev1.SecretTypeOpaque},
		"a grant of other keys gives none":   {granted: access.Keys{"ca.crt"}, data: data{}, typed: corev1.SecretTypeOpaque},
		"a key is renamed":                   {shape: taking("tls.crt", "ca.pem"), data: data{"ca.pem": crt}, typed: corev1.SecretTypeOpaque},
		"a new name does not dodge a grant":  {shape: taking("tls.key", "tls.crt"), granted: access.Keys{"tls.crt"}, refused: v1alpha1.ReasonNotAllowed},
		"a missing key is reported":          {shape: taking("ca.crt", ""), refused: v1alpha1.ReasonKeyMissing},
		"but not if it is outside the grant": {shape: taking("ca.crt", ""), granted: access.Keys{"tls.crt"}, refused: v1alpha1.ReasonNotAllowed},
		"it is never made a token":           {shape: v1alpha1.Shape{Type: corev1.SecretTypeServiceAccountToken}, refused: v1alpha1.ReasonInvalidSpec},
	} {
		t.Run(name, func(t *testing.T) {
			source := loaded("rule", tc.shape)
			source.Keys, source.Object = tc.granted, &corev1.Secret{Type: corev1.SecretTypeTLS, Data: data{"tls.crt": crt, "tls.key": key}}
			claim, wanted := source.Claim(dest)
			require.True(t, wanted)

			made, err := claim.Copy(dest)
			if tc.refused != "" {
				assert.True(t, refusal.Is(err, tc.refused), err)
				return
			}
			require.NoError(t, err)
			secret, ok := made.Object.(*corev1.Secret)
			require.True(t, ok)
			assert.Equal(t, tc.data, secret.Data)
			assert.Equal(t, tc.typed, secret.Type)
		})
	}
}
