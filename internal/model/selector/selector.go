// Package selector matches names and labels against the API's patterns and selectors.
package selector

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// MaxPatternLength is the longest pattern accepted.
const MaxPatternLength = 1000

var (
	// glob finds a star that was meant as a wildcard. As RE2, kube-* is valid and matches no real name.
	glob = regexp.MustCompile(`(^|[-/])\*`)
	// plain is a pattern that reads as one exact name.
	plain = regexp.MustCompile(`^[-.:/@_a-zA-Z0-9]+$`)
)

// Patterns matches a name when one of its patterns matches all of it. The zero value matches nothing.
type Patterns struct {
	all      bool
	literals []string
	regexps  []*regexp.Regexp
}

// Compile checks and compiles patterns.
func Compile[S ~string](patterns ...S) (Patterns, error) {
	var compiled Patterns
	for _, pattern := range patterns {
		if err := compiled.add(string(pattern)); err != nil {
			return Patterns{}, err
		}
	}
	return compiled, nil
}

// CompileList compiles a comma-separated list, as flags and annotations hold.
func CompileList(list string) (Patterns, error) {
	return Compile(Split(list)...)
}

// Split returns the entries of a comma-separated list, without the space around them.
// A comma inside braces, as in a{1,3}, does not separate.
func Split(list string) []string {
	depth := 0
	var entries []string
	for _, entry := range strings.FieldsFunc(list, func(r rune) bool {
		switch r {
		case '{':
			depth++
		case '}':
			depth--
		}
		return r == ',' && depth <= 0
	}) {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Everything matches every name.
func Everything() Patterns {
	return Patterns{all: true}
}

// Or returns p, widened by exact names.
func (p Patterns) Or(names ...string) Patterns {
	p.literals = slices.Concat(p.literals, names)
	return p
}

func (p *Patterns) add(pattern string) error {
	switch {
	case len(pattern) > MaxPatternLength:
		return fmt.Errorf("a pattern has %d characters, and the limit is %d", len(pattern), MaxPatternLength)
	case pattern == "*":
		p.all = true
	case glob.MatchString(pattern):
		return fmt.Errorf("%q is a glob, not a pattern; write %q", pattern, glob.ReplaceAllString(pattern, "$1.*"))
	case regexp.QuoteMeta(pattern) == pattern:
		p.literals = append(p.literals, pattern)
	default:
		// Compiled bare first, or "a)|(b" would slip out of the anchors.
		_, bareErr := regexp.Compile(pattern)
		whole, err := regexp.Compile(`^(?:` + pattern + `)$`)
		if err := cmp.Or(bareErr, err); err != nil {
			return fmt.Errorf("%q is not an RE2 pattern: %w", pattern, err)
		}
		p.regexps = append(p.regexps, whole)
	}
	return nil
}

// Matches reports whether one of the patterns matches the whole name.
func (p Patterns) Matches(name string) bool {
	return p.all || slices.Contains(p.literals, name) ||
		slices.ContainsFunc(p.regexps, func(re *regexp.Regexp) bool { return re.MatchString(name) })
}

// Selector is a compiled v1alpha1.Selector.
type Selector struct {
	names, exclude Patterns
	labels         labels.Selector
}

// New checks and compiles a selector.
func New(spec *v1alpha1.Selector) (*Selector, error) {
	if len(spec.Names)+len(spec.Exclude)+len(spec.MatchLabels)+len(spec.MatchExpressions) == 0 {
		return nil, errors.New(`an empty selector is refused; say names: ["*"] for everything`)
	}
	s := &Selector{names: Everything()}
	var err error
	if len(spec.Names) > 0 {
		if s.names, err = Compile(spec.Names...); err != nil {
			return nil, fmt.Errorf("names: %w", err)
		}
	}
	if s.exclude, err = Compile(spec.Exclude...); err != nil {
		return nil, fmt.Errorf("exclude: %w", err)
	}
	s.labels, err = metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: spec.MatchLabels, MatchExpressions: spec.MatchExpressions})
	if err != nil {
		return nil, fmt.Errorf("labels: %w", err)
	}
	return s, nil
}

// NewExact is New for a selector that must list exact names. A dot in one is just a dot.
func NewExact(spec *v1alpha1.Selector) (*Selector, error) {
	s, err := New(spec)
	if err != nil {
		return nil, err
	}
	if len(spec.Names) == 0 || s.UsesLabels() {
		return nil, errors.New("only exact names are allowed here")
	}
	s.names = Patterns{}
	for _, name := range spec.Names {
		if !plain.MatchString(string(name)) {
			return nil, fmt.Errorf("%q is a pattern, and only exact names are allowed here", name)
		}
		s.names.literals = append(s.names.literals, string(name))
	}
	return s, nil
}

// Named selects exactly these names.
func Named(names ...string) *Selector {
	return &Selector{names: Patterns{literals: names}, labels: labels.Everything()}
}

// Matches reports whether an object with this name and these labels is selected.
func (s *Selector) Matches(name string, set map[string]string) bool {
	return s.MatchesName(name) && s.labels.Matches(labels.Set(set))
}

// MatchesName is Matches without regard to labels.
func (s *Selector) MatchesName(name string) bool {
	return s.names.Matches(name) && !s.exclude.Matches(name)
}

// UsesLabels reports whether the answer of Matches can depend on labels.
func (s *Selector) UsesLabels() bool {
	return !s.labels.Empty()
}

// Names returns the names that the selector spells out and does not exclude.
// complete says that it can match no other.
func (s *Selector) Names() (names []string, complete bool) {
	names = slices.DeleteFunc(slices.Clone(s.names.literals), s.exclude.Matches)
	return names, !s.names.all && len(s.names.regexps) == 0
}

// String describes the selector for a message.
func (s *Selector) String() string {
	text := s.names.String()
	if excluded := s.exclude.String(); excluded != "" {
		text += " except " + excluded
	}
	if s.UsesLabels() {
		text += " with labels " + s.labels.String()
	}
	return text
}

// String lists the patterns for a message.
func (p Patterns) String() string {
	if p.all {
		return "*"
	}
	parts := slices.Clone(p.literals)
	for _, re := range p.regexps {
		parts = append(parts, strings.TrimSuffix(strings.TrimPrefix(re.String(), "^(?:"), ")$"))
	}
	return strings.Join(parts, ", ")
}
