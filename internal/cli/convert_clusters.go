package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/format/manifest"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// conversion gathers the clusters of all inputs, and what there is to say about the rest.
type conversion struct {
	query                   kubeconfig.Query
	contexts                []*contextPattern
	name, server, namespace string
	allow                   []v1alpha1.Allowance

	candidates []candidate
	notes      []string
	refusals   []error
}

// candidate is a cluster that has not yet been vetted.
type candidate struct {
	entry kubeconfig.Entry
	name  string
	// from names the Secret or file in messages.
	from string
	// source is the Secret's namespace/name, and empty for a bare kubeconfig.
	source string
}

func (c candidate) String() string {
	return fmt.Sprintf("%s, context %.100q", c.from, c.entry.Context)
}

func (c *conversion) picks(context string) bool {
	picked := false
	for _, pattern := range c.contexts {
		if pattern.matches(context) {
			pattern.matched, picked = true, true
		}
	}
	return picked
}

func (c *conversion) add(in input) {
	for _, object := range in.objects {
		var err error
		switch kind := object.String("kind"); {
		case kubeconfig.Is(object):
			err = c.addKubeconfig(in, object)
		case kind == "Secret":
			err = c.addSecret(in, object)
		case kind == "":
			c.notes = append(c.notes, in.name+": a document has no kind, and is not a kubeconfig")
		default:
			c.notes = append(c.notes, fmt.Sprintf("%s: a document has the kind %.100q, not Secret or Config", in.name, kind))
		}
		if errors.Is(err, kubeconfig.ErrNotKubeconfig) {
			c.notes = append(c.notes, err.Error())
		} else if err != nil {
			c.refusals = append(c.refusals, err)
		}
	}
}

func (c *conversion) addKubeconfig(in input, object manifest.Object) error {
	document := kubeconfig.Document{Name: in.name, Content: object, Text: in.text, ReadFile: in.readFile}
	entries, err := document.Entries(c.query.Contexts)
	for _, entry := range entries {
		c.candidates = append(c.candidates, candidate{entry: entry, name: entry.Context, from: in.name})
	}
	return err
}

func (c *conversion) addSecret(in input, object manifest.Object) error {
	secret, err := manifest.Secret(object)
	if err != nil {
		return refusal.New(v1alpha1.ReasonInvalidKubeconfig, "%s: %v", in.name, err)
	}
	source := cmp.Or(secret.Namespace, metav1.NamespaceDefault) + "/" + secret.Name
	entries, err := kubeconfig.Find(secret, c.query)
	for _, entry := range entries {
		name := entry.Context
		if c.query.Contexts == nil {
			name = kubeconfig.ClusterName(secret)
		}
		c.candidates = append(c.candidates, candidate{entry: entry, name: name, from: "Secret " + source, source: source})
	}
	return err
}

// secrets returns a cluster Secret for each server. The first usable candidate
// keeps a server, so an unusable twin, such as Cluster API's user kubeconfig, is no refusal.
func (c *conversion) secrets() []corev1.Secret {
	if err := c.checkFlags(); err != nil {
		c.refusals = append(c.refusals, err)
		return nil
	}
	var secrets []corev1.Secret
	byServer, byName := map[string]*candidate{}, map[string]*candidate{}
	faults := make([]error, len(c.candidates))
	for i := range c.candidates {
		next := &c.candidates[i]
		c.override(next)
		server := cluster.CanonicalServer(next.entry.Server)
		if byServer[server] != nil {
			continue
		}
		var secret corev1.Secret
		if secret, faults[i] = c.secret(*next, byName[next.name]); faults[i] == nil {
			byServer[server], byName[next.name] = next, next
			secrets = append(secrets, secret)
		}
	}
	for i := range c.candidates {
		next := &c.candidates[i]
		switch keeper := byServer[cluster.CanonicalServer(next.entry.Server)]; {
		case keeper == nil:
			c.refusals = append(c.refusals, faults[i])
		case keeper != next:
			c.notes = append(c.notes, fmt.Sprintf("%s: %s: cluster %q already has the server %s, from %s",
				v1alpha1.ReasonDuplicateServer, next, keeper.name, keeper.entry.Server, keeper))
		}
	}
	return secrets
}

// checkFlags catches a flag that would otherwise lose a cluster quietly.
func (c *conversion) checkFlags() error {
	for _, pattern := range c.contexts {
		if !pattern.matched && len(c.refusals) == 0 {
			return pattern.unmatched()
		}
	}
	differs := func(other candidate) bool {
		return cluster.CanonicalServer(other.entry.Server) != cluster.CanonicalServer(c.candidates[0].entry.Server)
	}
	if c.server != "" && slices.ContainsFunc(c.candidates, differs) {
		return refusal.New(v1alpha1.ReasonInvalidSpec, "--server would give several clusters one address; convert them one at a time")
	}
	return nil
}

func (c *conversion) override(next *candidate) {
	next.name = cmp.Or(c.name, kubeconfig.DNSSafe(next.name))
	if c.server != "" {
		next.entry = next.entry.WithServer(c.server)
	}
}

func (c *conversion) secret(next candidate, namesake *candidate) (corev1.Secret, error) {
	switch err := next.entry.Validate(c.allow); {
	case err != nil:
		return corev1.Secret{}, err
	case next.name == "":
		return corev1.Secret{}, refusal.New(v1alpha1.ReasonInvalidKubeconfig, "%s: nothing of its name fits in a DNS name; set --name", next)
	case next.name == v1alpha1.InCluster:
		return corev1.Secret{}, refusal.New(v1alpha1.ReasonNameConflict, "%s: the name %q is kept for Argo CD's own cluster; set --name", next, next.name)
	case namesake != nil:
		return corev1.Secret{}, refusal.New(v1alpha1.ReasonNameConflict,
			"%s: the name %q is taken by another server, from %s; convert them one at a time, each with its own --name", next, next.name, namesake)
	}
	want := cluster.Cluster{Name: next.name}
	want.Endpoint, want.Credential = argocd.FromKubeconfig(next.entry)
	if next.source != "" {
		want.Annotations = map[string]string{v1alpha1.AnnotationSource: next.source}
	}
	secret, err := argocd.Encode(want, c.namespace)
	if err != nil {
		return corev1.Secret{}, err
	}
	secret.APIVersion, secret.Kind, secret.Type = "v1", "Secret", corev1.SecretTypeOpaque
	return *secret, nil
}
