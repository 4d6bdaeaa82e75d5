package chaos

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	secretType    = "argocd.argoproj.io/secret-type"
)

// objectKey identifies an object in one of the clusters.
type objectKey struct {
	cluster               int
	kind, namespace, name string
}

func (p objectKey) String() string {
	return fmt.Sprintf("%s %s/%s in %s", p.kind, p.namespace, p.name, clusterNames[p.cluster])
}

// sortedKeys returns the keys in a fixed order, so that a seed gives the same choices each time.
func sortedKeys[T any](objects map[objectKey]T) []objectKey {
	return slices.SortedFunc(maps.Keys(objects), func(a, b objectKey) int { return strings.Compare(a.String(), b.String()) })
}

// object returns an empty output with this name.
func (p objectKey) object() client.Object {
	meta := named(p.namespace, p.name, nil)
	return pick[client.Object](p.kind == kindSecret, secret(meta, nil), configMap(meta, nil))
}

// fields are the parts of an output that the test compares: its data, and its labels except kubeferry's own.
type fields map[string]string

func newFields(labels, data values) fields {
	f := fields{}
	for key, value := range labels {
		if !strings.HasPrefix(key, v1alpha1.Prefix) {
			f["label "+key] = value
		}
	}
	for key, value := range data {
		f["key "+key] = value
	}
	return f
}

// expectedOutputs returns every output that should exist in a given state. It shares no code with the product.
func (env *testEnv) expectedOutputs(s desiredState) map[objectKey]fields {
	outputs := map[objectKey]fields{}
	want := func(condition bool, id objectKey, labels, data values) {
		if condition {
			outputs[id] = newFields(labels, data)
		}
	}
	register := func(name, server, token string, copied bool, labels values) {
		labels = with(labels, values{secretType: "cluster", "revision": strconv.Itoa(s.revision), "region": strconv.Itoa(s.region)})
		data := values{"name": name, "server": server, "config": token}
		want(true, objectKey{hub, kindSecret, "argocd", "cluster-" + name}, labels, data)
		want(copied, objectKey{hub, kindSecret, "argocd-apps", "cluster-" + name}, labels, data)
		want(copied && s.backup, objectKey{west, kindSecret, "argocd-apps", "cluster-" + name}, labels, data)
	}
	register("east", env.clusters[east].proxy.url, account("default", accountName(s.revision)), true, values{"env": "prod", "team": strconv.Itoa(s.team)})
	register("west", env.clusters[west].proxy.url, account("kube-system", "kubeferry-manager"), false, values{"env": pick(s.westIsProd, "prod", "test")})
	if s.extraKubeconfig {
		register("spare", env.brokenServerURL, s.password("spare")["password"], true, values{})
	}

	for cluster := range clusterCount {
		for i, member := range s.member[cluster] {
			want(member, objectKey{cluster, kindSecret, team(i), "registry"}, s.labels(), s.password("registry"))
			want(member && cluster == hub, objectKey{cluster, kindSecret, team(i), "licence"}, s.labels(), s.password("licence"))
		}
		if cluster == hub { // The kubeconfigs' namespace also has the colour label.
			want(true, objectKey{hub, kindSecret, "clusters", "registry"}, s.labels(), s.password("registry"))
			want(true, objectKey{hub, kindSecret, "clusters", "licence"}, s.labels(), s.password("licence"))
		}
		for i := range unchangingCopies {
			want(true, unchangingCopy(cluster, i), nil, unchangingData)
		}
		prod := cluster == east || cluster == west && s.westIsProd
		want(s.settings && prod, objectKey{cluster, kindConfigMap, "default", "settings"}, s.labels(), s.configData())
	}
	want(s.granted, objectKey{hub, kindSecret, "tenant", "database"}, s.labels(), s.password("database"))
	want(s.imported, importedToken, values{v1alpha1.ImportNameKey: "reader"},
		values{"token": account("default", accountName(s.importedAs)), "server": env.clusters[east].proxy.url})

	want(true, objectKey{west, kindSecret, "shop", "checkout"}, s.labels(), s.password("checkout"))
	want(true, objectKey{west, kindConfigMap, "shop", "prices"}, s.entryLabels(s.pricesEntry), s.configData())
	want(s.offerOnEdge, objectKey{west, kindConfigMap, "shop", "offer"}, s.entryLabels(0), s.configData())
	want(true, objectKey{hub, kindConfigMap, "edge-west", "reports.daily"}, s.labels(), s.configData())
	want(s.weeklyReport, objectKey{hub, kindConfigMap, "edge-west", "reports.weekly"}, s.labels(), s.configData())
	return outputs
}

var importedToken = objectKey{hub, kindSecret, operatorNS, "reader-token"}

// unchangingCopy identifies a copy whose source and rule never change. If it is deleted, only a watch event can trigger its
// repair.
func unchangingCopy(cluster, i int) objectKey {
	return objectKey{cluster, kindSecret, "default", fmt.Sprint("unchanging-", i%unchangingCopies)}
}

func account(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// fieldsOf returns the fields of an output. A service account token is unpredictable, so it is replaced by the account's
// name.
func fieldsOf(obj client.Object) fields {
	data := values{}
	switch obj := obj.(type) {
	case *corev1.ConfigMap:
		data = obj.Data
	case *corev1.Secret:
		for key, value := range obj.Data {
			data[key] = string(value)
		}
	}
	var config struct{ BearerToken string }
	if obj.GetName() == importedToken.name {
		data = values{"token": subject(data["token"]), "server": data["server"]}
	} else if json.Unmarshal([]byte(data["config"]), &config) == nil {
		data["config"] = subject(config.BearerToken)
	}
	return newFields(obj.GetLabels(), data)
}

// subject returns the subject of a JWT, and any other token unchanged.
func subject(token string) string {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return token
	}
	var claims struct{ Sub string }
	if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err != nil || json.Unmarshal(payload, &claims) != nil {
		return token
	}
	return claims.Sub
}
