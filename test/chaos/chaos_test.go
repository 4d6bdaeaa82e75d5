package chaos

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed for the order of the faults and for the edits; 0 picks a random seed")
	rounds = flag.Int("rounds", 1, "how many times each fault is injected")
	only   = flag.String("faults", "", "inject only the faults whose name matches this regular expression")
)

// TestChaos injects every fault in random order, edits the inputs during each, and checks that the outputs converge.
func TestChaos(t *testing.T) {
	ctrllog.SetLogger(logr.Discard())
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1_000_000)
	}
	t.Logf("to repeat this schedule: make chaos CHAOS_SEED=%d CHAOS_ROUNDS=%d", *seed, *rounds)
	random := rand.New(rand.NewPCG(*seed, 0))

	pattern, err := regexp.Compile(*only)
	require.NoError(t, err)
	selected := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !pattern.MatchString(f.name) })
	require.NotEmpty(t, selected, "no fault matches -faults")

	env := newEnv(t, rand.New(rand.NewPCG(*seed, 1)))
	env.verify()
	for range *rounds {
		for _, i := range random.Perm(len(selected)) {
			env.step(selected[i], randomEdits(random))
		}
	}
	t.Logf("injected %d faults of %d kinds, with seed %d", env.steps, len(selected), *seed)
}

// step injects one fault, applies the edits during it, and verifies the result.
func (env *testEnv) step(f fault, edits []edit) {
	env.t.Log(time.Now().Format(time.TimeOnly), f.name)
	half := len(edits) / 2
	f.inject(env,
		func() { env.deleteCopies(); env.applyEdits(edits[:half]...) },
		func() { env.applyEdits(edits[half:]...) })
	env.assertNothingLeaked()
	env.eachProxy((*proxy).clearFaults)
	cleared := time.Now()
	env.verify()
	env.t.Log("    converged after", time.Since(cleared).Round(pollInterval))
	env.steps++
}
