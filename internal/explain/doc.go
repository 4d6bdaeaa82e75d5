// Package explain answers `kubeferry status` and `kubeferry explain`, in three steps.
//
// A reader lists the hub with the user's own rights, and fills a snapshot (read.go). The operator's own decision code is
// run on that snapshot (decide.go). The other files put those decisions, and the resources' statuses, into words.
//
// A current status entry is trusted, because only the operator knows of probes and failed writes.
// What the user may not read becomes a note, and is never treated as absent. Nothing is written.
package explain
