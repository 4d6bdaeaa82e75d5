// Package hub is the cluster that the operator runs against, as its engines share it.
package hub

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/prune"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Hub is set up once, before anything runs.
type Hub struct {
	Installation ownership.Installation
	Policy       access.Policy
	// WatchNamespaces is --watch-namespaces. Empty means all.
	WatchNamespaces []string
	Clock           clock.WithTicker

	Client client.WithWatch
	// API reaches the kinds that have no Go types here.
	API *kube.API

	// Sources has a mirror of each kind that can be copied. Secrets is one of them.
	Sources map[string]*mirror.Mirror
	Secrets *mirror.Mirror
	// Namespaces is nil under --watch-namespaces, where they cannot be listed.
	Namespaces *mirror.Mirror

	Fleet   *fleet.Fleet
	Writer  *writer.Writer
	Guard   *prune.Guard
	Limiter *prune.Limiter
	Events  *events.Recorder
	// Postponed has the keys of the cluster Secrets that are wanted, and that the registrar waits before creating.
	Postponed *cache.Expiring
}

// Watches reports whether this process serves the rules in a namespace.
// Installations that split a hub by --watch-namespaces may share an instance id.
func (h *Hub) Watches(namespace string) bool {
	return len(h.WatchNamespaces) == 0 || slices.Contains(h.WatchNamespaces, namespace)
}

// SecretStore is where the writer puts Secrets on the hub.
func (h *Hub) SecretStore() writer.Store {
	return writer.Store{Mirror: h.Secrets, Cluster: v1alpha1.InCluster}
}

// Planner returns the planner for Secrets on the hub.
func (h *Hub) Planner() change.Planner {
	return h.Writer.Planner(h.SecretStore())
}

// Apply makes a change to a Secret on the hub.
func (h *Hub) Apply(ctx context.Context, c change.Change) error {
	_, err := h.Writer.Apply(ctx, h.SecretStore(), c)
	return err
}

// Secret returns a Secret from the mirror, or nil.
func (h *Hub) Secret(key types.NamespacedName) *corev1.Secret {
	secret, _ := h.Secrets.Get(key).(*corev1.Secret)
	return secret
}

// Namespace returns a namespace from the mirror, or nil.
func (h *Hub) Namespace(name string) *corev1.Namespace {
	if h.Namespaces == nil {
		return nil
	}
	namespace, _ := h.Namespaces.Get(types.NamespacedName{Name: name}).(*corev1.Namespace)
	return namespace
}

// Mirrors returns every mirror of the hub.
func (h *Hub) Mirrors() []*mirror.Mirror {
	mirrors := slices.Collect(maps.Values(h.Sources))
	if h.Namespaces != nil {
		mirrors = append(mirrors, h.Namespaces)
	}
	return mirrors
}
