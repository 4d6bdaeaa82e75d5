package prune_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/prune"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

const crd = "replicationconfigs.kubeferry.dev"

var (
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no right"))
	errNotFound  = apierrors.NewNotFound(schema.GroupResource{}, "")
	deleting     = metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: time.Unix(1, 0)}}
)

// server answers the guard's requests from objects and errors that are kept by name.
type server struct {
	client.Client
	objects map[string]metav1.ObjectMeta
	errors  map[string]error
	// listed, if set, is called after each list has been read and before it is returned.
	listed  func()
	deleted []client.DeleteOptions
}

func newServer() *server {
	return &server{objects: map[string]metav1.ObjectMeta{"operator": {}, crd: {}}, errors: map[string]error{}}
}

func (s *server) guard() *prune.Guard {
	return &prune.Guard{
		Reader:   func(change.Ref) (client.Reader, error) { return s, nil },
		Operator: &prune.Operator{Hub: s, Namespace: "operator"},
	}
}

func (s *server) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	obj.SetDeletionTimestamp(s.objects[key.Name].DeletionTimestamp)
	return s.errors[key.Name]
}

func (s *server) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(opts)
	name, _ := options.FieldSelector.RequiresExactMatch(metav1.ObjectNameField)
	if obj, ok := s.objects[name]; ok && options.LabelSelector.Matches(labels.Set(obj.Labels)) {
		list.(*metav1.PartialObjectMetadataList).Items = []metav1.PartialObjectMetadata{{ObjectMeta: obj}}
	}
	if s.listed != nil {
		s.listed()
	}
	return s.errors[name]
}

func (s *server) Delete(_ context.Context, _ client.Object, opts ...client.DeleteOption) error {
	s.deleted = append(s.deleted, *(&client.DeleteOptions{}).ApplyOptions(opts))
	return nil
}

func (s *server) tryDelete(guard *prune.Guard, evidence ...change.Evidence) error {
	return guard.Delete(context.Background(), s, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "uid", ResourceVersion: "7"}}, evidence...)
}

func secretRef(name string) change.Ref {
	return change.OnHub(kube.Secret, types.NamespacedName{Namespace: "team", Name: name})
}

func TestEvidence(t *testing.T) {
	ref := secretRef("a")
	live := metav1.ObjectMeta{UID: "one", ResourceVersion: "5", Generation: 2, Labels: map[string]string{"tier": "prod"}, Annotations: map[string]string{"x/a": "1", "y/a": "1"}}
	for name, tc := range map[string]struct {
		evidence change.Evidence
		holds    bool
	}{
		"an absent object":          {change.Absent(secretRef("b")), true},
		"an object that is back":    {change.Absent(ref), false},
		"labels that do not match":  {change.Evidence{Ref: ref, Selector: "tier=dev"}, true},
		"labels that match":         {change.Evidence{Ref: ref, Selector: "tier=prod"}, false},
		"the same version":          {change.Unchanged(ref, &live), true},
		"another version":           {change.Unchanged(ref, &metav1.ObjectMeta{UID: "one", ResourceVersion: "4"}), false},
		"an object that has gone":   {change.Unchanged(secretRef("b"), &live), false},
		"the same generation":       {change.SameSpec(ref, &metav1.ObjectMeta{UID: "one", Generation: 2}), true},
		"another generation":        {change.SameSpec(ref, &metav1.ObjectMeta{UID: "one", Generation: 1}), false},
		"an object made again":      {change.SameSpec(ref, &metav1.ObjectMeta{UID: "two", Generation: 2}), false},
		"the same labels":           {change.SameLabels(ref, map[string]string{"tier": "prod"}), true},
		"a new label":               {change.SameLabels(ref, nil), false},
		"an unrelated annotation":   {change.SameAnnotations(ref, "x/", map[string]string{"x/a": "1"}), true},
		"an annotation that counts": {change.SameAnnotations(ref, "y/", map[string]string{"x/a": "1"}), false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer()
			s.objects["a"] = live
			err := s.tryDelete(s.guard(), tc.evidence)
			if !tc.holds {
				require.ErrorIs(t, err, change.ErrStale)
				assert.Empty(t, s.deleted)
				return
			}
			require.NoError(t, err)
			require.Len(t, s.deleted, 1)
			assert.Equal(t, &metav1.Preconditions{UID: new(types.UID("uid")), ResourceVersion: new("7")}, s.deleted[0].Preconditions)
		})
	}
}

func TestAnUninstallDeletesNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		ruleNamespace string
		edit          func(*server)
		deletes       bool
	}{
		"a rule is deleted":                         {"team", func(*server) {}, true},
		"its CRD is being deleted":                  {"team", func(s *server) { s.objects[crd] = deleting }, false},
		"its CRD is gone":                           {"team", func(s *server) { s.errors[crd] = errNotFound }, false},
		"its CRD cannot be read":                    {"team", func(s *server) { s.errors[crd] = errForbidden }, false},
		"the operator's namespace is being deleted": {"team", func(s *server) { s.objects["operator"] = deleting }, false},
		"the operator has no namespace":             {"team", func(s *server) { s.errors["operator"] = errNotFound }, true},
		"and the rule was in it":                    {"operator", func(s *server) { s.errors["operator"] = errNotFound }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer()
			tc.edit(s)
			err := s.tryDelete(s.guard(), ruleGone(tc.ruleNamespace))
			assert.Equal(t, tc.deletes, err == nil, err)
			assert.Equal(t, tc.deletes, len(s.deleted) == 1)
		})
	}

	t.Run("with Roles alone, the guard waits for the CRD to go", func(t *testing.T) {
		s, clock := newServer(), clocktesting.NewFakeClock(time.Now())
		s.errors[crd], s.errors["operator"] = errForbidden, errForbidden
		guard := s.guard()
		guard.Operator.Namespaced, guard.Operator.Clock = true, clock
		require.Error(t, s.tryDelete(guard, ruleGone("team")))
		clock.Step(10 * time.Second)
		require.NoError(t, s.tryDelete(guard, ruleGone("team")))
	})
}

func ruleGone(namespace string) change.Evidence {
	return change.Absent(change.RuleRef(ownership.Owner{Kind: v1alpha1.KindReplicationConfig, Namespace: namespace, Name: "rule"}))
}

func TestItDeletesOnlyIfEveryPieceIsReadAndHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, sound := newServer(), true
		var evidence []change.Evidence
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.ID).Draw(t, "objects") {
			seen, live := rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "seen"), rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "live")
			piece := change.Absent(secretRef(name))
			if seen != "" {
				piece = change.Unchanged(secretRef(name), &metav1.ObjectMeta{ResourceVersion: seen})
			}
			if live != "" {
				s.objects[name] = metav1.ObjectMeta{ResourceVersion: live}
			}
			s.errors[name] = rapid.SampledFrom([]error{nil, nil, errForbidden, errNotFound, context.DeadlineExceeded}).Draw(t, "error")
			evidence, sound = append(evidence, piece), sound && seen == live && s.errors[name] == nil
		}
		err := s.tryDelete(s.guard(), evidence...)
		require.Equal(t, sound, err == nil, err)
		require.Equal(t, sound, len(s.deleted) == 1)
	})
}

func TestCallersShareOnlyAReadThatBeganAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lists, respond := newServer(), 0, make(chan struct{})
		s.listed = func() { lists++; <-respond }
		guard := s.guard()
		var callers sync.WaitGroup
		callers.Go(func() { assert.NoError(t, guard.Verify(t.Context(), change.Absent(secretRef("a")))) })
		synctest.Wait()

		s.objects["a"] = metav1.ObjectMeta{}
		for range 10 {
			callers.Go(func() { assert.ErrorIs(t, guard.Verify(t.Context(), change.Absent(secretRef("a"))), change.ErrStale) })
		}
		synctest.Wait()
		close(respond)
		callers.Wait()
		assert.Equal(t, 2, lists)
	})
}
