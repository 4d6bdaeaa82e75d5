// Package e2e tests the built binary from the outside, against real API servers and under the shipped RBAC.
//
// Starting a control plane takes seconds, so most tests run in parallel on one shared hub with one shared operator, each in
// its own namespaces (see testEnv). A test only starts its own hub if it would disturb the others, for example by stopping
// the operator or destroying a cluster.
//
// The files named fixture_*_test.go hold shared helpers. Every other file tests one behaviour.
package e2e
