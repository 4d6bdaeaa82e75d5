// Package version says which kubeferry this is.
package version

import (
	"runtime/debug"
)

// version is set by -ldflags "-X kubeferry.dev/kubeferry/internal/version.version=v1.2.3".
var version string

// String returns the version given to the linker, or else the one that Go
// recorded from the module or the git checkout, or else "devel".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
