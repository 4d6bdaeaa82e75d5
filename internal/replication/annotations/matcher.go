package annotations

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// matcher picks the namespaces that match one of its patterns, or its label selector.
type matcher struct {
	all      bool
	names    []string
	patterns []*regexp.Regexp
	// dotNet has the patterns that Go's regexp cannot compile, and .NET's can.
	dotNet []*dotNetPattern
	labels labels.Selector
	// within, if set, must match too.
	within *matcher
	// fault is an entry that could not be read, and might have matched.
	fault error
}

// Matches implements replication.Matcher.
func (m *matcher) Matches(name string, set map[string]string) bool {
	if m.within != nil && !m.within.Matches(name, set) {
		return false
	}
	return m.matchesName(name) || (m.labels != nil && m.labels.Matches(labels.Set(set)))
}

func (m *matcher) matchesName(name string) bool {
	return m.all || slices.Contains(m.names, name) ||
		slices.ContainsFunc(m.patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) }) ||
		slices.ContainsFunc(m.dotNet, func(p *dotNetPattern) bool { return p.matches(name) })
}

// UsesLabels implements replication.Matcher.
func (m *matcher) UsesLabels() bool {
	return (m.labels != nil && !m.all) || (m.within != nil && m.within.UsesLabels())
}

// Names implements replication.Matcher.
func (m *matcher) Names() (names []string, complete bool) {
	names = slices.DeleteFunc(slices.Clone(m.names), func(name string) bool {
		return m.within != nil && !m.within.UsesLabels() && !m.within.Matches(name, nil)
	})
	return names, !m.all && len(m.patterns)+len(m.dotNet) == 0 && m.labels == nil
}

// incomplete returns an error if an entry is invalid or has timed out. A namespace that does not match may then have been meant to.
func (m *matcher) incomplete() error {
	err := m.fault
	for _, p := range m.dotNet {
		err = cmp.Or(err, p.failure())
	}
	if m.within != nil {
		err = cmp.Or(err, m.within.incomplete())
	}
	return err
}

// covers implements access.Grant.Covers.
func (m *matcher) covers(name string, namespace *corev1.Namespace) (bool, error) {
	switch {
	case m.matchesName(name):
		return true, nil
	case m.labels != nil && namespace == nil:
		return false, refusal.New(v1alpha1.ReasonNotWatched, "the grant goes by the labels of namespace %s, which are not known; grant it by name", name)
	case m.labels != nil && m.labels.Matches(labels.Set(namespace.Labels)):
		return true, nil
	}
	return false, m.incomplete()
}

// regexpSyntax is the kind of regular expression that a tool accepts.
type regexpSyntax int

const (
	goSyntax regexpSyntax = iota
	// dotNetSyntax also has what Go's RE2 lacks, such as lookahead.
	dotNetSyntax
)

// patterns adds the comma-separated patterns of the annotation key to m.
func (r *reader) patterns(m *matcher, key string, accepted regexpSyntax) {
	list, _ := r.get(key)
	untrusted := r.dialect.policy != nil && !r.dialect.policy.Trusts(r.ref.Namespace)
	for _, entry := range selector.Split(list) {
		if len(entry) > selector.MaxPatternLength {
			m.fault = r.warn(key, "has a pattern of %d characters, and the limit is %d", len(entry), selector.MaxPatternLength)
			continue
		}
		if entry == "*" {
			m.all = true
			continue
		}
		bare, err := regexp.Compile(entry)
		if err == nil {
			r.addPattern(m, key, entry, bare)
			continue
		}
		switch pattern := newDotNetPattern(entry); {
		case pattern == nil || accepted != dotNetSyntax:
			m.fault = r.warn(key, "has %q, which is no pattern: %v", entry, err)
		case untrusted && mayBacktrackTooLong(pattern.pattern.String()):
			m.fault = r.warn(key, "has %q, which may backtrack for more than the %d steps that an untrusted namespace is allowed; "+
				"repeat less in it, or write it without lookaround and backreferences", entry, maxSteps)
		case len(m.dotNet) == maxDotNetPatterns:
			m.fault = r.warn(key, "has more than %d patterns that RE2 cannot match; join them, or use a label selector", maxDotNetPatterns)
			return
		default:
			m.dotNet = append(m.dotNet, pattern)
		}
	}
}

// addPattern adds an entry as the older tool read it: as a regular expression for the whole name. It warns of one
// that can never match, or that looks like a glob. bare is the entry compiled without anchors.
func (r *reader) addPattern(m *matcher, key, entry string, bare *regexp.Regexp) {
	prefix, literal := bare.LiteralPrefix()
	tree, err := syntax.Parse(entry, syntax.Perl)
	_, globErr := selector.Compile(entry)
	switch {
	case literal && len(validation.IsDNS1123Label(prefix)) == 0:
		m.names = append(m.names, prefix)
		return
	case literal, err == nil && !canMatchName(tree): // A literal that gets here is not a valid name.
		m.fault = r.warn(key, "has %q, which can never match the name of a namespace; separate entries with commas, and use lower case", entry)
		return
	case globErr != nil: // It looks like a glob, such as team-*. Warn, and still use it as a regular expression.
		m.fault = r.warn(key, "has an entry that will not match as meant: %v", globErr)
	}
	if whole, err := regexp.Compile(`^(?:` + entry + `)$`); err == nil {
		m.patterns = append(m.patterns, whole)
	}
}

// canMatchName reports whether a pattern can match something that has only the characters of a namespace's name.
func canMatchName(pattern *syntax.Regexp) bool {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789-"
	switch pattern.Op {
	case syntax.OpLiteral:
		text := string(pattern.Rune)
		if pattern.Flags&syntax.FoldCase != 0 {
			text = strings.ToLower(text)
		}
		return strings.Trim(text, alphabet) == ""
	case syntax.OpAlternate:
		return slices.ContainsFunc(pattern.Sub, canMatchName)
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return !slices.ContainsFunc(pattern.Sub, func(part *syntax.Regexp) bool { return !canMatchName(part) })
	default:
		return true
	}
}

// labelSelector adds the selector under key to m. An empty one selects everything.
func (r *reader) labelSelector(m *matcher, key string) {
	text, _ := r.get(key)
	switch parsed, err := labels.Parse(text); {
	case err != nil:
		m.fault = r.warn(key, "is no label selector: %v", err)
	case parsed.Empty():
		m.all = true
	default:
		m.labels = parsed
	}
}

const (
	matchTimeout = 500 * time.Millisecond
	// A match that takes longer than slowMatch, a hundred times the usual, counts towards a pattern's slowBudget.
	slowMatch  = time.Millisecond
	slowBudget = time.Second
	// maxAnswers is how many results a pattern caches.
	maxAnswers = 1 << 16
	// maxDotNetPatterns is how many .NET patterns one annotation may have, since each has a slowBudget of its own.
	maxDotNetPatterns = 3
)

// dotNetPattern is a regular expression in .NET's syntax. Matching one can take exponential time.
// So a pattern that uses up its time fails, and matches no further names.
type dotNetPattern struct {
	text    string
	pattern *regexp2.Regexp

	mu      sync.Mutex
	answers map[string]bool
	spent   time.Duration
	err     error
}

func newDotNetPattern(text string) *dotNetPattern {
	if _, err := regexp2.Compile(text); err != nil {
		return nil
	}
	pattern, err := regexp2.Compile(`\A(?:` + text + `)\z`)
	if err != nil {
		return nil
	}
	pattern.MatchTimeout = matchTimeout
	return &dotNetPattern{text: text, pattern: pattern, answers: map[string]bool{}}
}

func (p *dotNetPattern) matches(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer, known := p.answers[name]; known || p.err != nil {
		return answer
	}
	start := time.Now()
	answer, err := p.pattern.MatchString(name)
	if took := time.Since(start); took > slowMatch {
		p.spent += took
	}
	if err != nil || p.spent > slowBudget {
		p.err = invalid(fmt.Sprintf("the pattern %q takes too long to match; simplify it", p.text))
		return false
	}
	if len(p.answers) >= maxAnswers {
		clear(p.answers)
	}
	p.answers[name] = answer
	return answer
}

func (p *dotNetPattern) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func invalid(message string) error {
	return refusal.New(v1alpha1.ReasonInvalidSpec, "%s", message)
}
