package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/manifest"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	flags = settings.Settings{Installation: "test", Namespace: "home", ArgoCDNamespace: "argocd"}
)

// parse returns an object from "Kind namespace/name", and the rest of its manifest. metadata is added to its metadata.
func parse(t require.TestingT, name, metadata, rest string) (objectID, change.Object) {
	kind, path, _ := strings.Cut(name, " ")
	namespace, name, _ := strings.Cut(path, "/")
	apiVersion := v1alpha1.GroupVersion.String()
	if kind == kindNamespace || kind == replication.KindSecret {
		apiVersion = "v1"
	}
	text := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %q, uid: %q, %s}\n%s", apiVersion, kind, namespace, name, kind+path, metadata, rest)
	found, err := manifest.Resources([]byte(text), 1000)
	require.NoError(t, err, text)
	obj, err := typed(found[0])
	require.NoError(t, err, text)
	obj.SetCreationTimestamp(metav1.NewTime(epoch))
	return hubID(found[0].GroupVersionKind().GroupKind(), obj), obj
}

func kubeconfigData(port int) string {
	return fmt.Sprintf(`stringData: {kubeconfig: '{"apiVersion": "v1", "kind": "Config", "current-context": "c", `+
		`"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:%d"}}], "users": [{"name": "c", "user": {"token": "token"}}], `+
		`"contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}]}'}`, port)
}

// plainOperator runs the decisions without the simulation's shortcuts: it tries every destination, and lets time pass in small steps.
type plainOperator struct {
	objects objects
	now     time.Time
	// actions has the writes to each output.
	actions map[objectID][]change.Action
	// deletions has the last policy of each rule, for its cluster Secrets and for its copies.
	clusterDeletions, copyDeletions map[ownership.Owner]ownership.Deletion
	seen                            map[objectID]replication.Seen
}

func newPlainOperator() *plainOperator {
	return &plainOperator{
		objects: objects{}, now: epoch, seen: map[objectID]replication.Seen{},
		clusterDeletions: map[ownership.Owner]ownership.Deletion{}, copyDeletions: map[ownership.Owner]ownership.Deletion{},
	}
}

var releaseWhenDue = change.Limits{Released: func(_ types.UID, due time.Time) bool { return !due.IsZero() }}

// run returns once nothing has been written for longer than the longest grace period.
func (o *plainOperator) run() {
	o.actions = map[objectID][]change.Action{}
	for lastWrite := o.now; o.now.Sub(lastWrite) <= 2*registration.DefaultGracePeriod; o.now = o.now.Add(2 * time.Minute) {
		for o.register() || o.replicate() {
			lastWrite = o.now
		}
	}
}

func (o *plainOperator) write(c change.Change) bool {
	if c.Action == change.None {
		return false
	}
	id := secretID(c.Ref.NamespacedName)
	if c.Action == change.Create || c.Action == change.Recreate {
		c.Object.SetUID(types.UID(fmt.Sprint(id, o.now)))
		c.Object.SetCreationTimestamp(metav1.NewTime(o.now))
	}
	o.objects.set(id, c.Object)
	o.actions[id] = append(o.actions[id], c.Action)
	return true
}

func (o *plainOperator) synchronizers() map[ownership.Owner]*registration.Synchronizer {
	compiled := map[ownership.Owner]*registration.Synchronizer{}
	for _, resource := range all[*v1alpha1.SecretSynchronizer](o.objects) {
		s := registration.Compile(resource, flags.Policy())
		compiled[s.Owner], o.clusterDeletions[s.Owner] = s, s.Deletion
	}
	return compiled
}

func (o *plainOperator) register() (wrote bool) {
	synchronizers, sources := o.synchronizers(), map[types.NamespacedName]registration.Source{}
	in := registration.Input{
		Installation: flags.Installation, Now: o.now, Limits: releaseWhenDue, DeletedPolicies: o.clusterDeletions,
		Synchronizer: func(owner ownership.Owner) (*registration.Synchronizer, error) { return synchronizers[owner], nil },
		Source:       func(key types.NamespacedName) (registration.Source, error) { return sources[key], nil },
	}
	for _, secret := range all[*corev1.Secret](o.objects) {
		existing, source := registration.ParseExisting(secret, flags.Installation), registration.Source{Secret: secret, Namespace: o.Namespace(secret.Namespace)}
		in.Existing, sources[existing.Key()] = append(in.Existing, existing), source
		for _, s := range synchronizers {
			if s.Fault == nil && s.Selects(secret, source.Namespace) == nil {
				candidates, _ := s.Read(source)
				in.Candidates = append(in.Candidates, candidates...)
			}
		}
	}
	for _, d := range registration.Decide(in) {
		wrote = o.write(d.Change) || wrote
	}
	return wrote
}

func (o *plainOperator) replicate() (wrote bool) {
	decider := replication.Decider{Installation: flags.Installation, Policy: flags.Policy(), Limits: releaseWhenDue, Hub: o, AllDialects: annotations.All}
	rules := map[ownership.Owner]*replication.Rule{}
	var sources []*replication.Source
	add := func(rule *replication.Rule, refs ...replication.Ref) {
		rules[rule.Owner], o.copyDeletions[rule.Owner] = rule, rule.Deletion
		for _, ref := range refs {
			sources = append(sources, decider.Read(rule, ref))
		}
	}
	for _, config := range all[*v1alpha1.ReplicationConfig](o.objects) {
		rule := replication.ForConfig(config, flags.Policy())
		add(rule, rule.Source)
	}
	for _, config := range all[*v1alpha1.ReplicationTargetConfig](o.objects) {
		rule := replication.ForTargetConfig(config, flags.Policy())
		add(rule, rule.Source)
	}
	for _, s := range o.synchronizers() {
		var refs []replication.Ref
		for _, secret := range all[*corev1.Secret](o.objects) {
			if mark, ours := flags.Installation.Owns(secret, v1alpha1.OutputCluster); ours && mark.Owner == s.Owner {
				refs = append(refs, refOf(replication.KindSecret, secret))
			}
		}
		add(replication.ForSynchronizer(s.SecretSet()), refs...)
	}

	for _, namespace := range all[*corev1.Namespace](o.objects) {
		for _, name := range []string{"x", "y", "z", "cluster-one", "cluster-two"} {
			ref := refTo(replication.KindSecret, namespace.Name, name)
			id := secretID(ref.NamespacedName)
			in := replication.Input{
				Destination: replication.Destination{Cluster: hubCluster, Ref: ref, NamespaceObject: namespace},
				Sources:     sources, Existing: o.objects[id], Now: o.now, Seen: o.seen[id],
			}
			if in.Existing != nil {
				mark, _ := decider.MarkOf(in.Existing)
				if in.Owner.Rule = rules[mark.Owner]; in.Owner.Rule == nil {
					in.Owner.DeletedWith = new(o.copyDeletions[mark.Owner])
				}
				for _, source := range sources {
					in.Owner.HasSource = in.Owner.HasSource || source.Owner == mark.Owner && source.Ref.NamespacedName == mark.Source
				}
			}
			d, _ := decider.Decide(in)
			o.seen[id], wrote = d.Seen, o.write(d.Change) || wrote
		}
	}
	return wrote
}

func (o *plainOperator) Object(ref replication.Ref) (change.Object, error) {
	return o.objects[secretID(ref.NamespacedName)], nil
}

func (o *plainOperator) Namespace(name string) *corev1.Namespace {
	namespace, _ := o.objects[namespaceID(name)].(*corev1.Namespace)
	return namespace
}

func (o *plainOperator) Grants(namespace string) (grants []replication.Grants, _ error) {
	for _, config := range all[*v1alpha1.ReplicationSourceConfig](o.objects) {
		if config.Namespace == namespace {
			grants = append(grants, replication.ForSourceConfig(config))
		}
	}
	return grants, nil
}

// IsRead is only asked about an object that a rule would adopt, and the tests read none of those.
func (*plainOperator) IsRead(replication.Ref) bool { return false }
func (*plainOperator) Watches(string) bool         { return true }

// present returns the operator's objects as a user with every right reads them.
func (o *plainOperator) present() *present {
	hub := newSnapshot()
	hub.settings = flags
	for _, kind := range append([]string{kindNamespace, replication.KindSecret}, resourceKinds...) {
		hub.listed[kind] = everywhere()
	}
	p := newPresent(hub, o.now)
	for id, obj := range o.objects {
		p.objects[id] = change.Clone(obj)
	}
	return p
}
