// Package kubeconfig finds a cluster's address and credential in a Secret, and validates them.
//
// [Detect] is a cheap test of whether a Secret may hold a kubeconfig. [Find] returns an [Entry] for each selected
// context, and [Entry.Validate] checks that it is safe to use.
//
// A kubeconfig is untrusted input. This package opens no file, runs no program and makes no connection. Every error
// starts with the name of the Secret, and none contains a secret value.
package kubeconfig
