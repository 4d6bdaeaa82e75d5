package importer

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// errBusy means that a cluster has its share of the workers already.
var errBusy = errors.New("the cluster is busy")

// cluster returns a cluster that has a connection, or why there is none.
func (i *Importer) cluster(name string) (fleet.Cluster, error) {
	i.hub.Fleet.Demand(name)
	switch cluster, known := i.hub.Fleet.Get(name); {
	case !known:
		return cluster, refusal.New(v1alpha1.ReasonUnknownCluster, "the fleet has no cluster %s; run kubeferry bootstrap, or correct spec.clusterName", name)
	case cluster.Connection != nil:
		return cluster, nil
	case cluster.Probed:
		return cluster, refusal.New(v1alpha1.ReasonUnreachable, "cluster %s is not reachable: %v", name, cluster.Err)
	default:
		return cluster, refusal.New(v1alpha1.ReasonPending, "cluster %s is being connected to", name)
	}
}

// call makes requests to a cluster, within a deadline and within its share of the workers.
func (i *Importer) call(ctx context.Context, cluster fleet.Cluster, requests func(context.Context, client.Client) error) error {
	i.mu.Lock()
	if i.calls[cluster.Name] >= perCluster {
		i.mu.Unlock()
		return errBusy
	}
	i.calls[cluster.Name]++
	i.mu.Unlock()
	defer func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.calls[cluster.Name]--; i.calls[cluster.Name] == 0 {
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

func (i *Importer) mint(ctx context.Context, key types.NamespacedName, t terms, cluster fleet.Cluster) (*issued, error) {
	fresh := &issued{terms: t, Identity: identityOf(cluster)}
	err := i.call(ctx, cluster, func(ctx context.Context, remote client.Client) (err error) {
		// The link may not read Secrets, and need not: the server fills in the anchor's UID.
		anchor := t.anchor(i.hub.Installation, key)
		request := token.Request{Account: t.key(), Lifetime: t.Lifetime.Duration, Audiences: t.Audiences, BoundTo: anchor}
		if fresh.Token, err = token.Mint(ctx, remote, request, i.hub.Clock.Now()); isMissing(err, "secrets") {
			if err := remote.Create(ctx, anchor); client.IgnoreAlreadyExists(err) != nil {
				return fmt.Errorf("make the Secret that the token is bound to: %w", err)
			}
			fresh.Token, err = token.Mint(ctx, remote, request, i.hub.Clock.Now())
		}
		if err == nil && refused(ctx, fresh, cluster) {
			return errors.New("the server does not accept the token that it has just issued; register the cluster by an address that takes service account tokens")
		}
		return err
	})
	switch {
	case err == nil, errors.Is(err, errBusy):
		return fresh, err
	case apierrors.IsNotFound(err):
		return nil, refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or correct the spec", t.account)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("the credential of cluster %s lacks a right; run kubeferry bootstrap again with %s=%s as one more --allow: %w", t.Cluster, key.Namespace, t.key(), err)
	}
	return nil, fmt.Errorf("no token for %s: %w", t.account, err)
}

func isMissing(err error, resource string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == resource
}

// refused reports whether the cluster answers a token with a 401. One for other audiences cannot be tried.
func refused(ctx context.Context, t *issued, cluster fleet.Cluster) bool {
	return len(t.Audiences) == 0 && cluster.Connection.Refuses(ctx, t.Value)
}

// revoke returns nil once no token of the debt works any more.
func (i *Importer) revoke(ctx context.Context, key types.NamespacedName, d debt) error {
	cluster, err := i.cluster(d.Cluster)
	if err != nil || i.hub.Writer.DryRun {
		return err
	}
	return i.call(ctx, cluster, func(ctx context.Context, remote client.Client) error {
		return client.IgnoreNotFound(remote.Delete(ctx, d.anchor(i.hub.Installation, key)))
	})
}

func identityOf(c fleet.Cluster) cluster.Identity {
	return c.Identity()
}
