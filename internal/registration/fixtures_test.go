package registration_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

const installation = "test"

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// compile returns a synchronizer that looks in all namespaces, unless spec says otherwise.
func compile(t require.TestingT, spec string) *registration.Synchronizer {
	resource := &v1alpha1.SecretSynchronizer{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "clusters"}}
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &resource.Spec))
	resource.Spec.Source.Namespaces = cmp.Or(resource.Spec.Source.Namespaces, &v1alpha1.Selector{Names: []v1alpha1.Pattern{"*"}})
	return registration.Compile(resource, access.Policy{Namespace: "home", ArgoCDNamespace: "argocd"})
}

// source returns a kubeconfig Secret for the server on a loopback port, created age hours before the epoch.
func source(namespace, name string, port, age int) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(epoch.Add(-time.Duration(age) * time.Hour))},
		Data: map[string][]byte{"kubeconfig": fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
			"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:%d"}}],
			"users": [{"name": "c", "user": {"token": "token"}}],
			"contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}]}`, port)},
	}
}

func read(t require.TestingT, s *registration.Synchronizer, secret *corev1.Secret) *registration.Candidate {
	require.NoError(t, s.Fault)
	candidates, err := s.Read(registration.Source{Secret: secret})
	require.NoError(t, err)
	require.Len(t, candidates, 1)
	return candidates[0]
}

// hub holds the objects that Decide is given, and applies the changes to them.
type hub struct {
	registration.Input
	synchronizer *registration.Synchronizer
	sources      []*corev1.Secret
	namespace    *corev1.Namespace
	owner        registration.Owner
	// owners has the owners of single sources, by the source's name. The others have owner.
	owners map[string]registration.Owner
	// The errors are returned in place of an object that is not there.
	synchronizerErr, sourceErr error
}

func newHub(t require.TestingT, spec string, sources ...*corev1.Secret) *hub {
	h := &hub{Input: registration.Input{Installation: installation, Now: epoch}, synchronizer: compile(t, spec), sources: sources}
	require.NoError(t, h.synchronizer.Fault)
	return h
}

func (h *hub) decide() []registration.Decision {
	in := h.Input
	in.Synchronizer = func(owner ownership.Owner) (*registration.Synchronizer, error) {
		if h.synchronizer != nil && h.synchronizer.Owner == owner {
			return h.synchronizer, nil
		}
		return nil, h.synchronizerErr
	}
	in.Source = func(key types.NamespacedName) (registration.Source, error) {
		for _, secret := range h.sources {
			if secret.Namespace == key.Namespace && secret.Name == key.Name {
				return registration.Source{Secret: secret, Namespace: h.namespace}, nil
			}
		}
		return registration.Source{}, h.sourceErr
	}
	for _, secret := range h.sources {
		if s := h.synchronizer; s != nil && s.Fault == nil && s.Selects(secret, h.namespace) == nil {
			found, _ := s.Read(registration.Source{Secret: secret, Namespace: h.namespace, Owner: cmp.Or(h.owners[secret.Name], h.owner)})
			in.Candidates = append(in.Candidates, found...)
		}
	}
	return registration.Decide(in)
}

func (h *hub) apply(c change.Change) {
	if c.Action != change.None {
		h.Existing = slices.DeleteFunc(h.Existing, func(s *registration.Existing) bool { return s.Key() == c.Ref.NamespacedName })
	}
	if secret, ok := c.Object.(*corev1.Secret); ok {
		h.Existing = append(h.Existing, registration.ParseExisting(secret, installation))
	}
}

// reconcile returns the decisions that the operator would report, which are the first that are not intermediate.
func (h *hub) reconcile() []registration.Decision {
	decisions := h.step()
	if slices.ContainsFunc(decisions, func(d registration.Decision) bool { return d.Intermediate }) {
		return h.step()
	}
	return decisions
}

// step decides once, and makes the changes.
func (h *hub) step() []registration.Decision {
	decisions := h.decide()
	for _, d := range decisions {
		h.apply(d.Change)
	}
	return decisions
}

func (h *hub) reconcileOne(t require.TestingT) registration.Decision {
	decisions := h.reconcile()
	require.Len(t, decisions, 1)
	return decisions[0]
}
