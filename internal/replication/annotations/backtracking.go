package annotations

import (
	"math"

	"github.com/dlclark/regexp2/v2/syntax"
)

const (
	// maxSteps is how many steps a .NET pattern in an untrusted namespace may need for one name. It allows three .* in a row.
	maxSteps = 2_000_000
	// maxNameLength is the length of the longest name that a namespace can have.
	maxNameLength = 63
)

// mayBacktrackTooLong reports whether some name could take a .NET pattern more than maxSteps. It matches
// nothing, so the answer comes at once, and does not depend on how busy the machine is.
func mayBacktrackTooLong(pattern string) bool {
	tree, err := syntax.Parse(pattern, syntax.ParseOptions{})
	return err != nil || worstCase(tree.Root).steps > maxSteps
}

// cost is an upper bound for matching a part of a pattern at one position of a name. Both numbers are at least 1.
type cost struct {
	// ways is in how many ways the part can match. Whatever follows it is tried once for each.
	ways float64
	// steps is the work of trying them all.
	steps float64
}

// worstCase returns the cost of a node. It stops counting just above maxSteps, so that the numbers stay finite.
func worstCase(node *syntax.RegexNode) cost {
	c := cost{ways: 1, steps: 1}
	switch node.T {
	case syntax.NtOneloop, syntax.NtNotoneloop, syntax.NtSetloop, syntax.NtOnelazy, syntax.NtNotonelazy, syntax.NtSetlazy:
		longest := float64(min(node.N, maxNameLength))
		c = cost{ways: 1 + max(longest-float64(node.M), 0), steps: 1 + longest}
	case syntax.NtOneloopatomic, syntax.NtNotoneloopatomic, syntax.NtSetloopatomic:
		c.steps += float64(min(node.N, maxNameLength))
	case syntax.NtRef:
		c.steps += maxNameLength
	case syntax.NtAlternate, syntax.NtBackRefCond, syntax.NtExprCond:
		c = oneOf(node.Children)
	case syntax.NtLoop, syntax.NtLazyloop:
		// Beyond the minimum, a loop goes on only while it consumes characters.
		c = sequence(node.Children).repeated(min(float64(node.N), float64(node.M)+maxNameLength+1))
	case syntax.NtPosLook, syntax.NtNegLook, syntax.NtAtomic:
		c.steps = sequence(node.Children).steps // Nothing backtracks into these.
	default: // A concatenation, a group, or a node without children, such as a character or an anchor.
		c = sequence(node.Children)
	}
	return cost{ways: min(c.ways, maxSteps+1), steps: min(c.steps, maxSteps+1)}
}

func sequence(nodes []*syntax.RegexNode) cost {
	total := cost{ways: 1, steps: 1}
	for _, node := range nodes {
		c := worstCase(node)
		total = cost{ways: total.ways * c.ways, steps: total.steps + total.ways*c.steps}
	}
	return total
}

func oneOf(nodes []*syntax.RegexNode) cost {
	total := cost{steps: 1}
	for _, node := range nodes {
		c := worstCase(node)
		total = cost{ways: total.ways + c.ways, steps: total.steps + c.steps}
	}
	total.ways = max(total.ways, 2) // A conditional may lack its second branch.
	return total
}

// repeated returns the cost of matching a part up to so many times.
func (c cost) repeated(times float64) cost {
	// The part is tried once for each way in which the earlier repetitions can match: 1 + ways + ways² and so on.
	tries := times
	if c.ways > 1 {
		tries = (math.Pow(c.ways, times) - 1) / (c.ways - 1)
	}
	return cost{ways: 1 + tries*c.ways, steps: 1 + tries*c.steps}
}
