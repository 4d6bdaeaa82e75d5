package e2e

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// canary starts every made-up token and password. It is short, because parsers quote only the start of a value.
const canary = "hUsH4me"

func secretValue() string { return canary + rand.Text() }

// assertNothingLeaked looks for secret values wherever people who cannot read Secrets could see them.
func (s *scene) assertNothingLeaked(ctx context.Context) {
	var events eventsv1.EventList
	assert.NoError(s.t, s.hub.Client.List(ctx, &events, client.InNamespace(s.home)))
	outputs := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	assert.NoError(s.t, s.hub.Client.List(ctx, &outputs, client.InNamespace(s.argocd)))

	for place, value := range map[string]any{"an Event": events, "a status": s.rules(ctx), "an output's metadata": outputs} {
		text, err := json.MarshalIndent(value, "", " ")
		require.NoError(s.t, err)
		assertNoSecretIn(s.t, place, string(text))
	}
	assertNoSecretIn(s.t, "the operator's log", s.operator.Logs())
}

// assertNoSecretIn looks for the canary and for private keys, plain and in base64.
func assertNoSecretIn(t *testing.T, place, text string) {
	t.Helper()
	for _, secret := range []string{canary, "PRIVATE KEY"} {
		for _, spelling := range spellings(secret) {
			if i := strings.Index(text, spelling); i >= 0 {
				assert.Failf(t, "a secret has leaked", "into %s: %s", place, text[max(0, i-200):i+len(spelling)])
			}
		}
	}
}

// spellings returns secret, and what base64 makes of it at each of the three offsets, less the
// characters that depend on its neighbours.
func spellings(secret string) []string {
	all := []string{secret}
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		all = append(all, encoded[(offset*8+5)/6:(offset+len(secret))*8/6])
	}
	return all
}
