// Package e2e tests the built binary from the outside, against real API servers and under the shipped RBAC.
//
// A control plane costs seconds, so most tests play a scene: a few namespaces of their own on one
// shared hub with one shared operator, in parallel with the others. Only a test that would disturb
// the others, by stopping the operator or destroying a cluster, starts its own.
//
// The files named fixture_*_test.go hold what the tests have in common. Every other file tests one behaviour.
package e2e
