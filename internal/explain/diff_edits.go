package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// edit is an object of the hub before and after a request. One of the two may be nil.
type edit struct{ before, after change.Object }

// edits has the objects that a request changes.
type edits map[objectID]edit

func (e edits) hasRule(owner ownership.Owner) bool {
	_, edited := e[ruleID(owner)]
	return edited
}

var strict = client.FieldValidation(metav1.FieldValidationStrict)

// readEdits returns the objects as the server would store them. It leaves out those that would stay as they are.
func (r reader) readEdits(ctx context.Context, request Request) (edits, error) {
	found := edits{}
	for _, manifest := range request.Manifests {
		err := r.setNamespace(manifest, request.Namespace)
		if err == nil {
			err = r.readEdit(ctx, manifest, request.Delete, found)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Ref{manifest.GetKind(), manifest.GetNamespace(), manifest.GetName()}, withoutValues(manifest, err))
		}
	}
	return found, nil
}

func (r reader) setNamespace(manifest *unstructured.Unstructured, flag string) error {
	namespaced, err := r.Client.IsObjectNamespaced(manifest)
	switch own := manifest.GetNamespace(); {
	case err != nil:
		return err
	case !namespaced:
		manifest.SetNamespace(metav1.NamespaceNone)
	case own != "" && flag != "" && own != flag:
		return fmt.Errorf("it is in namespace %s, but -n says %s; drop one of them", own, flag)
	default:
		manifest.SetNamespace(cmp.Or(own, flag, r.UserNamespace))
	}
	return nil
}

// readEdit adds to found the object that a manifest names, as it is now and as a dry run shows that it would be.
func (r reader) readEdit(ctx context.Context, manifest *unstructured.Unstructured, deleting bool, found edits) (err error) {
	id := hubID(manifest.GroupVersionKind().GroupKind(), manifest)
	before, after := &unstructured.Unstructured{}, manifest.DeepCopy()
	before.SetGroupVersionKind(manifest.GroupVersionKind())
	if err := r.Client.Get(ctx, id.NamespacedName, before); apierrors.IsNotFound(err) {
		before = nil
	} else if err != nil {
		return err
	}
	namespace, edited := found[namespaceID(id.Namespace)]
	switch {
	case deleting && before == nil:
		r.note("there is no %s to delete", id.place().Ref)
		return nil
	case deleting:
		after = nil
	case before != nil:
		err = r.dryRunPatch(ctx, before, after)
	case edited && namespace.before == nil: // The same request creates the object's namespace.
		r.note("the server cannot check the objects in namespace %s before it exists", id.Namespace)
		after.SetUID(uuid.NewUUID())
		after.SetCreationTimestamp(metav1.Now())
	default:
		after.SetResourceVersion("")
		err = r.Client.Create(ctx, after, client.DryRunAll, strict)
	}
	if err != nil {
		return err
	}
	var e edit
	var beforeErr, afterErr error
	e.before, beforeErr = typed(before)
	e.after, afterErr = typed(after)
	if found[id] = e; equality.Semantic.DeepEqual(e.before, e.after) {
		delete(found, id)
	}
	return cmp.Or(beforeErr, afterErr)
}

// dryRunPatch turns a manifest into the object that kubectl apply would make of it, by the same three-way merge.
func (r reader) dryRunPatch(ctx context.Context, live, manifest *unstructured.Unstructured) error {
	lastApplied := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	if len(lastApplied) == 0 {
		r.note("%s %s was not written by kubectl apply, so the fields that the file leaves out stay", live.GetKind(), live.GetName())
	}
	// kubectl always sends annotations. Without them the merge would remove those of others too.
	if manifest.GetAnnotations() == nil {
		manifest.SetAnnotations(map[string]string{})
	}
	modified, modifiedErr := manifest.MarshalJSON()
	current, currentErr := live.MarshalJSON()
	if err := cmp.Or(modifiedErr, currentErr); err != nil {
		return err
	}
	patchType := types.MergePatchType
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(lastApplied, modified, current)
	// Like kubectl, use a strategic merge for a built-in kind. The scheme returns an error for any other.
	if builtIn, schemeErr := clientgoscheme.Scheme.New(live.GroupVersionKind()); schemeErr == nil {
		patchType = types.StrategicMergePatchType
		patch, err = strategicpatch.CreateThreeWayMergePatch(lastApplied, modified, current, strategicpatch.PatchMetaFromStruct{T: strategicpatch.GetTagStructTypeOrDie(builtIn)}, true)
	}
	if err != nil {
		return errors.New("it cannot be merged with the object in the cluster; check its fields")
	}
	return r.Client.Patch(ctx, manifest, client.RawPatch(patchType, patch), client.DryRunAll, strict)
}

// typed returns an object as its Go type, if kubeferry has one, and without its managed fields. obj may be nil.
func typed(obj *unstructured.Unstructured) (change.Object, error) {
	if obj == nil {
		return nil, nil
	}
	obj.SetManagedFields(nil)
	empty, _ := kube.Scheme.New(obj.GroupVersionKind())
	result, known := empty.(change.Object)
	if !known {
		return obj, nil
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, result) != nil {
		return nil, errors.New("a field has a value of the wrong type; correct it")
	}
	setServerDefaults(result)
	return result, nil
}

// setServerDefaults adds what rules depend on to an object that the server could not be asked about.
func setServerDefaults(obj change.Object) {
	secret, ok := obj.(*corev1.Secret)
	if !ok {
		return
	}
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	if len(secret.StringData) > 0 {
		data := map[string][]byte{}
		maps.Copy(data, secret.Data)
		for key, value := range secret.StringData {
			data[key] = []byte(value)
		}
		secret.Data, secret.StringData = data, nil
	}
}

// withoutValues drops the server's message if it rejects a Secret's content, since that message may quote the data.
func withoutValues(manifest *unstructured.Unstructured, err error) error {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	if !fromServer || manifest.GetKind() != kube.Secret.Kind || apierrors.IsUnauthorized(err) {
		return err
	}
	return fmt.Errorf("the server refuses it (%s), with a message that may quote its data; check that you may get and write it, or see kubectl apply --dry-run=server",
		cmp.Or(status.ErrStatus.Reason, metav1.StatusReasonBadRequest))
}
