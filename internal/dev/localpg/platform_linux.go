package localpg

import "syscall"

// inheritedHome is a child's path to the folder that it inherits as its first
// extra file. It works even if the child may not enter the parent folders.
const inheritedHome = "/proc/self/fd/3"

// stopWithParent makes the kernel ask the child for a fast shutdown when the
// thread that started it ends.
func stopWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGINT }
