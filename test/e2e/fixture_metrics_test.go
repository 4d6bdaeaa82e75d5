package e2e

import (
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// series returns the values of the operator's gauges or counters of this name that have all these labels.
func (env *testEnv) series(t require.TestingT, name string, labels map[string]string) (values []float64) {
	text, err := env.operator.Metrics(env.t.Context())
	require.NoError(t, err)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	require.NoError(t, err)

	for _, metric := range families[name].GetMetric() {
		matches := 0
		for _, label := range metric.GetLabel() {
			if value, ok := labels[label.GetName()]; ok && value == label.GetValue() {
				matches++
			}
		}
		if matches == len(labels) {
			values = append(values, metric.GetGauge().GetValue()+metric.GetCounter().GetValue())
		}
	}
	return values
}

// metric returns the value of the one series of this name that has all these labels.
func (env *testEnv) metric(t require.TestingT, name string, labels map[string]string) float64 {
	values := env.series(t, name, labels)
	require.Len(t, values, 1, "series of %s with %v", name, labels)
	return values[0]
}

func (env *testEnv) awaitMetric(name string, labels map[string]string, value float64) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) { assert.InDelta(c, value, env.metric(c, name, labels), 0, name) })
}

// awaitNoSeriesNaming waits until no metric mentions any of the names.
func (env *testEnv) awaitNoSeriesNaming(names ...string) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		text, err := env.operator.Metrics(env.t.Context())
		require.NoError(c, err)
		for line := range strings.Lines(text) {
			for _, name := range names {
				require.NotContains(c, line, name)
			}
		}
	})
}
