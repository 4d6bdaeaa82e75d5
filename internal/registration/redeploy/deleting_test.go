package redeploy

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPendingDeletions(t *testing.T) {
	const (
		server    = "https://127.0.0.1:1"
		deleting  = `{"deletionTimestamp": "2030-01-01T00:00:00Z"}`
		generated = `{"ownerReferences": [{"kind": "ApplicationSet"}]}`
	)
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		metadata, destination string
		removed               time.Time
		after                 time.Duration
		pending               bool
	}{
		"being deleted":               {deleting, `{"name": "demo"}`, time.Time{}, time.Minute, true},
		"being deleted, by server":    {deleting, `{"server": "` + server + `/"}`, start, time.Minute, true},
		"being deleted for too long":  {deleting, `{"name": "demo"}`, start, maxDeletionWait, false},
		"another cluster's":           {deleting, `{"name": "other"}`, start, 0, false},
		"another query's":             {deleting, `{"server": "` + server + `?team=red"}`, start, 0, false},
		"about to be deleted":         {generated, `{"name": "old"}`, start, time.Second, true},
		"kept by its ApplicationSet":  {generated, `{"name": "demo"}`, start, GeneratorWait, false},
		"generated for a new cluster": {generated, `{"name": "demo"}`, time.Time{}, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			var app application
			require.NoError(t, json.Unmarshal([]byte(`{"metadata": `+tc.metadata+`, "spec": {"destination": `+tc.destination+`}}`), &app))
			assert.Equal(t, tc.pending, Deletions{[]application{app}}.Pending([]string{"demo", "old"}, server, tc.removed, start.Add(tc.after)))
		})
	}
}
