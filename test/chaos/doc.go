// Package chaos runs the built binary over three real clusters, and breaks things while its inputs are edited.
// docs/reliability.md says what is checked.
package chaos
