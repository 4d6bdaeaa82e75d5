package fleet

import (
	"sync"
	"time"
)

// nextProbe says when a cluster is probed again, counted from the end of a probe.
type nextProbe struct {
	// due is zero if the cluster is probed only on request.
	due time.Duration
	// earliest is the least time until the next probe, whether that is due or requested.
	earliest time.Duration
}

// schedule runs the probes of one cluster, one at a time. Between them it needs
// only a timer, so a fleet of thousands of clusters does not keep a goroutine for each.
type schedule struct {
	mu sync.Mutex
	// timer is nil before start and after stop.
	timer *time.Timer
	// requested is true if request has been called since the last probe began.
	requested bool
	probing   bool
	notBefore time.Time
	running   sync.WaitGroup
}

// start calls probe at once, and from then on as its results and request say.
func (s *schedule) start(probe func() nextProbe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(0, func() {
		if s.begin() {
			s.finish(probe())
		}
	})
}

// request asks for a probe as soon as one is allowed. It does not block.
func (s *schedule) request() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requested = true
	if s.timer != nil && !s.probing {
		s.timer.Reset(time.Until(s.notBefore))
	}
}

// stop ends the schedule, and waits for a probe that is running.
func (s *schedule) stop() {
	s.mu.Lock()
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	s.mu.Unlock()
	s.running.Wait()
}

// begin reports whether a probe may begin. A request that comes just as the timer fires makes it fire twice, and only one of the two may.
func (s *schedule) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer == nil || s.probing || time.Now().Before(s.notBefore) {
		return false
	}
	s.probing, s.requested = true, false
	s.running.Add(1)
	return true
}

func (s *schedule) finish(next nextProbe) {
	defer s.running.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probing, s.notBefore = false, time.Now().Add(next.earliest)
	switch {
	case s.timer == nil: // It was stopped during the probe.
	case s.requested:
		s.timer.Reset(next.earliest)
	case next.due > 0:
		s.timer.Reset(max(next.due, next.earliest))
	}
}
