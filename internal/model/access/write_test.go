package access_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
)

func acceptFrom(patterns string) map[string]string {
	return map[string]string{v1alpha1.AnnotationAcceptFrom: patterns}
}

// local returns a write by the namespace "team" to a namespace whose accept-from annotation is patterns.
func local(namespace, patterns string) access.Write {
	return access.Write{
		By: "team", Cluster: v1alpha1.InCluster, Hub: true, Namespace: namespace,
		NamespaceObject: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Annotations: acceptFrom(patterns)}},
	}
}

// remote redirects a write to a cluster whose accept-from annotation is patterns.
func remote(patterns string, w access.Write) access.Write {
	w.Cluster, w.Hub, w.ClusterAnnotations = "prod", false, acceptFrom(patterns)
	return w
}

func TestMayWrite(t *testing.T) {
	const allowed, refused = v1alpha1.Reason(""), v1alpha1.ReasonNotAllowed
	alias := remote("team", local("argocd", "team"))
	alias.Hub = true

	for name, tc := range map[string]struct {
		write  access.Write
		reason v1alpha1.Reason
	}{
		"a trusted namespace writes anywhere":            {access.Write{By: "platform", Cluster: "prod", Namespace: "kube-system"}, allowed},
		"a tenant writes to its own namespace":           {local("team", ""), allowed},
		"one matching pattern is enough":                 {local("other", "a, te.*"), allowed},
		"a pattern matches the whole name":               {local("other", "tea"), refused},
		"a missing namespace accepts nothing":            {access.Write{By: "team", Cluster: v1alpha1.InCluster, Namespace: "other"}, refused},
		"a trusted namespace cannot accept":              {local("platform", "team"), refused},
		"nor can it under another name of the hub":       {alias, refused},
		"a broken pattern is no refusal":                 {local("other", "te("), v1alpha1.ReasonInvalidSpec},
		"a broken pattern does not stop another":         {local("other", "te(, team"), allowed},
		"a cluster must accept":                          {remote("", local("team", "team")), refused},
		"there, the same-name namespace need not accept": {remote("team", local("team", "")), allowed},
		"there, any other namespace must accept":         {remote("team", local("other", "")), refused},
		"both may accept":                                {remote("team", local("other", "team")), allowed},
		"an unreadable namespace is no refusal": {
			access.Write{By: "team", Cluster: v1alpha1.InCluster, Namespace: "other", NamespaceErr: errors.New("timeout")}, v1alpha1.ReasonFailed,
		},
	} {
		t.Run(name, func(t *testing.T) { assertReason(t, tc.reason, policy.MayWrite(tc.write)) })
	}
}

func TestATenantAdoptsOnlyInItsOwnNamespace(t *testing.T) {
	assert.True(t, policy.MayAdopt(local("team", "")))
	assert.False(t, policy.MayAdopt(local("other", "team")))
	assert.False(t, policy.MayAdopt(remote("team", local("team", "team"))))
	assert.True(t, policy.MayAdopt(access.Write{By: "platform", Cluster: "prod", Namespace: "other"}))
}
