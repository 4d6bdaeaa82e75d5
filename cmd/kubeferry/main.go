// Command kubeferry is the operator and its command line.
package main

import (
	"os"

	"kubeferry.dev/kubeferry/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
