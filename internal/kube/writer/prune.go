package writer

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Retire deals with an output that is no longer wanted, as deletion says. It
// returns the end of the grace period while one runs: call again then.
//
// sources, unless nil, is where the output's source would be. A grace period may
// have run out during an outage, so the server has the last word on that source.
func (w *Writer) Retire(ctx context.Context, place Place, existing client.Object, deletion ownership.Deletion, sources *mirror.Mirror) (Action, time.Time, error) {
	mark, err := w.markOn(place, existing)
	if err != nil {
		return Unchanged, time.Time{}, err
	}
	now := w.Clock.Now()
	var deadline time.Time
	switch {
	case deletion.Retain:
	case deletion.Grace.Duration == 0:
		deadline = now
	case mark.DeleteAfter.IsZero():
		deadline = ceilSecond(now.Add(deletion.Grace.Duration))
	default:
		// A grace period that is edited while it runs keeps its start.
		deadline = ceilSecond(mark.DeleteAfter.Add(deletion.Grace.Duration - mark.Grace.Duration))
	}
	if latest := ceilSecond(now.Add(deletion.Grace.Duration)); deadline.After(latest) {
		deadline = latest
	}
	if !deletion.Retain && !deadline.After(now) {
		if sources != nil && sources.Complete(mark.Source.Namespace) == nil {
			if current, err := sources.Current(ctx, mark.Source); !current || err != nil {
				return Unchanged, time.Time{}, cmp.Or(err, ErrStale)
			}
		}
		return Deleted, time.Time{}, w.Delete(ctx, place, existing)
	}
	action, err := w.remark(ctx, place, existing, mark, deletion, deadline)
	return action, deadline, err
}

// Hold keeps an output whose source is there but unusable. It ends a grace period, and changes no content.
func (w *Writer) Hold(ctx context.Context, place Place, existing client.Object, deletion ownership.Deletion) error {
	mark, err := w.markOn(place, existing)
	if err != nil {
		return err
	}
	_, err = w.remark(ctx, place, existing, mark, deletion, time.Time{})
	return err
}

// Delete deletes an output at once. A placeholder is emptied instead.
func (w *Writer) Delete(ctx context.Context, place Place, existing client.Object) error {
	mark, err := w.markOn(place, existing)
	if err != nil || existing.GetDeletionTimestamp() != nil {
		return err
	}
	if mark.Output == v1alpha1.OutputPlaceholder {
		return w.Release(ctx, place, existing, true)
	}
	return explain(w.commit(Deleted, place, existing, mark, func() error { return place.Delete(ctx, existing) }), place, existing)
}

// Restarted records that the workloads which an output lists have been restarted.
func (w *Writer) Restarted(ctx context.Context, place Place, existing client.Object) error {
	mark, err := w.markOn(place, existing)
	if err != nil {
		return err
	}
	mark.Restart, mark.RestartFor = nil, ""
	return w.restamp(ctx, place, existing, mark)
}

// Release hands a filled placeholder back to its user. wipe takes out what was put in.
func (w *Writer) Release(ctx context.Context, place Place, existing client.Object, wipe bool) error {
	mark, err := w.markOn(place, existing)
	if err != nil {
		return err
	}
	obj := mirror.Clone(existing)
	ownership.Erase(obj)
	if wipe {
		mergeContent(obj, blank(obj, mark.Keys), mark.Keys, true)
	}
	return explain(w.commit(Released, place, obj, mark, func() error { return place.Update(ctx, obj) }), place, existing)
}

// blank returns an object of obj's kind that has no content, but for those of keys that its type cannot do without.
func blank(obj client.Object, keys []string) client.Object {
	empty := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object) //nolint:forcetypeassert // It has obj's type.
	if secret, ok := obj.(*corev1.Secret); ok {
		data := map[string][]byte{}
		for key, value := range requiredKeys[secret.Type] {
			if slices.Contains(keys, key) {
				data[key] = []byte(value)
			}
		}
		return &corev1.Secret{Data: data}
	}
	return empty
}

var requiredKeys = map[corev1.SecretType]map[string]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey: "", corev1.TLSPrivateKeyKey: ""},
	corev1.SecretTypeBasicAuth:        {corev1.BasicAuthUsernameKey: "", corev1.BasicAuthPasswordKey: ""},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey: "-"},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey: "{}"},
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey: "{}"},
}

func (w *Writer) remark(ctx context.Context, place Place, existing client.Object, mark ownership.Mark, deletion ownership.Deletion, deadline time.Time) (Action, error) {
	if mark.Deletion == deletion && mark.DeleteAfter.Equal(deadline) {
		return Unchanged, nil
	}
	mark.Deletion, mark.DeleteAfter = deletion, deadline
	return Marked, w.restamp(ctx, place, existing, mark)
}

func (w *Writer) restamp(ctx context.Context, place Place, existing client.Object, mark ownership.Mark) error {
	obj := mirror.Clone(existing)
	mark.Stamp(obj)
	return explain(w.commit(Marked, place, obj, mark, func() error { return place.Update(ctx, obj) }), place, existing)
}

func (w *Writer) markOn(place Place, existing client.Object) (ownership.Mark, error) {
	mark, marked := ownership.Read(existing)
	if !marked || mark.Installation != string(w.Installation) || mirror.Trimmed(existing) {
		return mark, fmt.Errorf("%s is not an output of this installation", describe(place, existing))
	}
	return mark, nil
}

// ceilSecond rounds up to what the annotation can hold.
func ceilSecond(t time.Time) time.Time {
	return t.Add(time.Second - 1).Truncate(time.Second)
}
