package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// The clusters. east is registered with a copy of its credential, and west with a minted one. west is also an edge of the hub.
const (
	hub = iota
	east
	west
	clusterCount
)

var clusterNames = [clusterCount]string{"in-cluster", "east", "west"}

const (
	teams = 3
	// logins is how many accounts a rotated kubeconfig goes through.
	logins = 3
)

// story is all that the users have asked for, at one moment. The inputs and the wanted outputs both follow from it.
type story struct {
	// revision is in every source's value, and in a label of each.
	revision int
	// region is a label of the kubeconfigs' namespace, and team one of east's owner.
	region, team int

	// member says which team namespaces have the label colour. Its value is one of those that the rules accept.
	member   [clusterCount][teams]bool
	colour   int
	accepted [2]int

	spare       bool // A third kubeconfig exists.
	backup      bool // The cluster Secrets are also copied to west.
	westIsProd  bool
	settings    bool // The rule for clusters in prod exists.
	granted     bool // The tenant may pull the database.
	imported    bool
	importedAs  int
	onEdge      bool // The ConfigMap offer is labelled for the edge.
	reported    bool // The edge has a second report.
	pricesLabel int  // Which of two entries of the EdgeSyncConfig picks the ConfigMap prices.
}

func firstStory() story {
	s := story{spare: true, backup: true, westIsProd: true, settings: true, granted: true, imported: true, onEdge: true, reported: true}
	for cluster := range s.member {
		s.member[cluster] = [teams]bool{true, true, false}
	}
	return s
}

// edit is one thing that a user does. Its moves are carried out in order, with no wait in between.
type edit struct {
	name  string
	moves []func(*story)
}

func newEdit(name string, moves ...func(*story)) edit { return edit{name, moves} }

func flip(b *bool) { *b = !*b }

// drawEdits returns the edits of one step. None comes twice, so that no change is hidden from a watch by its undoing.
func drawEdits(random *rand.Rand) []edit {
	// Between them, these need every watch to work.
	edits := []edit{
		newEdit("rotate every source", func(s *story) { s.revision++ }),
		newEdit("relabel the owner", func(s *story) { s.team++ }),
		newEdit("move team-0 in or out", func(s *story) {
			for cluster := range s.member {
				flip(&s.member[cluster][0])
			}
		}),
		// No copy is unwanted at any moment of this. It only seems so if one watch is ahead of another.
		newEdit("recolour the namespaces",
			func(s *story) { s.accepted[1]++ }, func(s *story) { s.colour++ }, func(s *story) { s.accepted[0]++ }),
		newEdit("move prices to the other entry", func(s *story) { s.pricesLabel = 1 - s.pricesLabel }),
	}
	cluster := random.IntN(clusterCount)
	edits = append(edits, slices.DeleteFunc([]edit{
		newEdit(fmt.Sprintf("move team-2 of %s in or out", clusterNames[cluster]), func(s *story) { flip(&s.member[cluster][2]) }),
		newEdit("relabel the kubeconfigs' namespace", func(s *story) { s.region++ }),
		newEdit("add or delete a kubeconfig", func(s *story) { flip(&s.spare) }),
		newEdit("change replicateTo", func(s *story) { flip(&s.backup) }),
		newEdit("relabel west", func(s *story) { flip(&s.westIsProd) }),
		newEdit("add or delete a rule", func(s *story) { flip(&s.settings) }),
		newEdit("give or withdraw the grant", func(s *story) { flip(&s.granted) }),
		newEdit("add or delete the import", func(s *story) { flip(&s.imported) }),
		newEdit("import another account", func(s *story) { s.importedAs = (s.importedAs + 1) % logins }),
		newEdit("send or recall the offer", func(s *story) { flip(&s.onEdge) }),
		newEdit("add or delete a report", func(s *story) { flip(&s.reported) }),
	}, func(edit) bool { return random.IntN(2) == 0 })...)
	random.Shuffle(len(edits), func(i, j int) { edits[i], edits[j] = edits[j], edits[i] })
	return edits
}
