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
	small = &pool{size: smallWorkers(1), idleLife: 30 * time.Second}
	large = &pool{size: 1, idleLife: 3 * time.Second, linger: 10 * time.Millisecond}
)

// smallWorkers is one more than can work at once, since slow programs leave one free.
func smallWorkers(scale int) int { return min(runtime.GOMAXPROCS(0), 3*scale) + 1 }

// Scale allows so many times the default number of workers, as far as there are processors for them.
func Scale(times int) {
	times = max(times, 1)
	small.resize(smallWorkers(times))
	large.resize(min(times, runtime.GOMAXPROCS(0)))
}

// A pool has a fixed number of slots, each for one worker.
//
// Programs take turns, so one with many lanes does not keep the others waiting.
// The last slot is not for one that is slow or has a slot already, so the quick ones keep their rate.
type pool struct {
	// idleLife is how long a worker waits for its next job.
	idleLife time.Duration
	// linger is how long a slot is kept for the next job with the same body, which its worker has parsed.
	linger time.Duration

	mu         sync.Mutex
	size, busy int
	idle       []*process
	// turns has the programs that wait, in the order that they will be served.
	turns []*turn
	// holders has the program of each job with a slot, and kept the slots that linger, by their bodies.
	holders []*Program
	kept    map[uint64]*time.Timer
}

// A turn is one program's callers, in the order that they came.
type turn struct {
	program *Program
	callers []chan struct{}
}

func (p *pool) resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = size
	p.grant()
}

// acquire waits for a slot. Unless it fails, the caller must release that.
func (p *pool) acquire(ctx context.Context, program *Program, body uint64) error {
	granted := make(chan struct{})
	p.mu.Lock()
	if timer := p.kept[body]; timer != nil && timer.Stop() {
		delete(p.kept, body)
		p.holders = append(p.holders, program)
		p.mu.Unlock()
		return nil
	}
	i := slices.IndexFunc(p.turns, func(t *turn) bool { return t.program == program })
	if i < 0 {
		i, p.turns = len(p.turns), append(p.turns, &turn{program: program})
	}
	mine := p.turns[i]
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
		p.turns = slices.DeleteFunc(p.turns, func(t *turn) bool { return len(t.callers) == 0 })
	} else {
		p.leave(program)
		p.busy--
		p.grant()
	}
	return ctx.Err()
}

func (p *pool) grant() {
	for p.busy < p.size {
		last := p.size > 1 && p.busy == p.size-1
		i := slices.IndexFunc(p.turns, func(t *turn) bool {
			return !last || !t.program.slow.Load() && !slices.Contains(p.holders, t.program)
		})
		if i < 0 {
			return
		}
		next := p.turns[i]
		p.turns = slices.Delete(p.turns, i, i+1)
		p.busy++
		p.holders = append(p.holders, next.program)
		close(next.callers[0])
		next.callers = next.callers[1:]
		if len(next.callers) > 0 {
			p.turns = append(p.turns, next)
		}
	}
}

func (p *pool) leave(program *Program) {
	i := slices.Index(p.holders, program)
	p.holders = slices.Delete(p.holders, i, i+1)
}

// has reports whether an idle worker has a body.
func (p *pool) has(body uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return body != 0 && slices.ContainsFunc(p.idle, func(w *process) bool { return w.body == body })
}

// take returns a worker for a caller who has a slot. It prefers one that has the body already, unless it is to be fresh.
func (p *pool) take(ctx context.Context, memory devices.Size, body uint64, fresh bool) (*process, error) {
	p.mu.Lock()
	i := slices.IndexFunc(p.idle, func(w *process) bool { return body != 0 && w.body == body })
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
		w.end()
		return start(ctx, memory)
	}
	return w, nil
}

// release gives a slot back, with its worker unless that is nil.
func (p *pool) release(program *Program, w *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leave(program)
	if w != nil {
		if w.idle == nil {
			w.idle = time.AfterFunc(p.idleLife, func() { p.retire(w) })
		} else {
			w.idle.Reset(p.idleLife)
		}
		p.idle = append(p.idle, w)
	}
	if p.linger > 0 && w != nil && w.body != 0 && p.kept[w.body] == nil {
		p.keep(w.body)
		return
	}
	p.busy--
	p.grant()
}

// keep frees a slot after the pool's linger, unless a job with the body takes it first.
func (p *pool) keep(body uint64) {
	if p.kept == nil {
		p.kept = map[uint64]*time.Timer{}
	}
	p.kept[body] = time.AfterFunc(p.linger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.kept, body)
		p.busy--
		p.grant()
	})
}

// retire ends a worker, unless it has been taken meanwhile.
func (p *pool) retire(w *process) {
	p.mu.Lock()
	i := slices.Index(p.idle, w)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		w.end()
	}
}
