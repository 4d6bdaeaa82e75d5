package registrar

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/registration"
)

// verify asks the hub whether an output's synchronizer, and the namespace of its source, are still as the group
// saw them. Each has a watch of its own, and with one ahead of the other, a source may seem unselected that never was.
func (r *Registrar) verify(ctx context.Context, g *group, output *registration.Existing) error {
	owner, name := g.active[output.Mark.Owner], output.Mark.Source.Namespace
	current, err := r.hub.Guard.Current(ctx, owner.Owner, owner.Resource.UID, owner.Resource.Generation)
	if seen, judged := g.namespaces[name]; current && judged {
		current, err = r.hub.Namespaces.Labelled(ctx, types.NamespacedName{Name: name}, seen)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cluster Secret %s is kept, since the hub cannot confirm that it is unwanted: %w", output.Key(), err)
	case !current:
		return writer.ErrStale
	}
	return nil
}
