package registration_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

func summary(decisions []registration.Decision) (lines []string) {
	for _, d := range decisions {
		verb := "register"
		switch {
		case d.Candidate == nil:
			verb = "retire"
		case d.Err != nil:
			verb = string(refusal.ReasonOf(d.Err))
		}
		lines = append(lines, d.Source().String()+" "+verb)
	}
	slices.Sort(lines)
	return lines
}

func TestTheIncumbentWinsThenTheOlderThenTheName(t *testing.T) {
	s := compile(t, ``)
	young, old, twin := read(t, s, source("a", "demo", 1, 1)), read(t, s, source("c", "demo", 2, 9)), read(t, s, source("b", "demo", 3, 9))
	all := []*registration.Candidate{young, old, twin}
	assert.Equal(t, []string{"a/demo NameConflict", "b/demo register", "c/demo NameConflict"}, summary(registration.Plan(all, nil, noneFrozen)))

	incumbent, _ := write(t, registration.Decision{Candidate: young}, registration.Facts{})
	assert.Equal(t, []string{"a/demo register", "b/demo NameConflict", "c/demo NameConflict"},
		summary(registration.Plan(all, []*registration.Existing{incumbent}, noneFrozen)))
}

func TestOnlyASourceInTheSameNamespaceSucceeds(t *testing.T) {
	s := compile(t, ``)
	orphan, _ := write(t, registration.Decision{Candidate: read(t, s, source("a", "demo", 1, 1))}, registration.Facts{})
	plan := func(c *registration.Candidate) []string {
		return summary(registration.Plan([]*registration.Candidate{c}, []*registration.Existing{orphan}, noneFrozen))
	}
	assert.Equal(t, []string{"a/demo-kubeconfig register"}, plan(read(t, s, source("a", "demo-kubeconfig", 2, 0))))
	assert.Equal(t, []string{"a/demo retire", "b/demo NameConflict"}, plan(read(t, s, source("b", "demo", 2, 0))))
}

func TestNoSequenceOfSourcesGivesTwoClustersOneNameOrServer(t *testing.T) {
	s := compile(t, ``)
	rapid.Check(t, func(t *rapid.T) {
		sources := map[string]*registration.Candidate{}
		outputs := map[string]*registration.Existing{}
		for step := range rapid.IntRange(1, 20).Draw(t, "steps") {
			namespace := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace")
			name := rapid.SampledFrom([]string{"x", "x-kubeconfig", "y", "z"}).Draw(t, "name")
			if port := rapid.IntRange(0, 4).Draw(t, "port"); port == 0 {
				delete(sources, namespace+name)
			} else {
				sources[namespace+name] = read(t, s, source(namespace, name, port, step%3))
			}

			candidates, standing := slices.Collect(maps.Values(sources)), slices.Collect(maps.Values(outputs))
			decisions := registration.Plan(candidates, standing, noneFrozen)
			slices.Reverse(candidates)
			slices.Reverse(standing)
			require.Equal(t, summary(decisions), summary(registration.Plan(candidates, standing, noneFrozen)), "the order of the input matters")

			for _, d := range decisions {
				switch {
				case d.Candidate == nil && step%2 == 0:
					delete(outputs, d.Existing.Secret.Name)
				case d.Candidate != nil && d.Err == nil:
					written, _ := write(t, d, registration.Facts{})
					require.True(t, d.Existing != nil || outputs[written.Secret.Name] == nil, "a new registration overwrites another")
					outputs[written.Secret.Name] = written
				}
			}
			servers := map[string]bool{}
			for _, output := range outputs {
				require.False(t, servers[output.Server], fmt.Sprint("two clusters have ", output.Server))
				servers[output.Server] = true
			}
		}
	})
}

func TestClustersMaySwapAddresses(t *testing.T) {
	s := compile(t, ``)
	var standing []*registration.Existing
	for port, name := range []string{"x", "y", "z"} {
		output, _ := write(t, registration.Decision{Candidate: read(t, s, source("a", name, port+1, 0))}, registration.Facts{})
		standing = append(standing, output)
	}
	plan := func(x, y int) []string {
		return summary(registration.Plan([]*registration.Candidate{
			read(t, s, source("a", "x", x, 0)), read(t, s, source("a", "y", y, 0)), read(t, s, source("a", "z", 3, 0)),
		}, standing, noneFrozen))
	}
	assert.Equal(t, []string{"a/x register", "a/y register", "a/z register"}, plan(2, 1))
	assert.Equal(t, []string{"a/x DuplicateServer", "a/y DuplicateServer", "a/z register"}, plan(2, 3))
}

func TestAProjectsUserCannotAttractACredentialWithForgedMarkers(t *testing.T) {
	s := compile(t, ``)
	genuine := read(t, s, source("a", "prod", 1, 0))
	forged, _ := write(t, registration.Decision{Candidate: read(t, s, source("a", "prod", 2, 0))}, registration.Facts{})
	forged.Secret.Name, forged.Secret.Data["project"] = "cluster-127.0.0.1-42", []byte("theirs")
	assert.Equal(t, []string{"a/prod NameConflict"},
		summary(registration.Plan([]*registration.Candidate{genuine}, []*registration.Existing{forged}, noneFrozen)))
}
