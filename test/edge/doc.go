// Package edge tests the edge syncer from the outside, against real API servers.
//
// Each test is a site: an edge name and a namespace of its own, on clusters that all tests share. The built
// binary's edge-sync writes the site's manifest, and its agent runs with nothing but what that manifest holds.
// Outages are played by a proxy on loopback, so that they disturb no other test.
//
// The files named fixture_*_test.go hold what the tests have in common. Every other file tests one behaviour.
package edge
