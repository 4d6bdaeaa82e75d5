// Package explain answers `kubeferry status`, `explain` and `diff`, in three steps.
//
// A reader lists the hub with the user's own rights, and fills a snapshot (read.go). The operator's own decision code is
// run on that snapshot (decide.go). The other files put those decisions, and the resources' statuses, into words.
//
// diff lays a file over what it has read, and runs the decisions in memory until they ask for no more writes (simulation.go).
//
// A current status entry is trusted, because only the operator knows of probes and failed writes.
// What the user may not read becomes a note, and is never treated as absent. Nothing is written.
package explain
