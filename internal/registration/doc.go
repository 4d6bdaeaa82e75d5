// Package registration decides which kubeconfigs become which Argo CD cluster Secrets. It does no I/O.
//
// Compile validates a SecretSynchronizer. Synchronizer.Read turns one source Secret into Candidates, without looking at
// any other. Decide compares the candidates with each other and with the Secrets that exist, and returns the changes.
package registration
