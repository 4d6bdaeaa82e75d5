//go:build !linux

package process

import (
	"os"
	"os/exec"
)

// tieToParent leaves the child in this process's group, where Ctrl-C reaches it:
// only Linux has a signal for the death of a parent.
func tieToParent(*exec.Cmd) {}

func kill(p *os.Process) { _ = p.Kill() }
