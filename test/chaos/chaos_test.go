package chaos

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	seed   = flag.Uint64("seed", 1, "decides the order of the faults, and the edits; 0 picks one")
	rounds = flag.Int("rounds", 1, "how often each fault is inflicted")
)

func TestChaos(t *testing.T) {
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1_000_000)
	}
	t.Logf("to repeat this schedule: make chaos CHAOS_SEED=%d CHAOS_ROUNDS=%d", *seed, *rounds)
	random := rand.New(rand.NewPCG(*seed, 0))

	w := newWorld(t)
	w.judge()
	for range *rounds {
		for _, i := range random.Perm(len(faults)) {
			w.step(faults[i], drawEdits(random))
		}
	}
}

func (w *world) step(f fault, edits []edit) {
	w.t.Log(time.Now().Format(time.TimeOnly), f.name)
	half := len(edits) / 2
	f.inflict(w,
		func() { w.vandalise(); w.perform(edits[:half]) },
		func() { w.perform(edits[half:]) })
	w.assertNothingLeaked()
	w.eachProxy((*proxy).heal)
	healed := time.Now()
	w.judge()
	w.t.Log("    converged after", time.Since(healed).Round(tick))
}
