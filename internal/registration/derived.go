package registration

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// This file keeps the values that were copied or templated from another object, when that object or the value has gone.
// If a label is missing even briefly, an ApplicationSet that selects by it deletes the cluster's workloads.

// lostOwner reports whether the source may have had an owner that it no longer has. before is nil if that was not recorded.
func (c *Candidate) lostOwner(before *cluster.Origins) bool {
	owner := c.ReadFrom.Owner
	if !c.Synchronizer.NeedsOwner() || owner.Pending || owner.Unreadable != "" || before != nil && before.OwnerKind == "" {
		return false
	}
	return owner.Object == nil || owner.Fallback && (before == nil || before.OwnerKind != owner.Kind)
}

// namesMissingOwner reports whether the synchronizer takes values from an owner that the source names, and that was not found.
func (c *Candidate) namesMissingOwner() bool {
	return c.Synchronizer.NeedsOwner() && c.ReadFrom.Owner.Object == nil && len(OwnerRefs(c.ReadFrom.Secret)) > 0
}

// withLastOwnerValues returns the candidate with the name, server, project and login that its
// missing owner last gave it. Its credential can then still be rotated.
func (c *Candidate) withLastOwnerValues(output *Existing) *Candidate {
	spec, t := c.Synchronizer.Resource.Spec, c.Synchronizer.templates
	written, _ := argocd.Decode(output.Secret) // With a malformed config, the login is not known.
	kept := *c
	kept.Cluster, kept.lastResults = cluster.Cluster{}, map[*template.Template]string{}
	keep := func(text string, parsed *template.Template, value string) {
		if usesOwner(text) && value != "" {
			kept.lastResults[parsed] = value
		}
	}
	keep(spec.Cluster.Name, t.name, output.requestedName())
	keep(spec.Cluster.Server, t.server, output.Server)
	keep(spec.ArgoCD.Project, t.project, written.Project)
	if login, _ := argocd.CloudLoginOf(written.Credential); login != nil {
		keep(spec.Credentials.AWS.ClusterName, t.eksName, login.ClusterName)
	}
	kept.Entry = c.unchangedEntry
	if kept.Err = kept.build(); c.Err == nil && reflect.DeepEqual(kept.Cluster, c.Cluster) {
		return c
	}
	return &kept
}

// origins returns the objects that the candidate's values come from now.
func (c *Candidate) origins() *cluster.Origins {
	s := c.Synchronizer
	origins := &cluster.Origins{
		Namespace:             c.ReadFrom.Namespace != nil && len(s.Resource.Spec.Cluster.CopyLabels)+len(s.Resource.Spec.Cluster.CopyAnnotations) > 0,
		ArgoCDNamespaceInSpec: s.Resource.Spec.ArgoCD.Namespace != "",
	}
	if s.NeedsOwner() {
		origins.OwnerKind, origins.OwnerName = c.ReadFrom.Owner.Kind, c.ReadFrom.Owner.Name
	}
	return origins
}

// keepWhileOriginIsMissing keeps the labels and annotations that may have come from an owner or a
// namespace that is missing or cannot be read. before is nil if the cluster's origins were not recorded.
func (r *Registration) keepWhileOriginIsMissing(c *Candidate, existing *Existing, before *cluster.Origins) {
	ownerLost, ownerUnreadable := c.lostOwner(before), c.ReadFrom.Owner.Unreadable != ""
	namespaceLost := c.ReadFrom.Namespace == nil && (before == nil || before.Namespace)
	if !ownerLost && !ownerUnreadable && !namespaceLost {
		return
	}
	kept := r.keepDerived(c, existing, ownerLost || ownerUnreadable)
	if c.lastResults != nil {
		kept = append(kept, "the values of its templates")
	}

	now, keeps := r.Record.Origins, strings.Join(kept, ", ")
	if before == nil {
		if len(kept) > 0 {
			r.Record.Origins = nil
		}
	} else if now.Namespace = now.Namespace || namespaceLost; before.OwnerKind != "" && (ownerUnreadable || ownerLost && len(kept) > 0) {
		now.OwnerKind, now.OwnerName = before.OwnerKind, before.OwnerName
	}
	switch {
	case len(kept) == 0 || ownerUnreadable:
	case ownerLost:
		cause := "it has no owner, and may have had one"
		if before != nil {
			cause = fmt.Sprintf("its owner, %s %s, is gone or no longer owns it", before.OwnerKind, before.OwnerName)
		}
		r.problem = cmp.Or(r.problem, refusal.New(v1alpha1.ReasonOwnerMissing,
			"Secret %s: %s, so the cluster keeps %s; restore the owner, or remove from Secret %s what is no longer wanted", c.Source, cause, keeps, existing.Key()))
	default:
		r.Warning = fmt.Sprintf("Secret %s: its namespace cannot be read, so the cluster keeps %s; check --watch-namespaces, or remove from Secret %s what is no longer wanted",
			c.Source, keeps, existing.Key())
	}
}

// keepDerived keeps the derived labels and annotations that neither the spec nor a readable object now sets.
// It describes those that would otherwise have changed.
func (r *Registration) keepDerived(c *Candidate, existing *Existing, withoutOwner bool) (kept []string) {
	s, source := c.Synchronizer, c.ReadFrom
	spec := s.Resource.Spec.Cluster
	labels, annotations := map[string]string{}, map[string]string{}
	if owner := source.Owner.Object; owner != nil && !withoutOwner {
		maps.Copy(labels, owner.GetLabels())
		maps.Copy(annotations, owner.GetAnnotations())
	}
	maps.Copy(labels, source.Secret.Labels)
	maps.Copy(annotations, source.Secret.Annotations)

	keep := func(what string, m derivedMap, keeps func(key string) bool) {
		for key, until := range m.wasDerived {
			if value, present := m.written[key]; present && keeps(key) {
				if wanted, ok := m.wanted[key]; !ok || wanted != value {
					kept = append(kept, what+" "+key)
				}
				m.wanted[key], m.derived[key] = value, until
			}
		}
	}
	keep("the label", r.labels(existing), func(key string) bool {
		return withoutOwner && usesOwner(spec.Labels[key]) || !has(spec.Labels, key) && !has(labels, key) && s.copyLabels.Matches(key)
	})
	keep("the annotation", r.annotations(s, existing), func(key string) bool {
		return !has(spec.Annotations, key) && !has(annotations, key) && s.copyAnnotations.Matches(key)
	})
	slices.Sort(kept)
	return kept
}

// keepForGracePeriod keeps a derived label or annotation for the grace period after its origin has lost it.
func (r *Registration) keepForGracePeriod(c *Candidate, existing *Existing, now time.Time) {
	labels := r.labels(existing)
	if existing.Mark.Owner != c.Synchronizer.Owner {
		// After a takeover, the previous synchronizer's labels get the grace period as well.
		for _, key := range existing.Mark.Labels {
			labels.wasDerived[key] = existing.Record.DerivedLabels[key]
		}
		delete(labels.wasDerived, v1alpha1.LabelIncarnation)
	}
	for _, m := range []derivedMap{labels, r.annotations(c.Synchronizer, existing)} {
		for key, until := range m.wasDerived {
			if has(m.wanted, key) || !has(m.written, key) || key == argocd.LabelSecretType {
				continue
			}
			if until == nil {
				until = new(now.Add(c.Synchronizer.Deletion.Grace.Duration).UTC().Truncate(time.Millisecond))
			}
			if until.After(now) {
				m.wanted[key], m.derived[key] = m.written[key], until
				r.recheckAt(*until)
			}
		}
	}
}

// derivedMap is a cluster's labels or its annotations, as they are written now and as they are wanted.
type derivedMap struct {
	written, wanted map[string]string
	// wasDerived and derived are the keys that were copied or templated, with the end of any running grace period.
	wasDerived, derived map[string]*time.Time
}

func (r *Registration) labels(existing *Existing) derivedMap {
	m := derivedMap{existing.Secret.Labels, r.Cluster.Labels, map[string]*time.Time{}, r.Record.DerivedLabels}
	maps.Copy(m.wasDerived, existing.Record.DerivedLabels)
	return m
}

func (r *Registration) annotations(s *Synchronizer, existing *Existing) derivedMap {
	m := derivedMap{existing.Secret.Annotations, r.Cluster.Annotations, map[string]*time.Time{}, r.Record.DerivedAnnotations}
	if existing.Record.Origins == nil {
		// The first release did not record which annotations it had copied.
		for _, key := range existing.Mark.Annotations {
			if s.copyAnnotations.Matches(key) && mayCopy(key) {
				m.wasDerived[key] = nil
			}
		}
	}
	maps.Copy(m.wasDerived, existing.Record.DerivedAnnotations)
	return m
}

func has(m map[string]string, key string) bool {
	_, ok := m[key]
	return ok
}
