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

// secretPrefix starts every made-up token and password. It is short, because parsers quote only the start of a value.
const secretPrefix = "hUsH4me"

func secretValue() string { return secretPrefix + rand.Text() }

// assertNothingLeaked looks for secret values wherever people who cannot read Secrets could see them.
func (env *testEnv) assertNothingLeaked(ctx context.Context) {
	var events eventsv1.EventList
	assert.NoError(env.t, env.hub.Client.List(ctx, &events, client.InNamespace(env.ns)))
	outputs := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	assert.NoError(env.t, env.hub.Client.List(ctx, &outputs, client.InNamespace(env.argocdNS)))

	for place, value := range map[string]any{"an Event": events, "a status": env.rules(ctx), "an output's metadata": outputs} {
		text, err := json.MarshalIndent(value, "", " ")
		require.NoError(env.t, err)
		assertNoSecretIn(env.t, place, string(text))
	}
	assertNoSecretIn(env.t, "the operator's log", env.operator.Logs())
}

// assertNoSecretIn looks for secretPrefix and for private keys, plain and in base64.
func assertNoSecretIn(t *testing.T, place, text string) {
	t.Helper()
	for _, secret := range []string{secretPrefix, "PRIVATE KEY"} {
		for _, encoding := range encodings(secret) {
			if i := strings.Index(text, encoding); i >= 0 {
				assert.Failf(t, "a secret has leaked", "into %s: %s", place, text[max(0, i-200):i+len(encoding)])
			}
		}
	}
}

// encodings returns secret and its base64 encoding at each of the three byte alignments, without the characters that depend
// on the surrounding bytes.
func encodings(secret string) []string {
	all := []string{secret}
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		all = append(all, encoded[(offset*8+5)/6:(offset+len(secret))*8/6])
	}
	return all
}
