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
	// patience is for a loaded machine. On an idle one, nothing takes much longer than a lease.
	patience = 3 * time.Minute
	// slow is when the log says what is being waited for.
	slow = 25 * time.Second
	tick = 250 * time.Millisecond
)

// eventually polls on the test's own goroutine, so that check may fail the test.
func (w *world) eventually(check func() error) error {
	start, remarked := time.Now(), false
	for {
		err := check()
		if err == nil || time.Since(start) > patience {
			return err
		}
		if !remarked && time.Since(start) > slow {
			w.t.Logf("    after %s: %v", slow, err)
			remarked = true
		}
		time.Sleep(tick)
	}
}

func (w *world) await(what string, condition func() bool) {
	require.NoError(w.t, w.eventually(func() error { return pick(condition(), nil, errors.New("still waiting for "+what)) }))
}

// converged returns the outputs, and how the clusters still differ from the model.
func (w *world) converged() (map[place]client.Object, error) {
	outputs, err := w.outputs()
	if err == nil {
		err = w.compare(outputs)
	}
	switch {
	case err != nil:
		return outputs, err
	case !w.witness.hasSeen(outputs):
		return outputs, errors.New("the test's own watches are behind")
	}
	return outputs, errors.Join(w.checkStatuses(), w.checkImport(outputs))
}

// judge ends a step, and begins the next.
func (w *world) judge() {
	var outputs map[place]client.Object
	err := w.eventually(func() (err error) {
		w.supervise()
		outputs, err = w.converged()
		return err
	})
	assert.Empty(w.t, w.witness.testimony())
	require.NoError(w.t, err, "the clusters do not converge")
	w.assertInputsUntouched()
	w.assertNothingLeaked()
	for at, obj := range outputs {
		w.assertNoSecretIn("the metadata of "+at.String(), fmt.Sprint(obj.GetLabels(), obj.GetAnnotations()))
	}
	if w.t.Failed() {
		w.t.FailNow()
	}
	w.witness.begin(outputs)
}

func (w *world) outputs() (map[place]client.Object, error) {
	outputs := map[place]client.Object{}
	for i, c := range w.clusters {
		for kind, newList := range watchedKinds {
			list := newList()
			if err := c.Client.List(w.t.Context(), list, client.HasLabels{v1alpha1.LabelOutput}); err != nil {
				return nil, err
			}
			_ = meta.EachListItem(list, func(item runtime.Object) error {
				obj := item.(client.Object)
				outputs[place{i, kind, obj.GetNamespace(), obj.GetName()}] = obj
				return nil
			})
		}
	}
	return outputs, nil
}

func (w *world) compare(outputs map[place]client.Object) error {
	var differences []error
	wanted := w.wanted(w.story)
	for at, want := range wanted {
		if obj := outputs[at]; obj == nil {
			differences = append(differences, fmt.Errorf("%s is missing", at))
		} else if has := fieldsOf(obj); !maps.Equal(has, want) {
			differences = append(differences, fmt.Errorf("%s has %q, and should have %q", at, has, want))
		}
	}
	for at := range outputs {
		if wanted[at] == nil {
			differences = append(differences, fmt.Errorf("%s is not wanted", at))
		}
	}
	return errors.Join(differences...)
}

func (w *world) live(k *kept) (client.Object, error) {
	obj := clone(k.Object)
	return obj, w.clusters[k.cluster].Client.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (w *world) checkStatuses() error {
	for at, k := range w.kept {
		if k.ready == "" {
			continue
		}
		rule, err := w.live(k)
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(rule.(interface{ Observed() *v1alpha1.Observed }).Observed().Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != rule.GetGeneration() || ready.Reason != string(k.ready) {
			return fmt.Errorf("%s should be %s at generation %d, and is %v", at, k.ready, rule.GetGeneration(), ready)
		}
	}
	return nil
}

// checkImport tries the imported token, which a muddled revocation would leave in place but dead.
func (w *world) checkImport(outputs map[place]client.Object) error {
	imported, ok := outputs[importedToken].(*corev1.Secret)
	if !ok {
		return nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(imported.Data["token"])}}
	if err := w.clusters[east].Client.Create(w.t.Context(), review); err != nil || review.Status.Authenticated {
		return err
	}
	return fmt.Errorf("the imported token does not work: %s", review.Status.Error)
}

// assertInputsUntouched covers the time since each was last edited. An edit itself fails if someone else wrote before it.
func (w *world) assertInputsUntouched() {
	for at, k := range w.kept {
		obj, err := w.live(k)
		require.NoError(w.t, err, at)
		if k.ready == "" {
			assert.Equal(w.t, k.stored.GetResourceVersion(), obj.GetResourceVersion(), "%s was written to", at)
		} else {
			assert.Equal(w.t, k.stored.GetGeneration(), obj.GetGeneration(), "the spec of %s was written to", at)
		}
	}
}

func (w *world) assertNothingLeaked() {
	for _, p := range w.proxies {
		w.assertNoSecretIn("a status or an Event", p.takePublished())
	}
	w.assertNoSecretIn("the agent's log", w.agent.logs())
	for _, r := range w.replicas {
		w.assertNoSecretIn("a replica's log", r.Logs())
		if metrics, err := r.Metrics(w.t.Context()); err == nil { // It may have just lost its lease.
			w.assertNoSecretIn("the metrics", metrics)
		}
	}
}

// tokenStart is how every service account's token begins.
var tokenStart = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"E`))

// assertNoSecretIn looks for each kind of secret as it is, and as base64 spells it at each of the three offsets.
func (w *world) assertNoSecretIn(where, text string) {
	for _, value := range []string{canary, tokenStart} {
		spellings := []string{value}
		for offset := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
			spellings = append(spellings, encoded[(offset*8+5)/6:(offset+len(value))*8/6])
		}
		for _, spelling := range spellings {
			if i := strings.Index(text, spelling); i >= 0 {
				assert.Failf(w.t, "a secret has leaked", "into %s: %q", where, text[max(0, i-300):i+len(spelling)])
			}
		}
	}
}
