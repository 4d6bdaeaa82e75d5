// Package replication decides which copies should exist, and what they hold. It does no I/O.
//
// A Rule asks for copies, and a Source is a rule together with one object that it copies.
// A Destination is a name in a namespace of a cluster. Decider.Decide takes one destination and
// the sources that may want it, and returns the one write that is due there. The operator,
// --dry-run and explain all call it, and differ only in where the input comes from.
package replication
