// Package explain answers `kubeferry status` and `kubeferry explain`.
//
// It reads the hub with the user's own rights, and writes nothing. A current
// status entry is believed, since only the operator knows of probes and failed
// writes. What no entry covers is worked out with the operator's own functions.
// Whatever the user may not read becomes a note, and is never taken for absent.
package explain
