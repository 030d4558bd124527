package worker

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// The pools of the process.
var (
	smallPool = &pool{size: smallWorkers(1), idleTimeout: 30 * time.Second}
	largePool = &pool{size: 1, idleTimeout: 3 * time.Second, keepSlotFor: 10 * time.Millisecond}
)

// smallWorkers is three more than can run in parallel. Slow programs must leave one slot free, and two more keep the
// processors busy while jobs and results are handed over.
func smallWorkers(scale int) int { return min(runtime.GOMAXPROCS(0), 3*scale) + 3 }

// Scale multiplies the default number of workers by times, as far as there are processors for them.
func Scale(times int) {
	times = max(times, 1)
	smallPool.resize(smallWorkers(times))
	largePool.resize(min(times, runtime.GOMAXPROCS(0)))
}

// A pool has a fixed number of slots, each for one worker.
//
// Programs are served round-robin, so one with many lanes does not keep the others waiting. The last
// free slot is not given to a program that is slow or already has a slot, so that fast ones keep their rate.
type pool struct {
	// idleTimeout is how long a worker waits for its next job before it is stopped.
	idleTimeout time.Duration
	// keepSlotFor is how long a slot is kept for another job with the same body, which its worker has already parsed.
	keepSlotFor time.Duration

	mu         sync.Mutex
	size, busy int
	idle       []*process
	// waiting has the programs that wait for a slot. The first is served next.
	waiting []*waitingProgram
	// running has the program of each job that has a slot.
	running []*Program
	// kept has the timers of the slots that are kept for a body, by the body's id.
	kept map[uint64]*time.Timer
}

// A waitingProgram is one program and its waiting callers, oldest first.
type waitingProgram struct {
	program *Program
	callers []chan struct{}
}

func (p *pool) resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = size
	p.grant()
}

// acquire waits for a slot. Unless it fails, the caller must call release.
func (p *pool) acquire(ctx context.Context, program *Program, body uint64) error {
	granted := make(chan struct{})
	p.mu.Lock()
	taken := p.takeKeptSlot(program, body)
	if taken {
		p.mu.Unlock()
		return nil
	}
	i := slices.IndexFunc(p.waiting, func(t *waitingProgram) bool { return t.program == program })
	if i < 0 {
		i = len(p.waiting)
		p.waiting = append(p.waiting, &waitingProgram{program: program})
	}
	mine := p.waiting[i]
	mine.callers = append(mine.callers, granted)
	p.grant()
	p.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(mine.callers, granted); i >= 0 {
		mine.callers = slices.Delete(mine.callers, i, i+1)
		p.waiting = slices.DeleteFunc(p.waiting, func(t *waitingProgram) bool { return len(t.callers) == 0 })
	} else {
		// The slot was granted just as ctx ended.
		p.removeRunning(program)
		p.busy--
		p.grant()
	}
	return ctx.Err()
}

// takeKeptSlot gives program the slot that is kept for body, and reports whether there was one. The caller holds p.mu.
func (p *pool) takeKeptSlot(program *Program, body uint64) bool {
	timer := p.kept[body]
	if timer == nil {
		return false
	}
	stopped := timer.Stop()
	if !stopped {
		return false // the timer has fired, and will free the slot
	}
	delete(p.kept, body)
	p.running = append(p.running, program)
	return true
}

// grant gives the free slots to waiting callers. The caller holds p.mu.
func (p *pool) grant() {
	for p.busy < p.size {
		isLastSlot := p.size > 1 && p.busy == p.size-1
		i := slices.IndexFunc(p.waiting, func(t *waitingProgram) bool {
			if !isLastSlot {
				return true
			}
			return !t.program.slow.Load() && !slices.Contains(p.running, t.program)
		})
		if i < 0 {
			return
		}
		next := p.waiting[i]
		p.waiting = slices.Delete(p.waiting, i, i+1)
		p.busy++
		p.running = append(p.running, next.program)
		close(next.callers[0])
		next.callers = next.callers[1:]
		if len(next.callers) > 0 {
			p.waiting = append(p.waiting, next)
		}
	}
}

func (p *pool) removeRunning(program *Program) {
	i := slices.Index(p.running, program)
	p.running = slices.Delete(p.running, i, i+1)
}

// isBusy reports whether any job has a slot.
func (p *pool) isBusy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.running) > 0
}

// hasBody reports whether an idle worker has the body with this id.
func (p *pool) hasBody(body uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return body != 0 && slices.ContainsFunc(p.idle, func(w *process) bool { return w.bodyID == body })
}

// takeWorker returns a worker for a caller that has a slot. It prefers one that already
// has the body. If fresh is set, it starts a new worker.
func (p *pool) takeWorker(ctx context.Context, memory devices.Size, body uint64, fresh bool) (*process, error) {
	p.mu.Lock()
	i := slices.IndexFunc(p.idle, func(w *process) bool { return body != 0 && w.bodyID == body })
	if i < 0 {
		i = len(p.idle) - 1
	}
	if i < 0 {
		p.mu.Unlock()
		return start(ctx, memory)
	}
	w := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	p.mu.Unlock()

	if fresh || w.memory != memory {
		w.stop()
		return start(ctx, memory)
	}
	return w, nil
}

// release frees a slot. Unless w is nil, it also adds w to the idle workers.
func (p *pool) release(program *Program, w *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeRunning(program)
	if w != nil {
		if w.idleTimer == nil {
			w.idleTimer = time.AfterFunc(p.idleTimeout, func() { p.stopIdle(w) })
		} else {
			w.idleTimer.Reset(p.idleTimeout)
		}
		p.idle = append(p.idle, w)
	}
	if p.keepSlotFor > 0 && w != nil && w.bodyID != 0 && p.kept[w.bodyID] == nil {
		p.keepSlot(w.bodyID)
		return
	}
	p.busy--
	p.grant()
}

// keepSlot frees a slot after p.keepSlotFor, unless a job with the same body takes it first.
func (p *pool) keepSlot(body uint64) {
	if p.kept == nil {
		p.kept = map[uint64]*time.Timer{}
	}
	p.kept[body] = time.AfterFunc(p.keepSlotFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.kept, body)
		p.busy--
		p.grant()
	})
}

// stopIdle stops an idle worker, unless a job has taken it in the meantime.
func (p *pool) stopIdle(w *process) {
	p.mu.Lock()
	i := slices.Index(p.idle, w)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		w.stop()
	}
}
