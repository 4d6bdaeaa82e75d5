package redeploy

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// application is the part of Argo CD's Application that matters here.
type application struct {
	Metadata struct {
		Namespace         string                  `json:"namespace"`
		Name              string                  `json:"name"`
		DeletionTimestamp *metav1.Time            `json:"deletionTimestamp"`
		OwnerReferences   []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Destination struct {
			Name   string `json:"name"`
			Server string `json:"server"`
		} `json:"destination"`
		SyncPolicy struct {
			Automated *struct {
				Enabled  *bool `json:"enabled"`
				SelfHeal bool  `json:"selfHeal"`
			} `json:"automated"`
			SyncOptions []string        `json:"syncOptions"`
			Retry       json.RawMessage `json:"retry"`
		} `json:"syncPolicy"`
	} `json:"spec"`
	Operation *struct{} `json:"operation"`
	Status    struct {
		ControllerNamespace string `json:"controllerNamespace"`
	} `json:"status"`
}

type operation struct {
	InitiatedBy struct {
		Username string `json:"username"`
	} `json:"initiatedBy"`
	Sync struct {
		SyncOptions []string `json:"syncOptions,omitempty"`
	} `json:"sync"`
	Retry json.RawMessage `json:"retry,omitempty"`
}

// argoCDNamespace returns the namespace of the Argo CD that manages the Application. One that is elsewhere names it in its status.
func (a application) argoCDNamespace() string {
	return cmp.Or(a.Status.ControllerNamespace, a.Metadata.Namespace)
}

func (a application) deploysTo(server string, names ...string) bool {
	to := a.Spec.Destination
	byName := to.Name != "" && slices.Contains(names, to.Name)
	byServer := to.Server != "" && cluster.Destination(to.Server) == cluster.Destination(server)
	return byName || byServer
}

// needsManualSync reports whether the Application would go OutOfSync and stay so, although it is automated.
func (a application) needsManualSync() bool {
	automated := a.Spec.SyncPolicy.Automated
	return automated != nil && ptr.Deref(automated.Enabled, true) && !automated.SelfHeal && a.Operation == nil
}

// syncOperation carries the Application's own options: without CreateNamespace, a sync into an empty cluster fails.
func (a application) syncOperation() *operation {
	op := &operation{Retry: a.Spec.SyncPolicy.Retry}
	op.InitiatedBy.Username = "kubeferry"
	op.Sync.SyncOptions = a.Spec.SyncPolicy.SyncOptions
	return op
}
