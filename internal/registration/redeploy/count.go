package redeploy

import (
	"context"

	"k8s.io/client-go/rest"
)

// Applications holds the Applications of one Argo CD.
type Applications []application

// ListApplications reads them from the server. Where Argo CD is not installed there are none.
func ListApplications(ctx context.Context, api rest.Interface, namespace string) (Applications, error) {
	return list(ctx, api, namespace, searchAllNamespaces, func(application) bool { return true })
}

// Count returns how many deploy to a cluster.
func (apps Applications) Count(name, server string) (count int) {
	for _, app := range apps {
		if app.deploysTo(server, name) {
			count++
		}
	}
	return count
}
