package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
)

const (
	// smallMemory is a small worker's, unless the job's limit is lower or far higher.
	smallMemory = 32 * devices.MB
	// slowJob is the processor time above which a program counts as slow, until its next job.
	slowJob = 20 * time.Millisecond
	// maxKills is how many new workers may be killed from outside during one job.
	maxKills = 5
)

// The limits that a job can meet. Any other error of [Run] is no fault of the job.
var (
	ErrMemory = errors.New("the program needed too much memory")
	ErrTime   = errors.New("the program needed too much time")
	ErrOutput = errors.New("the program's output is too large")
	// ErrKilled says that the system ended one large worker after another, as it does when it has less memory than the limit allows.
	ErrKilled = errors.New("the system killed the program again and again")
)

// A Program is a source that jobs run. Programs take turns at the workers.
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
	// Needs is the memory that the job is known to need. It spares a large job its try in a small worker.
	Needs devices.Size
	// EarlierOutput is what other jobs have given the same caller, which counts towards [MaxOutput].
	EarlierOutput devices.Size
	// Memory and Time are the job's limits. Time is processor time.
	Memory devices.Size
	Time   time.Duration
}

// MaxOutput returns the largest output of a job with the given memory.
func MaxOutput(memory devices.Size) devices.Size { return memory / 4 }

// Run carries out a job, and returns the processor time that it took. The
// call of a device that ctx belongs to is charged that time and no other.
func Run(ctx context.Context, job Job) (Output, time.Duration, error) {
	r := runner{Job: job, pool: small, memory: max(job.Memory/16, min(job.Memory, smallMemory))}
	if job.Needs > r.memory/2 || large.has(job.BodyID) {
		r.pool, r.memory = large, job.Memory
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

// A runner is a job on its way through the workers.
type runner struct {
	Job
	pool   *pool
	memory devices.Size
	// reserved is the room in the node's budget that the output has.
	reserved devices.Size
	kills    int
	// fresh has the job run in a new worker.
	fresh bool
}

// errMemoryInUsed is ErrMemory in a worker that may have held the garbage of earlier jobs.
var errMemoryInUsed = fmt.Errorf("%w, in a worker that had run other jobs", ErrMemory)

// A killed is a worker that something else than its guard has ended.
type killed struct {
	how string
	// used says that it may have been dead before the job began.
	used bool
}

func (k killed) Error() string { return "it ended with " + k.how }

func (r *runner) run(ctx context.Context) (reply, error) {
	for {
		answer, err := r.attempt(ctx)
		needed, lacksRoom := errors.AsType[noRoom](err)
		death, died := errors.AsType[killed](err)
		switch {
		case ctx.Err() != nil:
			return answer, ctx.Err()
		case err == nil && answer.OutOfTime:
			return answer, ErrTime
		case err == nil, errors.Is(err, ErrTime), errors.Is(err, ErrOutput):
			return answer, err
		case errors.Is(err, errMemoryInUsed) && r.memory == r.Memory:
			r.fresh = true
		case errors.Is(err, ErrMemory) && r.memory == r.Memory:
			return answer, err
		case errors.Is(err, ErrMemory):
			r.pool, r.memory, r.kills = large, r.Memory, 0
		case lacksRoom:
			if err := budget.Reserve(ctx, devices.Size(needed)-r.reserved); err != nil {
				return answer, err
			}
			r.reserved = devices.Size(needed)
		case died && death.used:
		case died && r.kills+1 < maxKills:
			r.kills++
			done := activity.Wait(ctx, "a new process for jq and scripts, since the last was killed")
			backoff.Sleep(ctx, backoff.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}.Wait(r.kills))
			done()
		case died && r.pool == large:
			return answer, ErrKilled
		default:
			activity.Excuse(ctx)
			return answer, fmt.Errorf("the process for jq and scripts does not work: %w", err)
		}
	}
}

// attempt runs the job in one worker.
func (r *runner) attempt(ctx context.Context) (reply, error) {
	defer activity.Wait(ctx, "jq or a script to run")()
	if err := r.pool.acquire(ctx, r.Program, r.BodyID); err != nil {
		return reply{}, err
	}
	w, err := r.pool.take(ctx, r.memory, r.BodyID, r.fresh)
	if err != nil {
		r.pool.release(r.Program, nil)
		return reply{}, err
	}
	used := w.used
	spare := context.AfterFunc(ctx, w.kill)
	answer, err := w.exchange(ctx, &r.Job, r.reserved)
	if spare() && err == nil && !w.bloated() {
		r.pool.release(r.Program, w)
		return answer, nil
	}
	state := w.end()
	r.pool.release(r.Program, nil)
	_, lacksRoom := errors.AsType[noRoom](err)
	switch {
	case err == nil, lacksRoom:
		return answer, err
	case errors.Is(err, errTooLarge):
		return answer, ErrOutput
	case state.ExitCode() == exitMemory, state.ExitCode() == exitFatal:
		if used {
			return answer, errMemoryInUsed
		}
		return answer, ErrMemory
	case state.ExitCode() == exitTime:
		return answer, ErrTime
	}
	return answer, killed{state.String(), w.used}
}
