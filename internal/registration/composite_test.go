package registration_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/registration"
)

const (
	firstUID  = "0a1b2c3d-0000-4000-8000-000000000001"
	secondUID = "0a1b2c3d-0000-4000-8000-000000000002"

	// compositeName is what Crossplane generates for the composite of a claim called shop.
	compositeName = "shop-x7k2p"

	// usingName takes more than the cluster's name from .Name.
	usingName = `{cluster: {name: "eu-{{ .Name }}", labels: {cluster: "{{ .Name }}"}}, argocd: {project: "{{ .Name }}"}}`
)

var (
	pendingComposite    = registration.Owner{Kind: "XCluster", Name: compositeName, Pending: true}
	unreadableComposite = registration.Owner{Kind: "XCluster", Name: compositeName, Unreadable: "forbidden", Forbidden: true}
	failingComposite    = registration.Owner{Kind: "XCluster", Name: compositeName, Unreadable: "timeout"}
)

// connectionSecret returns the Secret that Crossplane writes for a composite.
func connectionSecret(name string, port int) *corev1.Secret {
	secret := source("crossplane-system", name, port, 1)
	secret.Type = "connection.crossplane.io/v1alpha1"
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.org/v1", Kind: "XCluster", Name: compositeName, Controller: new(true)}}
	return secret
}

func composite(labels map[string]string) registration.Owner {
	return registration.Owner{Kind: "XCluster", Name: compositeName, Object: &metav1.ObjectMeta{Name: compositeName, Labels: labels}}
}

// claimedIn returns the composite of the claim called shop in a namespace.
func claimedIn(namespace string) registration.Owner {
	return composite(map[string]string{
		"crossplane.io/composite": compositeName, "crossplane.io/claim-name": "shop", "crossplane.io/claim-namespace": namespace,
	})
}

func registeredClaim(t *testing.T, spec string) *hub {
	h := newHub(t, spec, connectionSecret(firstUID, 1))
	h.owner = claimedIn("team-a")
	require.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
	return h
}

// registeredUnderUID returns a hub with a claim's cluster as the first release registered it, without looking at the composite.
func registeredUnderUID(t *testing.T, spec string) *hub {
	h := newHub(t, spec, connectionSecret(firstUID, 1))
	h.sources[0].Type, h.owner = corev1.SecretTypeOpaque, claimedIn("team-a")
	require.Nil(t, h.reconcileOne(t).Registration.Record.Composite)
	h.sources[0] = connectionSecret(firstUID, 1)
	return h
}

func TestTheNameOfACrossplaneCluster(t *testing.T) {
	composed, unrelated, orphaned := connectionSecret(firstUID+"-kubeconfig", 1), connectionSecret(firstUID, 1), connectionSecret(firstUID, 1)
	composed.Type, composed.Labels = corev1.SecretTypeOpaque, map[string]string{"crossplane.io/composite": compositeName}
	unrelated.Type, orphaned.OwnerReferences = corev1.SecretTypeOpaque, nil
	claimed := claimedIn("team-a")

	for name, tc := range map[string]struct {
		spec       string
		secret     *corev1.Secret
		owner      registration.Owner
		want       string
		readsOwner bool
	}{
		"a claim":                        {``, connectionSecret(firstUID, 1), claimed, "shop", true},
		"a composite inside another":     {``, connectionSecret(firstUID, 1), composite(map[string]string{"crossplane.io/composite": "outer"}), "outer", true},
		"an owner without labels":        {``, connectionSecret(firstUID, 1), composite(nil), compositeName, true},
		"an owner that cannot be read":   {``, connectionSecret(firstUID, 1), unreadableComposite, compositeName, true},
		"a managed resource of a claim":  {``, connectionSecret(firstUID+"-east", 1), claimed, "shop-east", true},
		"a composed Secret":              {``, composed, claimed, "shop", true},
		"a template with .Name":          {usingName, connectionSecret(firstUID, 1), claimed, "eu-shop", true},
		"a template without .Name":       {`cluster: {name: "{{ .Namespace }}-{{ .SecretName }}"}`, connectionSecret(firstUID, 1), claimed, "crossplane-system-" + firstUID, false},
		"a Secret that a user has named": {``, connectionSecret("till-kubeconfig", 1), claimed, "till", false},
		"another tool's Secret":          {``, unrelated, claimed, firstUID, false},
		"an orphaned Secret":             {``, orphaned, registration.Owner{}, firstUID, false},
		"a tenant's labels":              {`source: {tenants: true}`, connectionSecret(firstUID, 1), claimed, "crossplane-system-" + firstUID, false},
		"a chosen context":               {`source: {contexts: ["*"]}`, connectionSecret(firstUID, 1), claimed, "c", false},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, tc.spec, tc.secret)
			h.owner = tc.owner
			assert.Equal(t, tc.readsOwner, h.synchronizer.NeedsOwnerOf(tc.secret))
			d := h.reconcileOne(t)
			require.NoError(t, d.Err)
			assert.Equal(t, tc.want, d.Registration.Cluster.Name)
			assert.Equal(t, change.None, h.reconcileOne(t).Change.Action)
		})
	}
}

func TestNeitherOfAClaimsSecretsIsRegisteredBeforeItsCompositeIsKnown(t *testing.T) {
	for name, owner := range map[string]registration.Owner{"being read": pendingComposite, "not seen yet": {}, "the server fails": failingComposite} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, ``, connectionSecret(firstUID, 1), source("team-a", "shop-login", 1, 0))
			h.owners = map[string]registration.Owner{firstUID: owner}
			assert.Equal(t, []string{"crossplane-system/" + firstUID + " Pending", "team-a/shop-login Pending"}, summary(h.reconcile()))
			assert.Empty(t, h.Existing)

			h.owners[firstUID] = claimedIn("team-a")
			assert.Equal(t, []string{"crossplane-system/" + firstUID + " register", "team-a/shop-login DuplicateServer"}, summary(h.reconcile()))
		})
	}
}

func TestAClaimsOwnSecretLosesATieWithItsComposites(t *testing.T) {
	composites, claims := connectionSecret(firstUID, 1), source("a-team", "shop-login", 1, 0)
	claims.CreationTimestamp = composites.CreationTimestamp
	h := newHub(t, ``, composites, claims)
	h.owners = map[string]registration.Owner{firstUID: claimedIn("a-team")}
	assert.ElementsMatch(t, []string{"crossplane-system/" + firstUID + " register", "a-team/shop-login DuplicateServer"}, summary(h.reconcile()))
}

func TestARegisteredClusterKeepsItsValuesWhateverHappensToItsComposite(t *testing.T) {
	for registeredAs, register := range map[string]func(*testing.T, string) *hub{"shop": registeredClaim, firstUID: registeredUnderUID} {
		for name, edit := range map[string]func(*hub){
			"nothing changes":           func(*hub) {},
			"the owner is being read":   func(h *hub) { h.owner = pendingComposite },
			"the owner cannot be read":  func(h *hub) { h.owner = unreadableComposite },
			"the server fails":          func(h *hub) { h.owner = failingComposite },
			"the owner is deleted":      func(h *hub) { h.owner = registration.Owner{} },
			"the Secret is orphaned":    func(h *hub) { h.owner, h.sources[0].OwnerReferences = registration.Owner{}, nil },
			"the owner's labels change": func(h *hub) { h.owner = composite(map[string]string{"crossplane.io/claim-name": "other"}) },
		} {
			t.Run(fmt.Sprintf("%s, registered as %s", name, registeredAs), func(t *testing.T) {
				h := register(t, usingName)
				edit(h)
				d := h.reconcileOne(t)
				require.NoError(t, d.Err)
				assert.Empty(t, d.Registration.Warning)
				assert.Equal(t, change.None, d.Change.Action)

				h.sources[0].Data = connectionSecret(firstUID, 2).Data
				d = h.reconcileOne(t)
				require.NoError(t, d.Err)
				got := d.Registration.Cluster
				assert.Equal(t, []string{"https://127.0.0.1:2", "eu-" + registeredAs, registeredAs, registeredAs},
					[]string{got.Server, got.Name, got.Project, got.Labels["cluster"]})
			})
		}
	}
}

func TestANewSynchronizerTakesOverAClusterThatIsNamedAfterAUID(t *testing.T) {
	h := registeredUnderUID(t, ``)
	h.synchronizer.Owner.Name = "new"
	d := h.reconcileOne(t)
	require.NoError(t, d.Err)
	assert.Equal(t, firstUID, d.Registration.Cluster.Name)
}

func TestAClusterThatIsNamedAfterAUIDCanBeRenamedToItsClaim(t *testing.T) {
	h := registeredUnderUID(t, ``)
	h.Existing[0].Secret.Annotations[v1alpha1.AnnotationRenameTo] = "shop"
	require.Equal(t, change.Update, h.reconcileOne(t).Change.Action)

	h.owner = pendingComposite
	assert.Equal(t, change.None, h.reconcileOne(t).Change.Action, "a restart must not show the old Secret to Argo CD again")

	h.owner = claimedIn("team-a")
	require.Equal(t, change.Create, h.reconcileOne(t).Change.Action)
	h.reconcile()
	d := h.reconcileOne(t)
	require.NoError(t, d.Err)
	assert.Equal(t, "cluster-shop", d.Existing.Secret.Name)
	assert.Equal(t, change.None, d.Change.Action)
}

func TestAClaimThatIsCreatedAgainTakesOverOnlyInTheSameNamespace(t *testing.T) {
	const byLabel = `cluster: {name: '{{ index .Owner.Labels "crossplane.io/claim-name" | default .Name }}'}`
	first, second := "crossplane-system/"+firstUID, "crossplane-system/"+secondUID
	for name, tc := range map[string]struct {
		hub   *hub
		owner registration.Owner
		want  []string
	}{
		"the same namespace":                {registeredClaim(t, ``), claimedIn("team-a"), []string{second + " register"}},
		"another namespace":                 {registeredClaim(t, ``), claimedIn("team-b"), []string{first + " prune", second + " NameConflict"}},
		"a composite without a claim":       {registeredClaim(t, ``), composite(map[string]string{"crossplane.io/composite": "shop"}), []string{first + " prune", second + " NameConflict"}},
		"the first release used a template": {registeredUnderUID(t, byLabel), claimedIn("team-a"), []string{second + " register"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := tc.hub
			h.sources[0], h.owner = connectionSecret(secondUID, 2), tc.owner
			assert.Equal(t, tc.want, summary(h.reconcile()))
			require.Len(t, h.Existing, 1)
			assert.Equal(t, "shop", h.Existing[0].Name)
		})
	}
}

func TestAnEmptyConnectionSecretIsNoSourceAndDeletesNoCluster(t *testing.T) {
	h := registeredClaim(t, noGrace)
	h.sources = append(h.sources, connectionSecret(secondUID, 2))
	h.sources[0].Data, h.sources[1].Data = nil, nil
	assert.Equal(t, []string{"crossplane-system/" + firstUID + " Pending"}, summary(h.reconcile()))
	assert.Len(t, h.Existing, 1)
}
