package worker

import (
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A worker's guard cannot run while a garbage collection waits for the job to stop. One large copy does not stop, and can
// fill hundreds of megabytes meanwhile. So the parent watches a long job's resident memory too.

const watchInterval = 5 * time.Millisecond

// A memoryWatch kills a worker whose resident memory is above its limit.
type memoryWatch struct {
	process *process
	limit   devices.Size

	mu       sync.Mutex
	timer    *time.Timer
	stopped  bool
	exceeded bool
}

func watchMemory(p *process, limit devices.Size) *memoryWatch {
	w := &memoryWatch{process: p, limit: limit}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(watchInterval, w.check)
	return w
}

func (w *memoryWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	if residentMemory(w.process.command.Process.Pid) <= w.limit {
		w.timer.Reset(watchInterval)
		return
	}
	w.exceeded = true
	w.process.kill()
}

// stop ends the watch, and reports whether it has killed the worker.
func (w *memoryWatch) stop() (exceeded bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	return w.exceeded
}
