package redeploy

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// maxDeletionWait is how long an Application that is being deleted can keep its cluster from being registered.
	maxDeletionWait = 10 * time.Minute
	// GeneratorWait is how long an ApplicationSet gets to notice that a cluster Secret has gone, and to delete its Applications.
	GeneratorWait = 30 * time.Second
)

// Deletions holds the Applications of one Argo CD that are being deleted, or that an ApplicationSet may delete.
//
// Argo CD leaves the workloads of a deleted Application alone while its cluster has no Secret.
// If the Secret comes back before the Application has gone, Argo CD deletes them.
type Deletions struct {
	applications []application
}

// ListDeletions reads them from the server. Where Argo CD is not installed there are none.
// If allNamespaces is false, only Argo CD's own namespace is searched.
func ListDeletions(ctx context.Context, api rest.Interface, namespace string, allNamespaces bool) (Deletions, error) {
	apps, err := list(ctx, api, namespace, allNamespaces, func(a application) bool { return a.Metadata.DeletionTimestamp != nil || a.isGenerated() })
	return Deletions{apps}, err
}

// Pending reports whether registering a cluster now could make Argo CD delete workloads there. names has the cluster's
// present and former name. removed is when it lost its Secret, or zero if it is not known to have had one.
func (d Deletions) Pending(names []string, server string, removed, now time.Time) bool {
	return slices.ContainsFunc(d.applications, func(a application) bool {
		until := removed.Add(GeneratorWait)
		if deleted := a.Metadata.DeletionTimestamp; deleted != nil {
			until = deleted.Add(maxDeletionWait)
		}
		return now.Before(until) && a.deploysTo(server, names...)
	})
}

func (a application) isGenerated() bool {
	return slices.ContainsFunc(a.Metadata.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "ApplicationSet" })
}
