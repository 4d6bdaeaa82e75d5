package registration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

const (
	tokenLogin = "token: token"
	eksLogin   = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws-iam-authenticator, args: [token, -i, shop]}"
)

// eksSource returns a kubeconfig Secret as Cluster API's provider for EKS writes it.
func eksSource(name, label, login string) *corev1.Secret {
	secret := source("a", name, 1, 0)
	secret.Type, secret.Labels = "cluster.x-k8s.io/secret", map[string]string{kubeconfig.LabelClusterName: label}
	secret.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "controlplane.cluster.x-k8s.io/v1beta2", Kind: "AWSManagedControlPlane", Name: "shop-control-plane", Controller: new(true)},
	}
	secret.Data = map[string][]byte{"value": []byte(`apiVersion: v1
kind: Config
current-context: shop
clusters: [{name: shop, cluster: {server: "https://127.0.0.1:1"}}]
contexts: [{name: shop, context: {cluster: shop, user: shop}}]
users:
- name: shop
  user:
    ` + login)}
	return secret
}

func rancherSource() *corev1.Secret {
	secret := source("a", "shop-kubeconfig", 1, 0)
	secret.Labels = map[string]string{kubeconfig.LabelClusterName: "shop"}
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "provisioning.cattle.io/v1", Kind: "Cluster", Name: "shop"}}
	return secret
}

// firstOwner returns the first owner that a Secret names, as if it existed with these labels.
func firstOwner(secret *corev1.Secret, labels map[string]string) registration.Owner {
	owner := registration.OwnerRefs(secret)[0].Owner()
	owner.Object = &metav1.ObjectMeta{Labels: labels}
	return owner
}

func TestOwnerRefs(t *testing.T) {
	const controlPlane = "AWSManagedControlPlane.controlplane.cluster.x-k8s.io/shop-control-plane"
	otherOwner := source("a", "shop", 1, 0)
	otherOwner.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "bundle"}}
	for name, tc := range map[string]struct {
		secret *corev1.Secret
		name   string
		refs   []string
	}{
		"Rancher's reference, which is no controller": {rancherSource(), "shop", []string{"Cluster.provisioning.cattle.io/shop", "Cluster.cluster.x-k8s.io/shop"}},
		"any other reference that is no controller":   {otherOwner, "shop", nil},
		"the kubeconfig for users":                    {eksSource("shop-user-kubeconfig", "shop-user", eksLogin), "shop", []string{"Cluster.cluster.x-k8s.io/shop", controlPlane}},
		"the same without a label":                    {eksSource("shop-user-kubeconfig", "", eksLogin), "shop", []string{"Cluster.cluster.x-k8s.io/shop", controlPlane}},
		"a cluster whose name ends in -user":          {eksSource("shop-user-kubeconfig", "shop-user", tokenLogin), "shop-user", []string{"Cluster.cluster.x-k8s.io/shop-user", controlPlane}},
	} {
		t.Run(name, func(t *testing.T) {
			var refs []string
			for _, ref := range registration.OwnerRefs(tc.secret) {
				refs = append(refs, ref.String()+"/"+ref.Name)
			}
			assert.Equal(t, tc.refs, refs)
			assert.Equal(t, tc.name, kubeconfig.ClusterName(tc.secret))
		})
	}
}

func TestTheKubeconfigForUsersIsTheSameCluster(t *testing.T) {
	main, forUsers := eksSource("shop-kubeconfig", "shop", tokenLogin), eksSource("shop-user-kubeconfig", "shop-user", eksLogin)
	h := newHub(t, `{credentials: {mode: AWS}, `+noGrace+`}`)
	for _, sources := range [][]*corev1.Secret{{forUsers}, {main, forUsers}, {main}, {forUsers}} {
		h.sources = sources
		h.reconcile()
		require.Len(t, h.Existing, 1)
		assert.Equal(t, "shop", h.Existing[0].Name)
	}
}

func TestAClusterKeepsTheLabelsOfTheOwnerThatItWasRegisteredWith(t *testing.T) {
	for name, tc := range map[string]struct {
		secret     *corev1.Secret
		kindBefore string
	}{
		"Rancher":                  {rancherSource(), "Cluster"},
		"the kubeconfig for users": {eksSource("shop-user-kubeconfig", "shop-user", eksLogin), "AWSManagedControlPlane"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, `{cluster: {copyLabels: [env, team]}, credentials: {mode: AWS}, `+noGrace+`}`, tc.secret)
			h.owner = registration.Owner{Kind: tc.kindBefore, Name: "shop", Object: &metav1.ObjectMeta{Labels: map[string]string{"env": "prod"}}}
			h.reconcileOne(t)

			h.owner = firstOwner(tc.secret, map[string]string{"team": "a"})
			for range 2 {
				assert.Equal(t, v1alpha1.ReasonOwnerMissing, refusal.ReasonOf(h.reconcileOne(t).Err))
				assert.Subset(t, h.Existing[0].Secret.Labels, map[string]string{"env": "prod", "team": "a"})
			}

			for _, env := range []string{"prod", "test"} {
				h.owner = firstOwner(tc.secret, map[string]string{"env": env, "team": "a"})
				require.NoError(t, h.reconcileOne(t).Err)
				assert.Equal(t, env, h.Existing[0].Secret.Labels["env"])
			}
		})
	}
}
