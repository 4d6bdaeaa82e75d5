package registrar

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/registration/redeploy"
)

const (
	// redeployDelay lets Argo CD see the new cluster Secret before its Applications are refreshed.
	redeployDelay   = time.Second
	redeployTimeout = 2 * time.Minute
)

// redeployment tracks the refresh of a recreated cluster's Applications.
// The cluster Secret records that it is due, so after a restart it is repeated and not lost.
type redeployment struct {
	secret      types.UID
	incarnation int
	due         time.Time
	// A kubeconfig is often written before its server is up. The Applications are then refreshed twice:
	// at once, because Argo CD may reach a cluster that the operator cannot, and again when the cluster answers.
	refreshedOnce, done bool
	// refreshed holds the Applications that are done in the current round, so that a retry syncs none twice.
	refreshed sets.Set[types.NamespacedName]
}

// redeploy refreshes the Applications of the cluster Secret key, if its record says that the cluster was recreated.
func (r *Registrar) redeploy(ctx context.Context, key types.NamespacedName) work.Next {
	output, owner, state := r.redeploymentOf(key)
	if output == nil || state.done {
		return work.Next{}
	}
	if state.due.After(r.hub.Clock.Now()) {
		return work.Next{At: state.due}
	}
	member, inFleet := r.hub.Fleet.BySecret(key)
	neverProbed := !inFleet || r.hub.Fleet.ProbeInterval() == 0 // Such a cluster is taken to be up.
	up := neverProbed || (member.Probed && member.Err == nil)
	if state.refreshedOnce && !up {
		return work.Next{}
	}

	ctx, cancel := context.WithTimeout(ctx, redeployTimeout)
	defer cancel()
	result, err := redeploy.Run(ctx, r.hub.API.REST, redeploy.Request{
		Namespace: key.Namespace, Name: output.Name, Server: output.Server,
		Sync: owner.Resource.Spec.ArgoCD.OnRecreate == v1alpha1.RecreateSync, Done: state.refreshed,
	})
	about := events.About("Secret", key, fmt.Sprint("incarnation ", state.incarnation))
	if err != nil {
		r.recordEvent(owner.Synchronizer, events.Event{About: about, Warning: true, Reason: v1alpha1.ReasonFailed, Message: fmt.Sprintf(
			"Argo CD cannot be told that cluster %s was recreated: %v; let the operator list and patch Applications, or set spec.argocd.onRecreate to None", output.Name, err)})
		return work.Next{Retry: true}
	}
	if result.Refreshed > 0 {
		r.recordEvent(owner.Synchronizer, events.Event{About: about, Reason: v1alpha1.ReasonRedeployed, Message: fmt.Sprintf(
			"the Applications of cluster %s are looked at again: %d refreshed, %d of them synced", output.Name, result.Refreshed, result.Synced)})
	}

	state.refreshedOnce, state.done = true, up
	state.refreshed.Clear()
	r.mu.Lock()
	r.redeployed[key] = state
	r.mu.Unlock()
	r.enqueue(registration.SecretClaim(key))
	return work.Next{}
}

// redeploymentOf returns a cluster Secret, its synchronizer and the progress of its refresh. The first is nil if no refresh is due.
func (r *Registrar) redeploymentOf(key types.NamespacedName) (*registration.Existing, *synchronizer, redeployment) {
	output := r.parse(r.hub.Secrets.Get(key))
	r.mu.Lock()
	defer r.mu.Unlock()
	if output == nil || !output.Record.RedeployDue() || r.active[output.Mark.Owner] == nil {
		delete(r.redeployed, key)
		return nil, nil, redeployment{}
	}
	state := r.redeployed[key]
	if state.secret != output.Secret.UID || state.incarnation != output.Incarnation() {
		state = redeployment{secret: output.Secret.UID, incarnation: output.Incarnation(), due: r.hub.Clock.Now().Add(redeployDelay)}
		state.refreshed = sets.New[types.NamespacedName]()
		r.redeployed[key] = state
	}
	return output, r.active[output.Mark.Owner], state
}
