package explain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
)

// registrations are the cluster Secrets of the installation that the user may list.
type registrations struct {
	all      []*registration.Existing
	bySource map[types.NamespacedName][]*registration.Existing
	read     scope
}

func (v *view) listRegistrations(ctx context.Context, rules synchronizers) (registrations, error) {
	found, read, err := secrets(client.MatchingLabels{v1alpha1.LabelOutput: v1alpha1.OutputCluster}).
		list(ctx, v, everywhere(rules.outputNamespaces()...))
	outputs := registrations{bySource: map[types.NamespacedName][]*registration.Existing{}, read: read}
	for _, secret := range found {
		standing := v.stand(secret)
		// Anyone can forge markers in a namespace of their own, so the place must fit where it is known.
		s, known := rules.find(standing.Mark.Owner)
		placed := known && (v.settings.Installation != "" || s.Resource.Spec.ArgoCD.Namespace != "")
		if standing.Ours && (!placed || s.Namespace == secret.Namespace) {
			outputs.all = append(outputs.all, standing)
			outputs.bySource[standing.Mark.Source] = append(outputs.bySource[standing.Mark.Source], standing)
		}
	}
	return outputs, err
}

func (v *view) stand(secret *corev1.Secret) *registration.Existing {
	return registration.ParseExisting(secret, v.installationOf(secret))
}

// of returns what one rule has made of one source.
func (r registrations) of(owner ownership.Owner, source types.NamespacedName) (found []*registration.Existing) {
	for _, output := range r.bySource[source] {
		if output.Mark.Owner == owner {
			found = append(found, output)
		}
	}
	return found
}

// behind returns the cluster Secret that a status entry speaks of, if any.
func (r registrations) behind(owner ownership.Owner, entry v1alpha1.ClusterStatus) *registration.Existing {
	for _, output := range r.of(owner, sourceOf(entry)) {
		if output.Name == entry.Name {
			return output
		}
	}
	return nil
}

// reported describes the cluster of a status entry. output may be nil.
func reported(entry v1alpha1.ClusterStatus, output *registration.Existing) Registration {
	r := Registration{Name: entry.Name, Server: entry.Server, Reachable: entry.Reachable, CredentialsExpirationTime: entry.CredentialsExpirationTime}
	if output != nil {
		r.Secret, r.Incarnation = new(secretRef(output.Key())), output.Incarnation()
	}
	return r
}

// recorded describes a cluster by its Secret alone.
func recorded(output *registration.Existing) Registration {
	r := Registration{Name: output.Name, Server: output.Server, Secret: new(secretRef(output.Key())), Incarnation: output.Incarnation()}
	if cluster, err := argocd.Decode(output.Secret); err == nil {
		credential := kubeconfig.Credential{Token: cluster.Credential.Token, Cert: cluster.Credential.Cert}
		if expiry := credential.Expiry(); !expiry.IsZero() {
			r.CredentialsExpirationTime = new(metav1.NewTime(expiry))
		}
	}
	return r
}

// outlived is the verdict on an output that is no longer wanted, for the given cause.
func outlived(output Ref, mark ownership.Mark, cause string) Verdict {
	fate := "has not been retired yet; " + checkOperator
	if mark.Retain {
		fate = "is retained; delete it when it is no longer needed"
	} else if !mark.DeleteAfter.IsZero() {
		fate = fmt.Sprintf("is deleted at %s; restore what it was made from to keep it", mark.DeleteAfter.UTC().Format(time.RFC3339))
	}
	return Verdict{Reason: v1alpha1.ReasonSourceGone, Message: fmt.Sprintf("%s, and %s %s", cause, output, fate)}
}
