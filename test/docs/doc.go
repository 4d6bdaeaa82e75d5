// Package docs checks the documentation against the product: its manifests apply, its links resolve, and it covers every
// flag and reason.
package docs
