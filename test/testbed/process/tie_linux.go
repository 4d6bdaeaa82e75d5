package process

import (
	"os"
	"os/exec"
	"syscall"
)

// tieToParent makes the kernel kill the child when this process dies. The child gets its own process group, so Ctrl-C only
// reaches the parent, which can then stop its children in order.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

func kill(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
