package redeploy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestWhatFollowsARefresh(t *testing.T) {
	const (
		manual    = "spec: {}\n"
		automated = "spec: {syncPolicy: {automated: {}}}\n"
		disabled  = "spec: {syncPolicy: {automated: {enabled: false}}}\n"
		healing   = "spec: {syncPolicy: {automated: {selfHeal: true}}}\n"

		refreshing = "metadata: {annotations: {argocd.argoproj.io/refresh: normal}}\n"
		syncing    = "operation: {sync: {}}\n"

		synced      = "status: {sync: {status: Synced}, operationState: {phase: Succeeded, startedAt: before}}"
		outOfSync   = "status: {sync: {status: OutOfSync}, operationState: {phase: Succeeded, startedAt: before}}"
		failed      = "status: {sync: {status: OutOfSync}, operationState: {phase: Failed, startedAt: before}}"
		failedAgain = "status: {sync: {status: OutOfSync}, operationState: {phase: Failed, startedAt: after}}"
		unknown     = "status: {sync: {status: Unknown}, operationState: {phase: Succeeded, startedAt: before}}"
	)
	for name, tc := range map[string]struct {
		app            string
		sync, lastPass bool
		action         action
		done           bool
	}{
		"without Sync, OutOfSync is left":           {automated + outOfSync, false, false, leaveAlone, true},
		"without Sync, the last pass syncs nothing": {automated + refreshing + synced, false, true, leaveAlone, false},
		"a failed comparison is repeated":           {manual + unknown, false, false, refresh, false},

		"automated without selfHeal":          {automated + outOfSync, true, false, allowSync, true},
		"selfHeal, and the last sync failed":  {healing + failed, true, false, allowSync, true},
		"selfHeal needs no help":              {healing + outOfSync, true, false, leaveAlone, true},
		"manual":                              {manual + outOfSync, true, false, leaveAlone, true},
		"automated sync is disabled":          {disabled + outOfSync, true, false, leaveAlone, true},
		"still Synced":                        {automated + synced, true, true, leaveAlone, true},
		"Argo CD has started a sync":          {automated + syncing + outOfSync, true, false, leaveAlone, true},
		"a sync has failed since the refresh": {healing + failedAgain, true, false, leaveAlone, true},
		"the status is from before":           {automated + refreshing + outOfSync, true, false, leaveAlone, false},
		"Argo CD never gets to the refresh":   {automated + refreshing + synced, true, true, allowSync, true},
		"the comparison never succeeds":       {automated + unknown, true, true, allowSync, true},
	} {
		t.Run(name, func(t *testing.T) {
			var app application
			require.NoError(t, yaml.Unmarshal([]byte(tc.app), &app))
			action, after := progress{refreshed: true, lastSync: "before"}.next(app, tc.sync, tc.lastPass)
			assert.Equal(t, tc.action, action)
			assert.Equal(t, tc.done, after.done)
		})
	}
}

func TestASyncThatWasRunningIsFollowedByAnotherRefresh(t *testing.T) {
	var app application
	require.NoError(t, yaml.Unmarshal([]byte(`{spec: {syncPolicy: {automated: {}}}, operation: {},
        status: {sync: {status: OutOfSync}, operationState: {phase: Running, startedAt: before}}}`), &app))
	var p progress
	next := func() (a action) {
		a, p = p.next(app, true, false)
		return a
	}
	assert.Equal(t, refresh, next())
	app.Operation, app.Status.OperationState.Phase = nil, "Failed"
	assert.Equal(t, []action{refresh, allowSync, leaveAlone}, []action{next(), next(), next()})
}

func TestAFlappingClusterIsRefreshedThreeTimes(t *testing.T) {
	var outages Outages
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	require.False(t, outages.Record(true, now), "the first probe after a restart")
	refreshes := func(count int, up, down time.Duration) (refreshed int) {
		for range count {
			now = now.Add(up)
			require.False(t, outages.Record(false, now))
			now = now.Add(down)
			require.False(t, outages.Record(false, now))
			require.True(t, outages.Record(true, now))
			if !outages.Flapping() {
				refreshed++
			}
		}
		return refreshed
	}
	assert.Equal(t, 3, refreshes(100, time.Minute, time.Minute))
	assert.Zero(t, refreshes(5, time.Minute, time.Hour), "only time in which it answers counts")
	assert.Equal(t, 5, refreshes(5, stableAfter, time.Minute))
}
