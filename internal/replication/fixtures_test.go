package replication_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// The namespace home is trusted and has the Secret db. The tests decide about the Secret team/db.
var (
	policy    = access.Policy{Namespace: "home"}
	sourceRef = replication.RefTo(v1alpha1.LocalSource{Name: "db"}, "home")
	dest      = replication.Destination{
		Cluster:         replication.Cluster{Name: v1alpha1.InCluster, Hub: true},
		Ref:             replication.RefTo(v1alpha1.LocalSource{Name: "db"}, "team"),
		NamespaceObject: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: map[string]string{"tier": "prod"}}},
	}
)

// hub is a cluster in memory, which a test edits between decisions.
type hub struct {
	now      time.Time
	dest     replication.Destination
	source   *corev1.Secret
	existing *corev1.Secret
	rules    []*replication.Rule
	grants   []replication.Grants
	dialects annotations.Set
	aliases  []replication.Alias
	policy   access.Policy
	seen     replication.Seen
	// remoteSource says that the destination is the source of another hub's rule.
	remoteSource bool
	// Each of these, if set, is why that part of the hub is not known.
	sourceErr, grantsErr, rulesErr, existingErr error
}

func newHub(rules ...*replication.Rule) *hub {
	return &hub{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), dest: dest, policy: policy, rules: rules, source: secret("home", "password", "one")}
}

func secret(namespace, key, value string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db", UID: types.UID(namespace), ResourceVersion: "1"},
		Type:       corev1.SecretTypeOpaque, Data: map[string][]byte{key: []byte(value)},
	}
}

// push returns a rule in home that copies db to team, after edits to its resource.
func push(name string, edits ...func(*v1alpha1.ReplicationConfig)) *replication.Rule {
	config := &v1alpha1.ReplicationConfig{
		ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: name, UID: types.UID(name), Generation: 1},
		Spec:       v1alpha1.ReplicationConfigSpec{Source: v1alpha1.LocalSource{Name: "db"}, Targets: []v1alpha1.Target{{Namespace: "team"}}},
	}
	for _, edit := range edits {
		edit(config)
	}
	return replication.ForConfig(config, policy)
}

func elsewhere(c *v1alpha1.ReplicationConfig) { c.Spec.Targets[0].Namespace = "other" }
func suspended(c *v1alpha1.ReplicationConfig) { c.Spec.Suspend = true }
func adopting(c *v1alpha1.ReplicationConfig)  { c.Spec.Adopt = true }
func retaining(c *v1alpha1.ReplicationConfig) { c.Spec.Deletion.Policy = v1alpha1.DeletionPolicyRetain }

func byLabel(c *v1alpha1.ReplicationConfig) {
	c.Spec.Targets[0] = v1alpha1.Target{Namespaces: &v1alpha1.Selector{MatchLabels: map[string]string{"tier": "prod"}}}
}

// pull returns a rule in team that copies home/db, which needs a grant. Its copy is retained.
func pull() *replication.Rule {
	config := &v1alpha1.ReplicationTargetConfig{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pull"}}
	config.Spec.Source.Name, config.Spec.Source.Namespace = "db", "home"
	config.Spec.Deletion.Policy = v1alpha1.DeletionPolicyRetain
	return replication.ForTargetConfig(config, policy)
}

// grant lets team read home/db.
func grant(suspend bool) []replication.Grants {
	config := &v1alpha1.ReplicationSourceConfig{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "grant", UID: "grant"}}
	config.Spec.Sources = []v1alpha1.GrantedSource{{LocalSource: v1alpha1.LocalSource{Name: "db"}}}
	config.Spec.AllowedNamespaces, config.Spec.Suspend = []v1alpha1.AllowedNamespace{{Name: "team"}}, suspend
	return []replication.Grants{replication.ForSourceConfig(config)}
}

// loaded returns the source of a push rule with one target of this shape.
func loaded(name string, shape v1alpha1.Shape) *replication.Source {
	rule := push(name, func(c *v1alpha1.ReplicationConfig) { c.Spec.Targets[0].Shape = shape })
	return newHub().decider().Read(rule, sourceRef)
}

func (h *hub) Object(ref replication.Ref) (change.Object, error) {
	if ref != sourceRef || h.source == nil || h.sourceErr != nil {
		return nil, h.sourceErr
	}
	return h.source, nil
}

func (h *hub) Namespace(string) *corev1.Namespace          { return h.dest.NamespaceObject }
func (h *hub) Grants(string) ([]replication.Grants, error) { return h.grants, h.grantsErr }
func (*hub) IsRead(ref replication.Ref) bool               { return ref == sourceRef }
func (*hub) Watches(string) bool                           { return true }

func (h *hub) decider() replication.Decider {
	d := replication.Decider{Installation: "test", Policy: h.policy, Hub: h, AllDialects: annotations.All}
	if h.dialects != nil {
		d.Dialects = h.dialects
	}
	return d
}

func (h *hub) input() replication.Input {
	in := replication.Input{Destination: h.dest, Now: h.now, Aliases: h.aliases, Err: h.existingErr, Owner: replication.OwnerState{Err: h.rulesErr}}
	in.Seen, in.IsRemoteSource = h.seen, h.remoteSource
	var mark ownership.Mark
	if h.existing != nil {
		in.Existing = h.existing
		mark, _ = ownership.Read(h.existing)
	}
	rules := h.rules
	if h.source != nil && h.sourceErr == nil {
		if rule := h.dialects.Read(sourceRef.Kind, h.source).Push; rule != nil {
			rules = append([]*replication.Rule{rule}, rules...)
		}
	}
	for _, rule := range rules {
		if h.rulesErr != nil {
			break
		}
		in.Sources = append(in.Sources, h.decider().Read(rule, rule.Source))
		if rule.Owner == mark.Owner {
			in.Owner.Rule = rule
		}
	}
	return in
}

// reconcile decides, and makes the change.
func (h *hub) reconcile() replication.Decision {
	d, err := h.decider().Decide(h.input())
	if err != nil {
		panic(err) // No object here is trimmed.
	}
	switch h.seen = d.Seen; d.Change.Action {
	case change.None:
	case change.Delete:
		h.existing, h.seen = nil, replication.Seen{}
	default:
		h.existing = d.Change.Object.(*corev1.Secret)
	}
	return d
}
