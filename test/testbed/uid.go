package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CreateWithUID creates a Secret, a ConfigMap or a custom resource with the UID that it already has. An API server always
// picks a new one, so the object is only validated there, and is then written to etcd. It must have its apiVersion and kind.
func (c *Cluster) CreateWithUID(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	uid, kind := obj.GetUID(), obj.GetObjectKind().GroupVersionKind()
	mapping, err := c.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	if err := c.Client.Create(ctx, obj, append(options, client.DryRunAll)...); err != nil {
		return err
	}
	obj.SetUID(uid)
	obj.GetObjectKind().SetGroupVersionKind(kind)
	value, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	return c.putInEtcd(ctx, path.Join("/registry", kind.Group, mapping.Resource.Resource, obj.GetNamespace(), obj.GetName()), value)
}

func (c *Cluster) putInEtcd(ctx context.Context, key string, value []byte) error {
	body, err := json.Marshal(map[string][]byte{"key": []byte(key), "value": value})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL+"/v3/kv/put", bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("writing %s to etcd: %s", key, resp.Status)
	}
	return nil
}
