package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The namespace and ServiceAccount that config/default creates for the operator.
const (
	OperatorNamespace = "kubeferry-system"
	OperatorAccount   = "kubeferry"
	OperatorUser      = "system:serviceaccount:" + OperatorNamespace + ":" + OperatorAccount
)

const tokenLifetime = 24 * time.Hour

// Hub is a cluster with config/default applied, and nothing else: it has no argocd namespace.
type Hub struct {
	*Cluster
}

// StartHub starts a cluster and installs kubeferry's manifests. The caller closes it.
func StartHub(ctx context.Context, options Options) (*Hub, error) {
	options.Name = cmp.Or(options.Name, "hub")
	cluster, err := StartCluster(ctx, options)
	if err != nil {
		return nil, err
	}
	hub := &Hub{cluster}
	if err := hub.Install(ctx); err != nil {
		return nil, errors.Join(err, hub.Close())
	}
	return hub, nil
}

// Install applies config/default and waits until its CRDs are served. StartHub calls it. Call it again after Recreate or
// after an uninstall.
func (h *Hub) Install(ctx context.Context) error {
	if _, err := h.Kubectl(ctx, "apply", "-k", "config/default"); err != nil {
		return err
	}
	return h.WaitForCRDs(ctx)
}

// Requests returns the operator's requests, as RequestsBy does.
func (h *Hub) Requests() (Requests, error) { return h.RequestsBy(OperatorUser) }

// AccountKubeconfig returns a kubeconfig with a new token of an existing service account, once the rights that the account
// has been given are in force.
func (c *Cluster) AccountKubeconfig(ctx context.Context, namespace, name string) ([]byte, error) {
	if err := c.WaitForRBAC(ctx); err != nil {
		return nil, err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	if err := c.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, fmt.Errorf("requesting a token of ServiceAccount %s/%s: %w", namespace, name, err)
	}
	return c.Kubeconfig(&clientcmdapi.AuthInfo{Token: request.Status.Token}), nil
}
