package importer

import (
	"context"
	"errors"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/saimport"
)

// errBusy means that maxCallsPerCluster requests to a cluster are in progress already.
var errBusy = errors.New("the cluster is busy")

// connect returns a cluster that has a connection, or why there is none.
func (i *Importer) connect(name string) (fleet.Cluster, error) {
	i.hub.Fleet.Demand(name)
	switch cluster, known := i.hub.Fleet.Get(name); {
	case !known:
		return cluster, saimport.UnknownCluster(name)
	case cluster.Connection != nil:
		return cluster, nil
	case cluster.Probed:
		return cluster, refusal.New(v1alpha1.ReasonUnreachable, "cluster %s is not reachable: %v", name, cluster.Err)
	default:
		return cluster, refusal.New(v1alpha1.ReasonPending, "cluster %s is being connected to", name)
	}
}

// call makes requests to a cluster, with a timeout. If the cluster does not answer or rejects the login, it is probed again.
func (i *Importer) call(ctx context.Context, cluster fleet.Cluster, requests func(context.Context, client.Client) error) error {
	i.mu.Lock()
	if i.calls[cluster.Name] >= maxCallsPerCluster {
		i.mu.Unlock()
		return errBusy
	}
	i.calls[cluster.Name]++
	i.mu.Unlock()
	defer func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.calls[cluster.Name]--
		if i.calls[cluster.Name] == 0 {
			delete(i.calls, cluster.Name)
		}
	}()

	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	remote, err := cluster.Connection.Client()
	if err == nil {
		err = requests(ctx, remote)
	}
	if _, unanswered := errors.AsType[*url.Error](err); unanswered || apierrors.IsUnauthorized(err) {
		i.hub.Fleet.Recheck(cluster.Name)
	}
	return err
}
