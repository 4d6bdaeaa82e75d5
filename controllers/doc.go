// Package controllers connects each kind of resource to the engine that serves it.
//
// Specs flow in from a mirror, which sees every version in order, a deleted
// resource's last one included. Statuses flow out through a reconciler, which the
// engine wakes when it has news.
package controllers
