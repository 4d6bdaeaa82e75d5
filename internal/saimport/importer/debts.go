package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// pay revokes what it can, and says what it cannot.
func (p *pass) pay(ctx context.Context) {
	p.record.Debts = slices.DeleteFunc(slices.Clone(p.record.Debts), func(d debt) bool {
		if p.awaitsRenewal(d) {
			return false
		}
		// Once its tokens have expired, a debt leaves only an empty anchor behind.
		err := p.revoke(ctx, p.key, d)
		if err == nil || !d.Until.After(p.hub.Clock.Now()) {
			return true
		}
		p.next.Retry = true
		if !errors.Is(err, errBusy) && !refusal.Is(err, v1alpha1.ReasonPending) {
			p.warnUnpaid(d, err)
		}
		return false
	})
}

// awaitsRenewal reports whether only the Secret was lost, and another is coming. Running pods may then go on with what they have.
func (p *pass) awaitsRenewal(d debt) bool {
	return p.resource != nil && !p.resource.Spec.Suspend && !p.displaced() &&
		p.wanted().account == d.account && !refusal.Is(p.allowed(d.account), v1alpha1.ReasonNotAllowed)
}

// warnUnpaid posts one Event for each debt. It is the import's, even if that is gone.
func (p *pass) warnUnpaid(d debt, cause error) {
	if slices.Contains(p.unpaid, d) {
		return
	}
	p.unpaid = append(slices.DeleteFunc(slices.Clone(p.unpaid), func(other debt) bool { return other.account == d.account }), d)
	var resource metav1.Object = &metav1.ObjectMeta{Namespace: p.key.Namespace, Name: p.key.Name}
	if p.resource != nil {
		resource = p.resource
	}
	anchor := client.ObjectKeyFromObject(d.anchor(p.hub.Installation, p.key))
	p.hub.Events.Record(events.Event{
		To: events.Ref(v1alpha1.KindServiceAccountImport, resource), About: events.About("Secret", anchor, d.Cluster),
		Warning: true, Reason: v1alpha1.ReasonNotRevoked,
		Message: fmt.Sprintf("the token of %s cannot be revoked yet, and that is tried until it expires; deleting Secret %s there does it by hand: %v", d.account, anchor, cause),
	})
}
