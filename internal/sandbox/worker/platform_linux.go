package worker

import (
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"github.com/sluice-engine/sluice/devices"
)

// executable is the running program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// awaitInput waits a moment for standard input, without telling Go's scheduler. After a read that blocks, the
// scheduler's monitor wakes every 20 µs for a while, which costs a busy worker over a tenth of its processor time.
// The wait is short, because a garbage collection cannot start during it.
func awaitInput() {
	const readable = 0x1 // POLLIN
	input := struct {
		file            int32
		wanted, present int16
	}{file: int32(syscall.Stdin), wanted: readable}
	timeout := syscall.NsecToTimespec(int64(checkInterval))
	// Whatever the result, an ordinary read follows.
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&input)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
}

// setKernelLimits adds kernel limits, because the guard can be late. If the system refuses them, only the guard applies.
func setKernelLimits(limit devices.Size) {
	// If memory runs out anyway, the kernel should kill a worker and not the node.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	if mayHaveRaceDetector() {
		return
	}
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) != nil {
		return
	}
	// The kernel also counts the threads' stacks, and address space that the heap has released.
	data.Cur = min(data.Cur, uint64(limit+limit/2+192*devices.MB))
	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &data)
}

// mayHaveRaceDetector reports whether the system's view of memory is of no use. The race detector maps several times
// the memory that it watches.
var mayHaveRaceDetector = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return !ok || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
})

// residentLimit returns the resident memory above which a worker with a limit is killed.
func residentLimit(limit devices.Size) devices.Size {
	if mayHaveRaceDetector() {
		return math.MaxInt64
	}
	const besidesJob = 48 * devices.MB
	return limit + besidesJob
}

// residentMemory returns the memory that a process has for itself, or 0 if that is unknown.
func residentMemory(pid int) devices.Size {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm") // the process may have ended
	var mapped, resident, shared int
	_, _ = fmt.Sscan(string(text), &mapped, &resident, &shared)
	return devices.Size((resident - shared) * os.Getpagesize())
}
