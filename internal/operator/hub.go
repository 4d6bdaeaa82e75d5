package operator

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/access"
	"kubeferry.dev/kubeferry/internal/argocd"
	"kubeferry.dev/kubeferry/internal/departure"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/hub"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kubeconfig"
	"kubeferry.dev/kubeferry/internal/mirror"
	"kubeferry.dev/kubeferry/internal/notice"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/writer"
)

func newHub(ctx context.Context, mgr manager.Manager, policy access.Policy, opts Options) (*hub.Hub, error) {
	c, err := kube.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	api, err := kube.NewAPI(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	uid, err := hubUID(ctx, c, opts)
	if err != nil {
		return nil, err
	}

	h := &hub.Hub{
		// With Roles alone kube-system cannot be read, and the namespace is what tells installations apart.
		Installation: ownership.Installation(cmp.Or(opts.InstanceID, string(uid), opts.Namespace)),
		Policy:       policy, Clock: opts.Clock, Client: c, API: api,
		Judge: &departure.Judge{Hub: mgr.GetAPIReader(), Clock: opts.Clock, Namespace: opts.Namespace, Watched: opts.WatchNamespaces},
	}
	h.Secrets = mirror.New(c, kube.Secret, mirror.Options{Namespaces: including(opts.WatchNamespaces, opts.ArgoCDNamespace), Keep: related(h.Installation)})
	if len(opts.WatchNamespaces) == 0 {
		h.Namespaces = mirror.New(c, kube.Namespace, mirror.Options{})
	}
	h.Fleet = fleet.New(h.Secrets, fleet.Options{
		Installation: h.Installation, Namespace: opts.Namespace, ArgoCDNamespace: opts.ArgoCDNamespace, ProbeInterval: opts.ProbeInterval,
		Hub: fleet.Local(mgr.GetConfig(), mgr.GetHTTPClient(), c), HubUID: uid,
	})

	h.Writer = &writer.Writer{Installation: h.Installation, Clock: opts.Clock, DryRun: opts.DryRun, Observe: logChange(mgr.GetLogger().V(1), "Wrote")}
	var recorder events.EventRecorder = mgr.GetEventRecorder("kubeferry")
	noticeLog := mgr.GetLogger()
	if opts.DryRun {
		recorder, noticeLog = nil, noticeLog.V(1)
		h.Writer.Observe = once(logChange(mgr.GetLogger(), "Would write"))
	}
	h.Notices = notice.NewBoard(recorder, noticeLog)
	return h, nil
}

// hubUID returns the UID of kube-system. It is empty where Roles do not allow reading it.
func hubUID(ctx context.Context, c client.Reader, opts Options) (types.UID, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	var system corev1.Namespace
	err := c.Get(ctx, types.NamespacedName{Name: metav1.NamespaceSystem}, &system)
	switch {
	case err == nil, apierrors.IsForbidden(err) && len(opts.WatchNamespaces) > 0:
		return system.UID, nil
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w; apply config/default, or set --watch-namespaces to work with Roles alone", err)
	}
	return "", fmt.Errorf("cannot reach the cluster: %w", err)
}

// related picks the objects whose payload is worth keeping: outputs, cluster Secrets and kubeconfigs.
func related(installation ownership.Installation) func(client.Object) bool {
	return func(obj client.Object) bool {
		if obj.GetLabels()[v1alpha1.LabelInstallation] == string(installation) {
			return true
		}
		secret, ok := obj.(*corev1.Secret)
		return ok && (argocd.IsCluster(secret) || kubeconfig.Claims(secret))
	}
}

func logChange(log logr.Logger, message string) func(writer.Change) {
	return func(c writer.Change) {
		log.Info(message, "action", c.Action, "cluster", c.Cluster, "kind", c.Kind, "object", c.Key.String(), "for", c.Mark.Owner.String())
	}
}

// once drops repeats. A dry run changes nothing, so it comes to the same conclusion again and again.
func once(observe func(writer.Change)) func(writer.Change) {
	var seen sync.Map
	return func(c writer.Change) {
		if _, repeat := seen.LoadOrStore(fmt.Sprint(c.Action, c.Cluster, c.Kind, c.Key), true); !repeat {
			observe(c)
		}
	}
}
