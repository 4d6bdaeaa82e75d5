package chaos

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const (
	// waitTimeout allows for a loaded machine. On an idle one, no wait is much longer than a lease duration.
	waitTimeout = 3 * time.Minute
	// logWaitAfter is how long a wait lasts before the test logs what it is waiting for.
	logWaitAfter = 25 * time.Second
	pollInterval = 250 * time.Millisecond
)

// eventually polls on the test's own goroutine, so that check may fail the test.
func (env *testEnv) eventually(check func() error) error {
	start, logged := time.Now(), false
	for {
		err := check()
		if err == nil || time.Since(start) > waitTimeout {
			return err
		}
		if !logged && time.Since(start) > logWaitAfter {
			env.t.Logf("    after %s: %v", logWaitAfter, err)
			logged = true
		}
		time.Sleep(pollInterval)
	}
}

func (env *testEnv) await(what string, condition func() bool) {
	require.NoError(env.t, env.eventually(func() error { return pick(condition(), nil, errors.New("still waiting for "+what)) }))
}

// converged returns the current outputs, and an error if they or the rules' statuses differ from what is expected.
func (env *testEnv) converged() (map[objectKey]client.Object, error) {
	outputs, err := env.outputs()
	if err == nil {
		err = env.compare(outputs)
	}
	switch {
	case err != nil:
		return outputs, err
	case !env.monitor.hasSeen(outputs):
		return outputs, errors.New("the test's own watches are behind")
	}
	return outputs, errors.Join(env.checkStatuses(), env.checkImport(outputs))
}

// awaitConverged waits until the outputs and the statuses are as expected, and returns the outputs.
func (env *testEnv) awaitConverged() (outputs map[objectKey]client.Object) {
	err := env.eventually(func() (err error) {
		env.restartExitedReplicas()
		outputs, err = env.converged()
		return err
	})
	assert.Empty(env.t, env.monitor.recordedViolations())
	require.NoError(env.t, err, "the clusters do not converge")
	return outputs
}

// awaitStatuses waits until each rule's Ready has the expected reason.
func (env *testEnv) awaitStatuses() {
	require.NoError(env.t, env.eventually(func() error {
		env.restartExitedReplicas()
		return env.checkStatuses()
	}))
}

// verify waits until the clusters converge, runs every check, and resets the monitor for the next step.
func (env *testEnv) verify() {
	outputs := env.awaitConverged()
	env.assertInputsUntouched()
	env.assertNothingLeaked()
	for id, obj := range outputs {
		env.assertNoSecretIn("the metadata of "+id.String(), fmt.Sprint(obj.GetLabels(), obj.GetAnnotations()))
	}
	if env.t.Failed() {
		env.t.FailNow()
	}
	env.monitor.reset(outputs)
}

func (env *testEnv) outputs() (map[objectKey]client.Object, error) {
	outputs := map[objectKey]client.Object{}
	for i, c := range env.clusters {
		for kind, newList := range watchedKinds {
			list := newList()
			if err := c.Client.List(env.t.Context(), list, client.HasLabels{v1alpha1.LabelOutput}); err != nil {
				return nil, err
			}
			_ = meta.EachListItem(list, func(item runtime.Object) error {
				obj := item.(client.Object)
				outputs[objectKey{i, kind, obj.GetNamespace(), obj.GetName()}] = obj
				return nil
			})
		}
	}
	return outputs, nil
}

func (env *testEnv) compare(outputs map[objectKey]client.Object) error {
	var differences []error
	expectedOutputs := env.expectedOutputs(env.state)
	for id, want := range expectedOutputs {
		if obj := outputs[id]; obj == nil {
			differences = append(differences, fmt.Errorf("%s is missing", id))
		} else if has := fieldsOf(obj); !maps.Equal(has, want) {
			differences = append(differences, fmt.Errorf("%s has %q, and should have %q", id, has, want))
		}
	}
	for id := range outputs {
		if expectedOutputs[id] == nil {
			differences = append(differences, fmt.Errorf("%s exists, but should not", id))
		}
	}
	return errors.Join(differences...)
}

func (env *testEnv) live(k *storedInput) (client.Object, error) {
	obj := clone(k.Object)
	return obj, env.clusters[k.cluster].Client.Get(env.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (env *testEnv) checkStatuses() error {
	for id, k := range env.stored {
		if k.ready == "" {
			continue
		}
		rule, err := env.live(k)
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(rule.(interface{ Observed() *v1alpha1.Observed }).Observed().Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != rule.GetGeneration() || ready.Reason != string(k.ready) {
			return fmt.Errorf("%s should be %s at generation %d, and is %v", id, k.ready, rule.GetGeneration(), ready)
		}
	}
	return nil
}

// checkImport checks that the imported token authenticates. A wrong revocation would leave the Secret with an invalid token.
func (env *testEnv) checkImport(outputs map[objectKey]client.Object) error {
	imported, ok := outputs[importedToken].(*corev1.Secret)
	if !ok {
		return nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(imported.Data["token"])}}
	if err := env.clusters[east].Client.Create(env.t.Context(), review); err != nil || review.Status.Authenticated {
		return err
	}
	return fmt.Errorf("the imported token does not work: %s", review.Status.Error)
}

// assertInputsUntouched checks that nothing has written to an input since the test last did. Earlier writes are caught by
// apply, whose updates would fail with a conflict.
func (env *testEnv) assertInputsUntouched() {
	for id, k := range env.stored {
		obj, err := env.live(k)
		require.NoError(env.t, err, id)
		if k.ready == "" {
			assert.Equal(env.t, k.stored.GetResourceVersion(), obj.GetResourceVersion(), "%s was written to", id)
		} else {
			assert.Equal(env.t, k.stored.GetGeneration(), obj.GetGeneration(), "the spec of %s was written to", id)
		}
	}
}

func (env *testEnv) assertNothingLeaked() {
	for _, p := range env.proxies {
		env.assertNoSecretIn("a status or an Event", p.takeStatusesAndEvents())
	}
	env.assertNoSecretIn("the agent's log", env.agent.logs())
	for _, r := range env.replicas {
		env.assertNoSecretIn("a replica's log", r.Logs())
		if metrics, err := r.Metrics(env.t.Context()); err == nil { // It may have just lost its lease.
			env.assertNoSecretIn("the metrics", metrics)
		}
	}
}

// tokenPrefix is how every service account's token begins.
var tokenPrefix = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"E`))

// assertNoSecretIn searches text for each kind of secret, both plain and in base64 at each of the three byte alignments.
func (env *testEnv) assertNoSecretIn(where, text string) {
	for _, value := range []string{secretPrefix, tokenPrefix} {
		encodings := []string{value}
		for offset := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
			encodings = append(encodings, encoded[(offset*8+5)/6:(offset+len(value))*8/6])
		}
		for _, encoding := range encodings {
			if i := strings.Index(text, encoding); i >= 0 {
				assert.Failf(env.t, "a secret has leaked", "into %s: %q", where, text[max(0, i-300):i+len(encoding)])
			}
		}
	}
}
