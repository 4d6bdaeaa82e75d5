package registration

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Decision is what becomes of one candidate, one output, or the two together.
//
//	Candidate  Existing  Err
//	set        either    nil   register
//	set        either    set   refuse, and keep what exists
//	nil        set       nil   retire
type Decision struct {
	Candidate *Candidate
	Existing  *Existing
	Err       error
}

// Plan decides for every candidate, and for every registration among standing
// that is not frozen. frozen says of an owner that its outputs stay as they are.
// The result does not depend on the order of the input.
func Plan(candidates []*Candidate, standing []*Existing, frozen func(ownership.Owner) bool) []Decision {
	candidates = slices.SortedFunc(slices.Values(candidates), precedence)
	standing = slices.SortedFunc(slices.Values(standing), func(a, b *Existing) int {
		return cmp.Or(a.Secret.CreationTimestamp.Compare(b.Secret.CreationTimestamp.Time), cmp.Compare(a.Key().String(), b.Key().String()))
	})
	p := planner{held: map[Claim][]*Existing{}, won: map[Claim]*Candidate{}, unbound: map[*Existing]bool{}, bound: map[*Candidate][]*Existing{}}
	for _, s := range standing {
		for _, claim := range s.Claims() {
			p.held[claim] = append(p.held[claim], s)
		}
		p.unbound[s] = s.Ours && !frozen(s.Mark.Owner)
	}
	p.bind(candidates)
	p.findMovers(candidates)

	// Incumbents choose first. The refused come last, to learn whether their cluster is registered anyway.
	for _, turn := range []func(*Candidate) bool{
		func(c *Candidate) bool { return c.Err == nil && len(p.bound[c]) > 0 },
		func(c *Candidate) bool { return c.Err == nil && len(p.bound[c]) == 0 },
		func(c *Candidate) bool { return c.Err != nil },
	} {
		for _, c := range candidates {
			if turn(c) {
				p.decide(c)
			}
		}
	}
	for _, s := range standing {
		if p.unbound[s] {
			p.decisions = append(p.decisions, Decision{Existing: s})
		}
	}
	return p.decisions
}

type planner struct {
	held map[Claim][]*Existing
	won  map[Claim]*Candidate
	// unbound holds the registrations that no candidate has taken so far.
	unbound map[*Existing]bool
	bound   map[*Candidate][]*Existing
	// moving holds the registrations that give up their server in this plan.
	moving    map[*Existing]bool
	decisions []Decision
}

// bind pairs registrations with the candidates that they stand for, the surest match first.
func (p *planner) bind(candidates []*Candidate) {
	made := func(c *Candidate, s *Existing) bool { return s.Mark.Owner == c.Synchronizer.Owner }
	here := func(c *Candidate, s *Existing) bool { return s.Secret.Namespace == c.Synchronizer.Namespace }
	p.pair(candidates, bySource, func(c *Candidate, s *Existing) bool {
		return made(c, s) && (c.whole || here(c, s) && s.Record.Context == c.Entry.Context)
	})
	// The current context may be called anything from one version of a source to the next.
	p.pair(candidates, bySource, func(c *Candidate, s *Existing) bool {
		return made(c, s) && here(c, s) && c.Synchronizer.query.Contexts == nil
	})
	// A successor takes over what would otherwise be retired. It must come from
	// the same namespace, or anyone could inherit a cluster by guessing its name.
	p.pair(candidates, byName, func(c *Candidate, s *Existing) bool {
		return c.Err == nil && s.Mark.Source.Namespace == c.Source.Namespace && s.requested() == c.Cluster.Name
	})
	// After a change of spec.argocd.namespace, the old Secret stays until the new one exists.
	for _, c := range candidates {
		for _, s := range p.held[bySource(c)] {
			if len(p.bound[c]) == 0 && made(c, s) && !here(c, s) && (c.Synchronizer.query.Contexts == nil || s.Record.Context == c.Entry.Context) {
				p.unbound[s] = false
			}
		}
	}
}

// findMovers lets recreated clusters take each other's addresses, which neither could if it had to go first.
func (p *planner) findMovers(candidates []*Candidate) {
	p.moving = map[*Existing]bool{}
	var movers []*Candidate
	asked := map[Claim]bool{}
	for _, c := range candidates {
		if c.Err == nil && len(p.bound[c]) == 1 && !slices.Contains(p.held[byServer(c)], p.bound[c][0]) && !asked[byServer(c)] {
			asked[byServer(c)], p.moving[p.bound[c][0]] = true, true
			movers = append(movers, c)
		}
	}
	for settled := false; !settled; {
		settled = true
		for _, c := range movers {
			if p.moving[p.bound[c][0]] && slices.ContainsFunc(p.held[byServer(c)], func(s *Existing) bool { return !p.moving[s] }) {
				p.moving[p.bound[c][0]], settled = false, false
			}
		}
	}
}

func bySource(c *Candidate) Claim { return SourceClaim(c.Source) }
func byName(c *Candidate) Claim   { return nameClaim(c.Synchronizer.Namespace, c.Cluster.Name) }
func byServer(c *Candidate) Claim { return serverClaim(c.Synchronizer.Namespace, c.Cluster.Server) }

func (p *planner) pair(candidates []*Candidate, among func(*Candidate) Claim, match func(*Candidate, *Existing) bool) {
	for _, c := range candidates {
		for _, s := range p.held[among(c)] {
			if p.unbound[s] && (c.whole || len(p.bound[c]) == 0) && match(c, s) {
				p.unbound[s] = false
				if c.trusts(s) {
					p.bound[c] = append(p.bound[c], s)
				}
			}
		}
	}
}

// trusts guards against the users of an Argo CD project, who can create a cluster
// Secret with any markers, though not under a name of their choice. A credential
// written into one whose project stayed would be theirs.
func (c *Candidate) trusts(s *Existing) bool {
	projectStays := c.Cluster.Project == "" && argocd.HasProject(s.Secret, s.Mark.Keys...)
	return c.Err != nil || !projectStays || s.Key() == c.Output() || c.Synchronizer.Resource.Spec.Adopt
}

func (p *planner) decide(c *Candidate) {
	if len(p.bound[c]) == 0 {
		existing, err := p.admit(c)
		p.record(Decision{Candidate: c, Existing: existing, Err: err})
	}
	for _, existing := range p.bound[c] {
		err := c.Err
		if err == nil && !p.moving[existing] && !slices.Contains(p.held[byServer(c)], existing) {
			err = p.serverFree(c)
		}
		p.record(Decision{Candidate: c, Existing: existing, Err: err})
	}
}

func (p *planner) record(d Decision) {
	if c := d.Candidate; d.Err == nil {
		p.won[byServer(c)] = c
		if d.Existing == nil {
			p.won[byName(c)] = c
		}
	}
	p.decisions = append(p.decisions, d)
}

// admit judges a candidate that has no registration. It returns the Secret to adopt, if any.
func (p *planner) admit(c *Candidate) (*Existing, error) {
	if c.Cluster.Server != "" {
		if s := p.adoptable(c); s != nil {
			return s, nil
		}
		// A second Secret for a registered cluster is no problem, whatever else is wrong with it.
		if err := p.serverFree(c); err != nil {
			return nil, err
		}
	}
	if c.Err != nil {
		return nil, c.Err
	}
	return nil, p.nameFree(c)
}

func (p *planner) adoptable(c *Candidate) *Existing {
	holders := p.held[byServer(c)]
	if c.Err != nil || !c.Synchronizer.Resource.Spec.Adopt || len(holders) != 1 || p.won[byServer(c)] != nil {
		return nil
	}
	if _, marked := ownership.Read(holders[0].Secret); marked {
		return nil
	}
	return holders[0]
}

func (p *planner) serverFree(c *Candidate) error {
	remedy := "nothing needs doing if they are the same cluster"
	holder := p.holder(byServer(c))
	if holders := p.held[byServer(c)]; len(holders) > 0 {
		switch mark, marked := ownership.Read(holders[0].Secret); {
		case !marked:
			remedy = "delete that Secret, or set spec.adopt to take it over"
		case !holders[0].Ours && mark.Output == v1alpha1.OutputCluster:
			remedy = fmt.Sprintf("it belongs to the kubeferry installation %q, so remove it there", mark.Installation)
		}
	}
	if holder == "" {
		return nil
	}
	return refusal.New(v1alpha1.ReasonDuplicateServer, "Secret %s: the server %s is already that of %s; %s", c.Source, c.Cluster.Server, holder, remedy)
}

func (p *planner) nameFree(c *Candidate) error {
	if squatters := p.held[SecretClaim(c.Output())]; len(squatters) > 0 && squatters[0].Server == "" {
		return refusal.New(v1alpha1.ReasonConflict,
			"Secret %s: %s exists and is no cluster Secret; delete it, or choose another name in spec.cluster.name", c.Source, squatters[0])
	}
	holder := cmp.Or(p.holder(byName(c)), p.holder(SecretClaim(c.Output())))
	if c.Cluster.Name == v1alpha1.InCluster {
		holder = "the local cluster"
	}
	if holder == "" {
		return nil
	}
	return refusal.New(v1alpha1.ReasonNameConflict,
		"Secret %s: the name %q is taken by %s; rename one of them, or tell them apart in spec.cluster.name", c.Source, c.Cluster.Name, holder)
}

// holder names whoever has a claim. It is empty if the claim is free.
func (p *planner) holder(claim Claim) string {
	if holders := p.held[claim]; len(holders) > 0 {
		return holders[0].String()
	}
	if winner := p.won[claim]; winner != nil {
		// Worded as it will be once it is written, so that the message does not change.
		return (&Existing{Secret: winner.newSecret(), Ours: true, Mark: ownership.Mark{Source: winner.Source}}).String()
	}
	return ""
}

// Owner returns the synchronizer that the decision is reported to.
func (d Decision) Owner() ownership.Owner {
	if d.Candidate != nil {
		return d.Candidate.Synchronizer.Owner
	}
	return d.Existing.Mark.Owner
}

// Source returns the kubeconfig Secret that the decision is about.
func (d Decision) Source() types.NamespacedName {
	if d.Candidate != nil {
		return d.Candidate.Source
	}
	return d.Existing.Mark.Source
}
