// Package docs tests the manual against the product: its manifests apply, its links lead somewhere, and it leaves out no flag or reason.
package docs
