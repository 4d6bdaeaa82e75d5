package process

import (
	"os"
	"os/exec"
	"syscall"
)

// tieToParent has the kernel kill the child when this process dies. A group of
// its own keeps Ctrl-C from the child, so that the parent can end things in order.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

func kill(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
