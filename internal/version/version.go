// Package version reports the version of this binary.
package version

import "runtime/debug"

// Version is set with the linker's -X flag. Use String to read it.
var Version string

// String returns the version given to the linker, or else the one that Go
// recorded from the module or the git checkout, or else "devel".
func String() string {
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
