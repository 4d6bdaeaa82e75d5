package writer

import (
	"github.com/go-logr/logr"

	"kubeferry.dev/kubeferry/internal/model/change"
)

// Log logs a change that has been made. A deletion, or a removal of keys or labels, is logged with its reason, both when
// it is scheduled and when it happens. Other writes, apart from adoptions, are logged only at verbosity 1.
func Log(log logr.Logger, c change.Change) {
	log = log.WithValues("action", c.Action, "cluster", c.Ref.Cluster, "kind", c.Ref.Kind.Kind, "object", c.Ref.NamespacedName.String(), "for", c.Mark.Owner.String())
	switch {
	case c.Action == change.Delete:
		log.Info("Deleted", "since", c.Reason)
	case c.Action == change.Recreate:
		log.Info("Deleted and created again", "since", c.Reason)
	case c.Destructive:
		log.Info("Removed keys or labels", "since", c.Reason)
	case c.Announces() && c.Mark.Due.IsZero():
		log.Info("Will delete after the grace period", "since", c.Reason, "at", c.GraceEnds())
	case c.Announces():
		log.Info("Waiting for the deletion limit", "since", c.Reason)
	case c.Action == change.Adopt:
		log.Info("Wrote")
	default:
		log.V(1).Info("Wrote")
	}
}
