// Package seeded fixes the seed of the property tests in a package that imports it. The flag -rapid.seed picks another.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // Declares the flag.
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
