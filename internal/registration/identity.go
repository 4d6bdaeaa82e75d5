package registration

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/internal/format/argocd"
)

// Identity tells one incarnation of a cluster from the next. All of it is public.
type Identity struct {
	Server string `json:"server"`
	// CA holds a short SHA-256 fingerprint of each certificate in the bundle, sorted.
	CA []string `json:"ca,omitempty"`
	// UID is that of kube-system, once a probe has read it.
	UID types.UID `json:"uid,omitempty"`
}

// IdentityOf returns the identity of the cluster at a server.
func IdentityOf(server string, ca []byte, uid types.UID) Identity {
	id := Identity{Server: server, UID: uid}
	for block, rest := pem.Decode(ca); block != nil; block, rest = pem.Decode(rest) {
		sum := sha256.Sum256(block.Bytes)
		id.CA = append(id.CA, hex.EncodeToString(sum[:8]))
	}
	slices.Sort(id.CA)
	return id
}

// continuedBy reports whether next is at the same address, with at most more certificates to trust.
func (id Identity) continuedBy(next Identity) bool {
	return !id.moved(next) && sets.New(next.CA...).HasAll(id.CA...)
}

func (id Identity) moved(next Identity) bool {
	return id.Server != next.Server && argocd.CanonicalServer(id.Server) != argocd.CanonicalServer(next.Server)
}

// recreation says what shows that next is another cluster than id. It is empty if nothing does.
func (id Identity) recreation(next Identity) string {
	switch {
	case id.Server == "":
		return ""
	case id.moved(next):
		return fmt.Sprintf("its server changed from %s to %s; Argo CD keeps dialling the old address as well, until its application controller restarts", id.Server, next.Server)
	case !id.continuedBy(next):
		return "its certificate authority changed"
	case id.UID != "" && next.UID != "" && id.UID != next.UID:
		return "the UID of its kube-system namespace changed"
	}
	return ""
}

// SameCluster reports whether nothing shows that next is another cluster than id.
func (id Identity) SameCluster(next Identity) bool {
	return id.recreation(next) == ""
}
