// Package redeploy makes Argo CD deploy into a recreated cluster, and finds the Applications that a cluster must wait for.
//
// A changed cluster Secret is not enough: the Applications stay Synced and
// Healthy over the new, empty cluster until Argo CD's next periodic resync.
package redeploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"kubeferry.dev/kubeferry/internal/format/argocd"
)

const (
	apiPath  = "/apis/argoproj.io/v1alpha1"
	resource = "applications"
	pageSize = "200"
)

// Request names a cluster whose Applications need a refresh.
type Request struct {
	// Namespace is Argo CD's.
	Namespace string
	// Name and Server are the two ways in which an Application names its destination.
	Name, Server string
	// Sync also starts a sync of the Applications that are automated but have no selfHeal.
	Sync bool
	// Done lists the Applications to skip. Run adds those that it refreshes.
	Done sets.Set[types.NamespacedName]
}

// Result counts the Applications that were refreshed, and those of them whose sync was started.
type Result struct {
	Refreshed, Synced int
}

// Run refreshes the cluster's Applications. Where Argo CD is not installed it does nothing.
func Run(ctx context.Context, api rest.Interface, req Request) (Result, error) {
	apps, err := list(ctx, api, req.Namespace, searchAllNamespaces, func(a application) bool {
		return a.Metadata.DeletionTimestamp == nil && a.deploysTo(req.Server, req.Name)
	})
	if err != nil {
		return Result{}, err
	}

	var result Result
	var errs []error
	for _, app := range apps {
		key := types.NamespacedName{Namespace: app.Metadata.Namespace, Name: app.Metadata.Name}
		if req.Done.Has(key) {
			continue
		}
		sync := req.Sync && app.needsManualSync()
		if err := refresh(ctx, api, app, sync); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("patch Application %s: %w", key, err))
			continue
		}
		req.Done.Insert(key)
		result.Refreshed++
		if sync {
			result.Synced++
		}
	}
	return result, errors.Join(errs...)
}

// searchAllNamespaces is a value for the allNamespaces argument of list.
const searchAllNamespaces = true

// list returns the wanted Applications of the Argo CD in a namespace. It searches the other namespaces too if it is asked and allowed to.
func list(ctx context.Context, api rest.Interface, namespace string, allNamespaces bool, wanted func(application) bool) (apps []application, err error) {
	matches := func(a application) bool { return a.argoCDNamespace() == namespace && wanted(a) }
	if allNamespaces {
		apps, err = listIn(ctx, api, metav1.NamespaceAll, matches)
	}
	if !allNamespaces || apierrors.IsForbidden(err) {
		apps, err = listIn(ctx, api, namespace, matches)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list Applications: %w", err)
	}
	return apps, nil
}

func listIn(ctx context.Context, api rest.Interface, namespace string, matches func(application) bool) ([]application, error) {
	var matching []application
	for next := ""; ; {
		body, err := api.Get().AbsPath(apiPath).NamespaceIfScoped(namespace, namespace != "").Resource(resource).
			SetHeader("Accept", "application/json").Param("limit", pageSize).Param("continue", next).DoRaw(ctx)
		if err != nil {
			return nil, err
		}
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []application   `json:"items"`
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, err
		}
		for _, app := range page.Items {
			if matches(app) {
				matching = append(matching, app)
			}
		}
		next = page.Metadata.Continue
		if next == "" {
			return matching, nil
		}
	}
}

func refresh(ctx context.Context, api rest.Interface, app application, sync bool) error {
	var patch struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Operation *operation `json:"operation,omitempty"`
	}
	patch.Metadata.Annotations = map[string]string{argocd.AnnotationRefresh: "normal"}
	if sync {
		patch.Operation = app.syncOperation()
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = api.Patch(types.MergePatchType).AbsPath(apiPath).Namespace(app.Metadata.Namespace).Resource(resource).Name(app.Metadata.Name).
		SetHeader("Accept", "application/json").Body(body).DoRaw(ctx)
	return err
}
