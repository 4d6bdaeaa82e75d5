package e2e

import (
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// series returns the values of the operator's gauges or counters of this name that have all these labels.
func (s *scene) series(t require.TestingT, name string, labels map[string]string) (values []float64) {
	text, err := s.operator.Metrics(s.t.Context())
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
func (s *scene) metric(t require.TestingT, name string, labels map[string]string) float64 {
	values := s.series(t, name, labels)
	require.Len(t, values, 1, "series of %s with %v", name, labels)
	return values[0]
}

func (s *scene) awaitMetric(name string, labels map[string]string, value float64) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.InDelta(c, value, s.metric(c, name, labels), 0, name) })
}

// awaitNoSeriesNaming waits until no metric mentions any of the names.
func (s *scene) awaitNoSeriesNaming(names ...string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		text, err := s.operator.Metrics(s.t.Context())
		require.NoError(c, err)
		for line := range strings.Lines(text) {
			for _, name := range names {
				require.NotContains(c, line, name)
			}
		}
	})
}
