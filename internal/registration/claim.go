package registration

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// Claim is a key for something that candidates and cluster Secrets compete for or share: a cluster name, a server,
// a Secret name or a source. Those that share no claim cannot affect each other, so they can be decided separately.
type Claim string

func nameClaim(namespace, name string) Claim {
	return Claim("name " + namespace + "/" + name)
}

// ServerClaim is the claim to a server in one Argo CD's namespace.
func ServerClaim(namespace, server string) Claim {
	return Claim("server " + namespace + "/" + cluster.Destination(server))
}

// SecretClaim is the claim to a Secret's namespace and name.
func SecretClaim(key types.NamespacedName) Claim {
	return Claim("secret " + key.String())
}

// SourceClaim is shared by everything that comes from one source.
func SourceClaim(key types.NamespacedName) Claim {
	return Claim("source " + key.String())
}

// Secret returns the key of a SecretClaim, and false for any other claim.
func (c Claim) Secret() (types.NamespacedName, bool) { return c.key("secret ") }

// Source returns the key of a SourceClaim, and false for any other claim.
func (c Claim) Source() (types.NamespacedName, bool) { return c.key("source ") }

func (c Claim) key(prefix string) (types.NamespacedName, bool) {
	rest, ok := strings.CutPrefix(string(c), prefix)
	namespace, name, _ := strings.Cut(rest, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}, ok
}

// Output returns the Secret that would be created for the candidate.
func (c *Candidate) Output() types.NamespacedName {
	return types.NamespacedName{Namespace: c.Synchronizer.Namespace, Name: argocd.SecretName(c.Cluster.Name)}
}

// Claims returns the source, server and names that the candidate competes for. They have nothing to do with Crossplane's claims.
func (c *Candidate) Claims() []Claim {
	namespace := c.Synchronizer.Namespace
	claims := []Claim{SourceClaim(c.Source)}
	// A failed candidate claims its server too. If it has failed because its owner is missing,
	// Decide may still register it, with the values that the owner last gave.
	if server := cmp.Or(c.Cluster.Server, c.Entry.Server); server != "" {
		claims = append(claims, ServerClaim(namespace, server))
	}
	if c.Err == nil {
		claims = append(claims, nameClaim(namespace, c.Cluster.Name), SecretClaim(c.Output()))
	}
	return claims
}

// Claims returns the claims that the Secret holds.
func (s *Existing) Claims() []Claim {
	namespace := s.Secret.Namespace
	claims := []Claim{SecretClaim(s.Key())}
	if s.Name != "" {
		claims = append(claims, nameClaim(namespace, s.Name))
	}
	if s.Record.AdoptedAs != "" {
		claims = append(claims, nameClaim(namespace, s.Record.AdoptedAs))
	}
	if s.Server != "" {
		claims = append(claims, ServerClaim(namespace, s.Server))
	}
	if s.Ours {
		claims = append(claims, SourceClaim(s.Mark.Source))
	}
	return claims
}
