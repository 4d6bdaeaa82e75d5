package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Identity is what changes when a cluster is deleted and created again under the same name. None of it is secret.
type Identity struct {
	Server string `json:"server"`
	// CA holds a short SHA-256 fingerprint of each certificate in the bundle, sorted.
	CA []string `json:"ca,omitempty"`
	// UID is the UID of the kube-system namespace. It is empty until a probe has read it.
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

// SameEndpoint reports whether next has the same address and still has every CA certificate. A CA rotation may add more.
func (id Identity) SameEndpoint(next Identity) bool {
	return SameServer(id.Server, next.Server) && sets.New(next.CA...).HasAll(id.CA...)
}

// Difference describes what shows that next is a different cluster. It is empty if nothing does.
func (id Identity) Difference(next Identity) string {
	switch {
	case id.Server == "":
		return ""
	case !SameServer(id.Server, next.Server):
		return fmt.Sprintf("its server changed from %s to %s; Argo CD 2.14 keeps dialling the old address until its application controller restarts, but 3.6 does not", id.Server, next.Server)
	case !id.SameEndpoint(next):
		return "its certificate authority changed"
	case id.UID != "" && next.UID != "" && id.UID != next.UID:
		return "the UID of its kube-system namespace changed"
	}
	return ""
}

// SameCluster reports whether nothing shows that next is a different cluster.
func (id Identity) SameCluster(next Identity) bool {
	return id.Difference(next) == ""
}
