// Package edge tests the edge syncer from the outside, against real API servers.
//
// Each test has its own edge name and namespace (see edgeEnv), on clusters that all tests share. It runs `kubeferry
// edge-sync` to write the edge's manifest, and runs the agent with only what that manifest provides. Outages are simulated
// by a proxy on loopback, so they affect no other test.
//
// The files named fixture_*_test.go hold shared helpers. Every other file tests one behaviour.
package edge
