package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func TestSchedule(t *testing.T) {
	// Each probe takes a second, and the schedule is stopped after a minute. All times are in seconds, on synctest's clock.
	for name, tc := range map[string]struct {
		due, earliest  int
		requests, want []int
	}{
		"probes repeat":                          {due: 24, earliest: 2, want: []int{0, 25, 50}},
		"with none due, only a request has one":  {earliest: 2, requests: []int{10}, want: []int{0, 10}},
		"requests wait, and share a probe":       {earliest: 20, requests: []int{5, 6}, want: []int{0, 21}},
		"a request during a probe gets another":  {earliest: 2, requests: []int{10, 10}, want: []int{0, 10, 13}},
		"a probe that is due waits as they do":   {due: 1, earliest: 40, want: []int{0, 41}},
		"a request moves the probes that follow": {due: 30, earliest: 2, requests: []int{10}, want: []int{0, 10, 41}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s schedule
				var began []int
				start := time.Now()
				s.start(func() nextProbe {
					began = append(began, int(time.Since(start)/time.Second))
					<-time.After(time.Second)
					return nextProbe{due: seconds(tc.due), earliest: seconds(tc.earliest)}
				})
				for _, at := range tc.requests {
					<-time.After(time.Until(start.Add(seconds(at))))
					s.request()
					synctest.Wait()
				}
				<-time.After(time.Until(start.Add(time.Minute)))
				s.stop()
				s.request()
				<-time.After(time.Hour)
				assert.Equal(t, tc.want, began)
			})
		})
	}
}
