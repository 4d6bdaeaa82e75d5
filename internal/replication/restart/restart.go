// Package restart finds the workloads that asked to be restarted when a copy changes, and restarts them.
package restart

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
)

// freshFor is how long a list of workloads is reused, so that a change to many copies needs only one list.
const freshFor = 5 * time.Second

// Restarter works in one cluster. It is safe for concurrent use.
type Restarter struct {
	Client client.Client
	// Namespaced says that nothing may be listed cluster-wide.
	Namespaced bool

	mu sync.Mutex
	// listed is when the last cluster-wide list began.
	listed time.Time
	// users is nil if the last cluster-wide list was forbidden.
	users users
}

// users maps a Secret or a ConfigMap to the workloads that use it, each as kind/name.
type users map[use][]string

type use struct {
	kind string
	types.NamespacedName
}

// Users returns the labelled workloads whose pods use an object, as they were at
// some time after since. Workloads that may not be listed count as none.
func (r *Restarter) Users(ctx context.Context, kind string, key types.NamespacedName, since time.Time) ([]string, error) {
	if kind != "Secret" && kind != "ConfigMap" {
		return nil, nil
	}
	found, err := r.clusterWide(ctx, since)
	if found == nil && err == nil {
		found, err = r.list(ctx, key.Namespace)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("cannot list the workloads to restart: %w", err)
	}
	return found[use{kind, key}], nil
}

// clusterWide returns the users in all namespaces, from the last list if that is recent enough. It returns nil if they may not be listed.
func (r *Restarter) clusterWide(ctx context.Context, since time.Time) (users, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fresh := r.listed.After(since) && time.Since(r.listed) < freshFor
	if r.Namespaced || fresh {
		return r.users, nil
	}
	start := time.Now()
	found, err := r.list(ctx, metav1.NamespaceAll)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	r.listed, r.users = start, found
	return found, nil
}

func (r *Restarter) list(ctx context.Context, namespace string) (users, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	found := users{}
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}} {
		if err := r.Client.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.LabelRestartOnChange: "true"}); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, found.add); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (u users) add(item runtime.Object) error {
	switch w := item.(type) {
	case *appsv1.Deployment:
		u.note("Deployment", w, &w.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		u.note("StatefulSet", w, &w.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		u.note("DaemonSet", w, &w.Spec.Template.Spec)
	}
	return nil
}

func (u users) note(kind string, workload metav1.Object, pod *corev1.PodSpec) {
	id := kind + "/" + workload.GetName()
	visit(pod, func(usedKind, name string) {
		key := use{usedKind, types.NamespacedName{Namespace: workload.GetNamespace(), Name: name}}
		if !slices.Contains(u[key], id) {
			u[key] = append(u[key], id)
		}
	})
}

// visit calls uses with each Secret and ConfigMap that a running pod reads. Pull secrets are left out: they matter only when a pod starts.
func visit(pod *corev1.PodSpec, uses func(kind, name string)) {
	for _, volume := range pod.Volumes {
		switch {
		case volume.Secret != nil:
			uses("Secret", volume.Secret.SecretName)
		case volume.ConfigMap != nil:
			uses("ConfigMap", volume.ConfigMap.Name)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					uses("Secret", source.Secret.Name)
				} else if source.ConfigMap != nil {
					uses("ConfigMap", source.ConfigMap.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		visitEnvironment(container, uses)
	}
}

func visitEnvironment(container corev1.Container, uses func(kind, name string)) {
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			uses("Secret", from.SecretRef.Name)
		} else if from.ConfigMapRef != nil {
			uses("ConfigMap", from.ConfigMapRef.Name)
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			uses("Secret", from.SecretKeyRef.Name)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			uses("ConfigMap", from.ConfigMapKeyRef.Name)
		}
	}
}

// Restart rolls a workload that Users named. Calling it again with the same cause does nothing.
func (r *Restarter) Restart(ctx context.Context, namespace, workload, cause string) error {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	kind, name, _ := strings.Cut(workload, "/")
	obj, known := map[string]client.Object{"Deployment": &appsv1.Deployment{}, "StatefulSet": &appsv1.StatefulSet{}, "DaemonSet": &appsv1.DaemonSet{}}[kind]
	if !known {
		return nil
	}
	// The workload's name comes from an annotation on the copy, which could be forged. So check that the workload has the label that asks for restarts.
	if err := r.Client.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, obj); err != nil || obj.GetLabels()[v1alpha1.LabelRestartOnChange] != "true" {
		return client.IgnoreNotFound(err)
	}
	annotation, err := json.Marshal(map[string]string{v1alpha1.AnnotationRestartedFor: cause})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":%s}}}}`, annotation)
	return client.IgnoreNotFound(r.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch)))
}
