// Package kubeconfig finds a cluster's address and credential in a Secret, and vets them.
//
// [Claims] tells cheaply whether a Secret is worth keeping, [Find] gives an
// [Entry] for each chosen context, and [Entry.Vet] says whether it is safe to use.
//
// A kubeconfig is untrusted input. This package opens no file, runs no program
// and makes no connection, and its errors never hold a secret value. Each of
// them, Vet's included, starts by naming the Secret.
package kubeconfig
