package writer

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	"kubeferry.dev/kubeferry/internal/model/change"
)

// quotaWait is how long the quota controller may take to notice a deletion.
const quotaWait = 5 * time.Second

// recreate deletes an object and creates it again, for a change that the server would refuse as an update.
// If the server would refuse the new object too, the old one stays.
func (w *Writer) recreate(ctx context.Context, store Store, c change.Change) error {
	c.Object.SetUID("")
	c.Object.SetResourceVersion("")
	c.Object.SetCreationTimestamp(metav1.Time{})
	// The old object still has the name, and its place in a quota, so those two errors do not count.
	if err := store.DryRunCreate(ctx, c.Object); err != nil && !apierrors.IsAlreadyExists(err) && !fitsAfterDelete(err) {
		return fmt.Errorf("the old one is kept, since its replacement would be refused: %w", err)
	}
	if err := w.delete(ctx, store, c); err != nil {
		return err
	}
	// The old object is gone, so a shutdown must not keep the new one from being made.
	ctx = context.WithoutCancel(ctx)
	var err error
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, quotaWait, true, func(context.Context) (bool, error) {
		err = store.Create(ctx, c.Object)
		return !fitsAfterDelete(err), nil
	})
	return err
}

// quotaMessage is the only place where the server says how much of a quota is used. Reading the quota would need another permission.
var quotaMessage = regexp.MustCompile(`exceeded quota: \S+, requested: \S+, used: (\S+), limited: (\S+)$`)

// fitsAfterDelete reports whether a create was refused only because a quota on the number of objects is exactly full.
func fitsAfterDelete(err error) bool {
	if !apierrors.IsForbidden(err) {
		return false
	}
	match := quotaMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	limits := amounts(match[2])
	for name, amount := range amounts(match[1]) {
		used, usedErr := resource.ParseQuantity(amount)
		limit, limitErr := resource.ParseQuantity(limits[name])
		if usedErr != nil || limitErr != nil {
			return false
		}
		deleteMakesRoom := countsObjects(name) && !used.IsZero() && used.Cmp(limit) <= 0
		if !deleteMakesRoom {
			return false
		}
	}
	return true
}

// amounts parses a list such as "count/secrets=2,secrets=2".
func amounts(list string) labels.Set {
	set := labels.Set{}
	for item := range strings.SplitSeq(list, ",") {
		name, amount, _ := strings.Cut(item, "=")
		set[name] = amount
	}
	return set
}

// countsObjects reports whether a quota's resource is a count of objects, so that deleting one frees
// exactly one unit. That is not so for other resources, such as node ports, of which the old object may use none.
func countsObjects(name string) bool {
	return strings.HasPrefix(name, "count/") || name == "secrets" || name == "configmaps" || name == "services"
}
