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

// A Cap holds a process and its children to a limit of memory, as a container would, and needs no privilege.
type Cap struct{ peak atomic.Int64 }

// Cap has the kernel refuse the process, and each child, more than limit bytes
// of data. It kills the process if their resident memory together passes the limit.
func (p *Process) Cap(limit int64) (*Cap, error) {
	pid := p.Cmd.Process.Pid
	if err := unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: uint64(limit), Max: uint64(limit)}, nil); err != nil {
		return nil, err
	}
	c := new(Cap)
	go func() {
		for tick := time.Tick(10 * time.Millisecond); ; {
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
			if used > limit {
				p.Kill()
			}
		}
	}()
	return c, nil
}

// Peak returns the most resident memory that was seen, in bytes.
func (c *Cap) Peak() int64 { return c.peak.Load() }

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

// resident leaves out the program's own file, which all of its processes share. It is 0 for a process that has ended.
func resident(pid int) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	var size, pages, shared int64
	_, _ = fmt.Sscan(string(text), &size, &pages, &shared)
	return (pages - shared) * int64(os.Getpagesize())
}
