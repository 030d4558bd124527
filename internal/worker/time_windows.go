package worker

import (
	"syscall"
	"time"
)

// processorTime is how much this process has used.
func processorTime() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess()                               // it never fails
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user) // nor does this, for the process itself
	return length(kernel) + length(user)
}

// length reads a time that counts steps of 100 ns.
func length(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
}
