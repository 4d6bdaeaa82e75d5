// Package install tests the ways to get, upgrade and remove kubeferry: the
// chart, the files of `make dist`, and the outputs that earlier versions left.
package install
