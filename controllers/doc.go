// Package controllers connects each kind of kubeferry's API to its engine: the registrar, the replicator or the importer.
//
// The engines write the outputs. A controller only passes each new or deleted spec on to its engine, and writes the status.
// Specs come from a mirror, not from a reconciler, because a mirror sees every version in order, including the last one of
// a deleted resource. An engine calls Set.Wake when a status may have changed.
package controllers
