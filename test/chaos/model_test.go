package chaos

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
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

// place names an object in one of the clusters.
type place struct {
	cluster               int
	kind, namespace, name string
}

func (p place) String() string {
	return fmt.Sprintf("%s %s/%s in %s", p.kind, p.namespace, p.name, clusterNames[p.cluster])
}

// fields are what the model says of an output: its labels, but for kubeferry's own, and its data.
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

// wanted is the model: every output that a story calls for. It shares no code with the product.
func (w *world) wanted(s story) map[place]fields {
	outputs := map[place]fields{}
	want := func(condition bool, at place, labels, data values) {
		if condition {
			outputs[at] = newFields(labels, data)
		}
	}
	register := func(name, server, token string, copied bool, labels values) {
		labels = with(labels, values{secretType: "cluster", "revision": strconv.Itoa(s.revision), "region": strconv.Itoa(s.region)})
		data := values{"name": name, "server": server, "config": token}
		want(true, place{hub, kindSecret, "argocd", "cluster-" + name}, labels, data)
		want(copied, place{hub, kindSecret, "argocd-apps", "cluster-" + name}, labels, data)
		want(copied && s.backup, place{west, kindSecret, "argocd-apps", "cluster-" + name}, labels, data)
	}
	register("east", w.clusters[east].proxy.url, account("default", login(s.revision)), true, values{"env": "prod", "team": strconv.Itoa(s.team)})
	register("west", w.clusters[west].proxy.url, account("kube-system", "kubeferry-manager"), false, values{"env": pick(s.westIsProd, "prod", "test")})
	if s.spare {
		register("spare", w.outOfOrder, s.password("spare")["password"], true, values{})
	}

	for cluster := range clusterCount {
		for i, member := range s.member[cluster] {
			want(member, place{cluster, kindSecret, team(i), "registry"}, s.labels(), s.password("registry"))
			want(member && cluster == hub, place{cluster, kindSecret, team(i), "licence"}, s.labels(), s.password("licence"))
		}
		if cluster == hub { // The kubeconfigs' namespace is coloured too.
			want(true, place{hub, kindSecret, "clusters", "registry"}, s.labels(), s.password("registry"))
			want(true, place{hub, kindSecret, "clusters", "licence"}, s.labels(), s.password("licence"))
		}
		want(true, steadyCopy(cluster), nil, steadyValue)
		prod := cluster == east || cluster == west && s.westIsProd
		want(s.settings && prod, place{cluster, kindConfigMap, "default", "settings"}, s.labels(), s.plain())
	}
	want(s.granted, place{hub, kindSecret, "tenant", "database"}, s.labels(), s.password("database"))
	want(s.imported, importedToken, values{v1alpha1.ImportNameKey: "reader"},
		values{"token": account("default", login(s.importedAs)), "server": w.clusters[east].proxy.url})

	want(true, place{west, kindSecret, "shop", "till"}, s.labels(), s.password("till"))
	want(true, place{west, kindConfigMap, "shop", "prices"}, s.shelf(s.pricesLabel), s.plain())
	want(s.onEdge, place{west, kindConfigMap, "shop", "offer"}, s.shelf(0), s.plain())
	want(true, place{hub, kindConfigMap, "edge-west", "reports.daily"}, s.labels(), s.plain())
	want(s.reported, place{hub, kindConfigMap, "edge-west", "reports.weekly"}, s.labels(), s.plain())
	return outputs
}

var importedToken = place{hub, kindSecret, home, "reader-token"}

// steadyCopy is one whose source and rule never change, so that only a watch can tell that it needs repair.
func steadyCopy(cluster int) place { return place{cluster, kindSecret, "default", "steady"} }

func account(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// fieldsOf reads an output as the model describes it. A token, which cannot be foretold, is read as the name of its account.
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
	if obj.GetLabels()[v1alpha1.LabelOutput] == v1alpha1.OutputToken {
		data = values{"token": subject(data["token"]), "server": data["server"]}
	} else if json.Unmarshal([]byte(data["config"]), &config) == nil {
		data["config"] = subject(config.BearerToken)
	}
	return newFields(obj.GetLabels(), data)
}

// subject returns whose a service account's token is, and any other token as it is.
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
