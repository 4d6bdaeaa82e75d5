package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// The clusters. east is registered with a copy of its credential, and west with a ServiceAccount token that the operator
// requests. west is also an edge of the hub.
const (
	hub = iota
	east
	west
	clusterCount
)

var clusterNames = [clusterCount]string{"in-cluster", "east", "west"}

const (
	teams = 3
	// accountCount is the number of ServiceAccounts that a rotated kubeconfig cycles through.
	accountCount = 3
	// unchangingCopies is the number of copies in each cluster that take turns at being deleted. If the same one were
	// deleted in every step, the operator would take the test for a rival, and wait longer each time.
	unchangingCopies = 3
)

// desiredState is everything that the users have asked for at one moment. Both the inputs and the expected outputs are
// computed from it.
type desiredState struct {
	// revision appears in the data and the labels of the sources.
	revision int
	// region is a label of the kubeconfigs' namespace. team is a label of east's Cluster API Cluster.
	region, team int
	ownerMissing bool // That Cluster does not exist.

	// member says which team namespaces have the label "colour". colour is that label's value, and accepted holds the values
	// that the rules select.
	member   [clusterCount][teams]bool
	colour   int
	accepted [2]int

	extraKubeconfig bool // A third kubeconfig exists.
	backup          bool // The cluster Secrets are also copied to west.
	westIsProd      bool
	settings        bool // The rule for clusters in prod exists.
	granted         bool // The grant allows the namespace tenant to pull the Secret database.
	imported        bool
	importedAs      int
	offerOnEdge     bool // The ConfigMap offer is labelled for the edge.
	weeklyReport    bool // The ConfigMap reports/weekly exists on the edge.
	pricesEntry     int  // Which of two entries of the EdgeSyncConfig selects the ConfigMap prices.
}

func initialState() desiredState {
	s := desiredState{extraKubeconfig: true, backup: true, westIsProd: true, settings: true, granted: true, imported: true, offerOnEdge: true, weeklyReport: true}
	for cluster := range s.member {
		s.member[cluster] = [teams]bool{true, true, false}
	}
	return s
}

// edit is one user action. Its changes are applied in order, without waiting in between.
type edit struct {
	name    string
	changes []func(*desiredState)
}

func newEdit(name string, changes ...func(*desiredState)) edit { return edit{name, changes} }

func flip(b *bool) { *b = !*b }

var (
	rotateSources        = newEdit("rotate every source", func(s *desiredState) { s.revision++ })
	importAnotherAccount = newEdit("import another account", func(s *desiredState) { s.importedAs = (s.importedAs + 1) % accountCount })
)

// randomEdits returns the edits of one step. No edit is repeated, because undoing a change could hide a missed watch event.
func randomEdits(random *rand.Rand) []edit {
	// These edits are always made. Together they depend on every watch.
	edits := []edit{
		rotateSources,
		newEdit("relabel the owner", func(s *desiredState) { s.team++ }),
		newEdit("select or deselect team-0", func(s *desiredState) {
			for cluster := range s.member {
				flip(&s.member[cluster][0])
			}
		}),
		// Every copy stays selected throughout this edit. A copy can only look unselected if one watch lags behind another.
		newEdit("widen the selectors, relabel the namespaces, and narrow the selectors",
			func(s *desiredState) { s.accepted[1]++ }, func(s *desiredState) { s.colour++ }, func(s *desiredState) { s.accepted[0]++ }),
		newEdit("move prices to the other entry", func(s *desiredState) { s.pricesEntry = 1 - s.pricesEntry }),
	}
	cluster := random.IntN(clusterCount)
	edits = append(edits, slices.DeleteFunc([]edit{
		newEdit(fmt.Sprintf("select or deselect team-2 in %s", clusterNames[cluster]), func(s *desiredState) { flip(&s.member[cluster][2]) }),
		newEdit("relabel the kubeconfigs' namespace", func(s *desiredState) { s.region++ }),
		newEdit("add or delete a kubeconfig", func(s *desiredState) { flip(&s.extraKubeconfig) }),
		newEdit("change replicateTo", func(s *desiredState) { flip(&s.backup) }),
		newEdit("relabel west", func(s *desiredState) { flip(&s.westIsProd) }),
		newEdit("add or delete a rule", func(s *desiredState) { flip(&s.settings) }),
		newEdit("give or withdraw the grant", func(s *desiredState) { flip(&s.granted) }),
		newEdit("add or delete the import", func(s *desiredState) { flip(&s.imported) }),
		importAnotherAccount,
		newEdit("label or unlabel the ConfigMap offer", func(s *desiredState) { flip(&s.offerOnEdge) }),
		newEdit("add or delete a report", func(s *desiredState) { flip(&s.weeklyReport) }),
	}, func(edit) bool { return random.IntN(2) == 0 })...)
	random.Shuffle(len(edits), func(i, j int) { edits[i], edits[j] = edits[j], edits[i] })
	return edits
}
