// Package manifest reads YAML and JSON as people and their tools save it.
//
// Input is untrusted and may hold secrets: the work done is bounded, and no
// error quotes it.
package manifest
