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
	"kubeferry.dev/kubeferry/internal/registration"
)

// conversion collects the kubeconfig entries of all inputs, with notes and refusals for the rest.
type conversion struct {
	query                   kubeconfig.Query
	contexts                []*contextPattern
	name, server, namespace string
	allow                   []v1alpha1.Allowance

	entries  []foundEntry
	notes    []string
	refusals []error
}

// foundEntry is a kubeconfig entry that has not been validated yet.
type foundEntry struct {
	entry kubeconfig.Entry
	name  string
	// from names the Secret or file in messages.
	from string
	// source is the Secret's namespace/name, and empty for a bare kubeconfig.
	source string
}

func (e foundEntry) String() string {
	return fmt.Sprintf("%s, context %.100q", e.from, e.entry.Context)
}

func (c *conversion) picks(context string) bool {
	picked := false
	for _, pattern := range c.contexts {
		if context == pattern.text || pattern.patterns.Matches(context) {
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
		c.entries = append(c.entries, foundEntry{entry: entry, name: entry.Context, from: in.name})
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
		c.entries = append(c.entries, foundEntry{entry: entry, name: name, from: "Secret " + source, source: source})
	}
	return err
}

// secrets returns a cluster Secret for each server. The first usable entry for a server wins. The
// others only get a note, even if they are unusable, as Cluster API's user kubeconfig often is.
func (c *conversion) secrets() (secrets []corev1.Secret) {
	if err := c.checkFlags(); err != nil {
		c.refusals = append(c.refusals, err)
		return nil
	}
	candidates, errs := c.decide()
	byServer, byName := map[string]*foundEntry{}, map[string]*foundEntry{}
	for i, candidate := range candidates {
		if errs[candidate] == nil {
			byServer[cluster.Destination(candidate.Cluster.Server)], byName[candidate.Cluster.Name] = &c.entries[i], &c.entries[i]
		}
	}
	for i, candidate := range candidates {
		found, name := c.entries[i], candidate.Cluster.Name
		switch err, winner := errs[candidate], byServer[cluster.Destination(candidate.Cluster.Server)]; {
		case err == nil:
			secret, err := c.encode(candidate.Cluster, found.source)
			if err != nil {
				c.refusals = append(c.refusals, err)
			}
			secrets = append(secrets, secret)
		case winner != nil:
			c.notes = append(c.notes, fmt.Sprintf("%s: %s: cluster %q already has the server %s, from %s",
				v1alpha1.ReasonDuplicateServer, found, winner.name, winner.entry.Server, winner))
		case !refusal.Is(err, v1alpha1.ReasonNameConflict):
			c.refusals = append(c.refusals, err)
		case name == v1alpha1.InCluster:
			c.refusals = append(c.refusals, refusal.New(v1alpha1.ReasonNameConflict, "%s: the name %q is kept for Argo CD's own cluster; set --name", found, name))
		default:
			c.refusals = append(c.refusals, refusal.New(v1alpha1.ReasonNameConflict,
				"%s: the name %q is taken by another server, from %s; convert them one at a time, each with its own --name", found, name, byName[name]))
		}
	}
	return secrets
}

// decide applies --name and --server, and makes the operator's decision. It returns a candidate for each entry, and why those that lose do.
func (c *conversion) decide() ([]*registration.Candidate, map[*registration.Candidate]error) {
	candidates := make([]*registration.Candidate, len(c.entries))
	for i := range c.entries {
		found := &c.entries[i]
		if found.name = cmp.Or(c.name, kubeconfig.DNSSafe(found.name)); c.server != "" {
			found.entry = found.entry.WithServer(c.server)
		}
		candidates[i] = registration.FileCandidate(found.entry, found.name, c.allow, i)
		if candidates[i].Err == nil && found.name == "" {
			candidates[i].Err = refusal.New(v1alpha1.ReasonInvalidKubeconfig, "%s: nothing of its name fits in a DNS name; set --name", found)
		}
	}
	errs := map[*registration.Candidate]error{}
	for _, d := range registration.Decide(registration.Input{Candidates: candidates}) {
		if d.Registration == nil {
			errs[d.Candidate] = d.Err
		}
	}
	return candidates, errs
}

// checkFlags refuses flags that would silently drop a cluster.
func (c *conversion) checkFlags() error {
	for _, pattern := range c.contexts {
		if !pattern.matched && len(c.refusals) == 0 {
			return pattern.unmatched()
		}
	}
	differs := func(other foundEntry) bool {
		return !cluster.SameServer(other.entry.Server, c.entries[0].entry.Server)
	}
	if c.server != "" && slices.ContainsFunc(c.entries, differs) {
		return refusal.New(v1alpha1.ReasonInvalidSpec, "--server would give several clusters one address; convert them one at a time")
	}
	return nil
}

// encode returns a Secret without ownership markers, so that the operator leaves it alone.
func (c *conversion) encode(want cluster.Cluster, source string) (corev1.Secret, error) {
	if source != "" {
		want.Annotations = map[string]string{v1alpha1.AnnotationSource: source}
	}
	secret, err := argocd.Encode(want, c.namespace)
	if err != nil {
		return corev1.Secret{}, err
	}
	secret.APIVersion, secret.Kind, secret.Type = "v1", "Secret", corev1.SecretTypeOpaque
	return *secret, nil
}
