// Package registration decides which kubeconfigs become which cluster Secrets. It does no I/O.
//
// There are three steps. A Synchronizer reads a source into Candidates, each on
// its own. Plan settles their claims to names and servers against each other
// and against the cluster Secrets that exist. Render makes a winner's Secret.
package registration
