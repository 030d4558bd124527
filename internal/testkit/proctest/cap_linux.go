package proctest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// MemoryCap is the memory that must be enough for a node with default settings.
const MemoryCap = 1 << 30

// A Cap limits a process and its children to [MemoryCap], as a container would, and needs no privilege.
type Cap struct{ peak atomic.Int64 }

// Cap sets the kernel's data limit of the process, and of each child, to [MemoryCap].
// It also kills the process if their total resident memory exceeds that.
// The binary must have no race detector: see [BuildWithoutRace].
func (p *Process) Cap() (*Cap, error) {
	pid := p.Cmd.Process.Pid
	if err := unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: MemoryCap, Max: MemoryCap}, nil); err != nil {
		return nil, err
	}
	c := new(Cap)
	go func() {
		tick := time.Tick(10 * time.Millisecond)
		for {
			select {
			case <-p.Exited:
				return
			case <-tick:
			}
			used := resident(pid)
			for _, child := range p.Children() {
				used += resident(child)
			}
			c.peak.Store(max(c.peak.Load(), used))
			if used > MemoryCap {
				p.Kill()
			}
		}
	}()
	return c, nil
}

// Peak returns the most resident memory that was seen, in bytes.
func (c *Cap) Peak() int64 { return c.peak.Load() }

// Exceeded reports whether the process was killed for exceeding the cap.
func (c *Cap) Exceeded() bool { return c.Peak() > MemoryCap }

// Children returns the ids of the processes that p has started, and that still run.
func (p *Process) Children() (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Cmd.Process.Pid)) // the pattern is valid
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(text)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// resident returns a process's resident memory without the executable file, which
// all of its processes share. It is 0 for a process that has ended.
func resident(pid int) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	var size, pages, shared int64
	_, _ = fmt.Sscan(string(text), &size, &pages, &shared)
	return (pages - shared) * int64(os.Getpagesize())
}
