package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
)

const (
	// smallMemory is the memory limit of a small worker, unless the job's limit is lower or far higher.
	smallMemory = 32 * devices.MB
	// slowJob is the processor time above which a program counts as slow, until its next job.
	slowJob = 20 * time.Millisecond
	// maxKills is how many new workers may be killed from outside during one job.
	maxKills = 5
)

// restartBackoff is the wait before a new worker replaces one that was killed.
var restartBackoff = backoff.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}

// The errors for the limits that a job can exceed. Any other error of [Run] is not caused by the job.
var (
	ErrMemory = errors.New("the program needed too much memory")
	ErrTime   = errors.New("the program needed too much time")
	ErrOutput = errors.New("the program's output is too large")
	// ErrKilled means that the system killed one large worker after another. It does that when it has less memory than the limit.
	ErrKilled = errors.New("the system killed the program again and again")
)

// A Program is the source code that jobs run. The workers serve programs round-robin.
type Program struct {
	Source
	slow atomic.Bool
}

// A Job is one run of a program.
type Job struct {
	Program *Program
	Input
	Body []byte
	// BodyID, unless 0, is the same for jobs with the same Body, which a worker then parses once.
	BodyID uint64
	// Needs is the memory that the job is known to need. A job that needs much goes directly to a large worker.
	Needs devices.Size
	// EarlierOutput is the output of the same caller's earlier jobs, which counts towards [MaxOutput].
	EarlierOutput devices.Size
	// Memory and Time are the job's limits. Time is processor time.
	Memory devices.Size
	Time   time.Duration
}

// MaxOutput returns the largest output of a job with the given memory.
func MaxOutput(memory devices.Size) devices.Size { return memory / 4 }

// Run runs a job, and returns the processor time that it took. Only that time, and not
// the time spent waiting, counts toward the time-out of the device call that ctx belongs to.
func Run(ctx context.Context, job Job) (Output, time.Duration, error) {
	r := runner{Job: job, pool: smallPool, memory: max(job.Memory/16, min(job.Memory, smallMemory))}
	if job.Needs > r.memory/2 || largePool.hasBody(job.BodyID) {
		r.pool = largePool
		r.memory = job.Memory
	}
	r.Time = min(job.Time, activity.Remaining(ctx))
	answer, err := r.run(ctx)
	if errors.Is(err, ErrTime) {
		answer.Took = r.Time
	}
	job.Program.slow.Store(answer.Took > slowJob)
	activity.Charge(ctx, answer.Took)
	switch {
	case errors.Is(err, ErrTime) && r.Time < job.Time:
		err = context.DeadlineExceeded
	case err != nil && ctx.Err() != nil:
		err = ctx.Err()
	}
	return answer.Output, answer.Took, err
}

// A runner is the state of one job across its attempts in different workers.
type runner struct {
	Job
	pool   *pool
	memory devices.Size
	// reserved is the memory in the node's budget that is reserved for the output.
	reserved devices.Size
	kills    int
	// fresh makes the job run in a new worker.
	fresh bool
}

// errMemoryInReusedWorker is ErrMemory in a worker that may still have had the garbage of earlier jobs.
var errMemoryInReusedWorker = fmt.Errorf("%w, in a worker that had run other jobs", ErrMemory)

// A killedError is the error for a worker that was ended by something other than its guard.
type killedError struct {
	how string
	// used is set if the worker had run other jobs, and so may have died before this one began.
	used bool
}

func (k killedError) Error() string { return "it ended with " + k.how }

func (r *runner) run(ctx context.Context) (reply, error) {
	for {
		answer, err := r.attempt(ctx)
		needed, budgetFull := errors.AsType[budgetFullError](err)
		killedErr, wasKilled := errors.AsType[killedError](err)
		switch {
		case ctx.Err() != nil:
			return answer, ctx.Err()
		case err == nil && answer.OutOfTime:
			return answer, ErrTime
		case err == nil, errors.Is(err, ErrTime), errors.Is(err, ErrOutput):
			return answer, err
		case errors.Is(err, errMemoryInReusedWorker) && r.memory == r.Memory:
			r.fresh = true
		case errors.Is(err, ErrMemory) && r.memory == r.Memory:
			return answer, err
		case errors.Is(err, ErrMemory):
			r.pool = largePool
			r.memory = r.Memory
			r.kills = 0
		case budgetFull:
			if err := budget.Reserve(ctx, devices.Size(needed)-r.reserved); err != nil {
				return answer, err
			}
			r.reserved = devices.Size(needed)
		case wasKilled && killedErr.used: // try again, without counting it
		case wasKilled && r.kills+1 < maxKills:
			r.kills++
			done := activity.MarkWaiting(ctx, "a new process for jq and scripts, since the last was killed")
			backoff.Sleep(ctx, restartBackoff.Wait(r.kills))
			done()
		case wasKilled && r.pool == largePool:
			return answer, ErrKilled
		default:
			activity.MarkNodeFault(ctx)
			return answer, fmt.Errorf("the process for jq and scripts does not work: %w", err)
		}
	}
}

// attempt runs the job in one worker.
func (r *runner) attempt(ctx context.Context) (reply, error) {
	done := activity.MarkWaiting(ctx, "jq or a script to run")
	defer done()
	if err := r.pool.acquire(ctx, r.Program, r.BodyID); err != nil {
		return reply{}, err
	}
	w, err := r.pool.takeWorker(ctx, r.memory, r.BodyID, r.fresh)
	if err != nil {
		r.pool.release(r.Program, nil)
		return reply{}, err
	}
	used := w.used
	cancelKill := context.AfterFunc(ctx, w.kill)
	watch := watchMemory(w, residentLimit(w.memory))
	answer, err := w.exchange(ctx, &r.Job, r.reserved)
	exceeded := watch.stop()
	notKilled := cancelKill() && !exceeded
	if notKilled && err == nil && !w.hasLargeBuffers() {
		r.pool.release(r.Program, w)
		if r.pool.isBusy() {
			// The caller that got the slot would otherwise wait until this goroutine blocks, with its worker idle.
			runtime.Gosched()
		}
		return answer, nil
	}
	state := w.stop()
	r.pool.release(r.Program, nil)
	_, budgetFull := errors.AsType[budgetFullError](err)
	switch {
	case err == nil, budgetFull:
		return answer, err
	case errors.Is(err, errTooLarge):
		return answer, ErrOutput
	case exceeded, state.ExitCode() == exitMemory, state.ExitCode() == exitFatal:
		if used {
			return answer, errMemoryInReusedWorker
		}
		return answer, ErrMemory
	case state.ExitCode() == exitTime:
		return answer, ErrTime
	}
	return answer, killedError{state.String(), w.used}
}
