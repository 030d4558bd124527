//go:build unix && !linux

package localpg

import "syscall"

// inheritedHome is empty, because this system has no path for an inherited folder.
const inheritedHome = ""

// stopWithParent has no kernel support here, so the next start stops the orphan.
func stopWithParent(*syscall.SysProcAttr) {}
