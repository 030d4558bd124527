package worker

import (
	"syscall"
	"time"
)

// processorTime returns the processor time that this process has used.
func processorTime() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess()                               // it never fails
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user) // nor does this, for the process itself
	return durationOf(kernel) + durationOf(user)
}

// durationOf converts a Filetime, which counts steps of 100 ns, to a duration.
func durationOf(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
}
