// Package chaos runs the built binary against three real clusters, and injects faults while its inputs are edited.
// docs/reliability.md lists the faults and the checks.
package chaos
