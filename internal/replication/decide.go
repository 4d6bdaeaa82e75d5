package replication

import (
	"cmp"
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Decision is the merged word of all feeds on one slot.
type Decision struct {
	// Claims are in order of precedence. All but the first have an Err.
	Claims []Claim
	// Held says that the first claim has the slot: it writes there or, if it has an Err, keeps what is there.
	Held bool
}

// Decide settles the claims to a slot: the incumbent wins, then the older rule,
// then by name. incumbent is the mark on this installation's copy there, if any.
func Decide(slot Slot, feeds []*Feed, incumbent *ownership.Mark) Decision {
	var d Decision
	for _, feed := range feeds {
		if claim, ok := feed.Claim(slot); ok {
			d.Claims = append(d.Claims, claim)
		}
	}
	rank := func(c Claim) int {
		sitting := incumbent != nil && incumbent.Owner == c.Feed.Owner
		switch {
		case sitting && incumbent.Source == c.Feed.Ref.NamespacedName:
			return 0
		case sitting:
			return 1
		case c.Err == nil:
			return 2
		}
		return unable
	}
	slices.SortFunc(d.Claims, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Feed.precedence(b.Feed.Rule), cmp.Compare(a.Feed.Ref.Name, b.Feed.Ref.Name))
	})
	d.Held = len(d.Claims) > 0 && rank(d.Claims[0]) != unable
	if d.Held && rank(d.Claims[0]) == 0 {
		d.Claims[0].Err = cmp.Or(d.Claims[0].Err, d.Claims[0].Feed.Holds(incumbent.Reads))
	}

	for i := 1; i < len(d.Claims); i++ {
		if loser, winner := &d.Claims[i], d.Claims[0].Feed; loser.Err == nil {
			loser.Err = refusal.New(v1alpha1.ReasonConflict,
				"%s in cluster %s is the copy of %s that %s asks for; change one of the rules", slot.Ref, slot.Cluster.Name, winner.Ref, winner.Owner)
		}
	}
	return d
}

// unable ranks a claim that can neither write nor has anything to keep.
const unable = 3
