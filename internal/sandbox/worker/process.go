package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
)

// A process is a running worker, as its parent sees it. One goroutine uses it at a time.
type process struct {
	*stream
	command *exec.Cmd
	memory  devices.Size
	// bodyID is the [Job.BodyID] of the body that the worker has kept, or 0.
	bodyID uint64
	// used is set if it has run a job before.
	used bool
	// idleTimer stops the worker when it has had no job for a while.
	idleTimer *time.Timer
}

func start(ctx context.Context, memory devices.Size) (*process, error) {
	program, err := executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, flag, strconv.FormatInt(int64(memory), 10))
	command.Args[0] = os.Args[0]
	command.Env = append(os.Environ(),
		// On a busy machine a job could allocate faster than a concurrent collector frees, and be stopped for its garbage.
		"GODEBUG=gcstoptheworld=1",
		// One thread is for the job, and one for the guard.
		"GOMAXPROCS=2",
		"GOTRACEBACK=none",
		// The race detector would sleep for a second at exit.
		"GORACE=atexit_sleep_ms=0",
	)
	requests, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := command.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &process{stream: newStream(replies, requests), command: command, memory: memory}
	stop := context.AfterFunc(ctx, p.kill)
	defer stop()
	for {
		line, err := p.in.ReadString('\n')
		if err != nil {
			state := p.stop()
			return nil, fmt.Errorf("it exited while starting: %s", state)
		}
		if line == greeting {
			return p, nil
		}
	}
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have exited
}

// stop stops the worker if it still runs, and returns how it ended.
func (p *process) stop() *os.ProcessState {
	p.kill()
	_ = p.command.Wait() // ProcessState has the same information
	return p.command.ProcessState
}

// errTooLarge is an output above [MaxOutput].
var errTooLarge = errors.New("the output is too large")

// A budgetFullError is the error for an output of this many bytes, when the node's budget cannot reserve them now.
type budgetFullError devices.Size

func (budgetFullError) Error() string { return "no memory is available for the output" }

// exchange sends a job to the worker and reads its reply. reserved is the memory that the
// caller has already reserved for the output. After an error the worker is unusable.
func (p *process) exchange(ctx context.Context, job *Job, reserved devices.Size) (answer reply, err error) {
	r := request{Source: job.Program.Source, Input: job.Input, Time: job.Time, SameBody: job.BodyID != 0 && job.BodyID == p.bodyID}
	body := job.Body
	if r.SameBody {
		body = nil
	}
	if err := p.send(r, body, ""); err != nil {
		return answer, err
	}
	for {
		answer, err = p.receive(ctx, job, &reserved)
		if err != nil {
			return answer, err
		}
		if answer.NeedsRow == nil {
			break
		}
		if err := p.sendRow(job.FindRow, *answer.NeedsRow); err != nil {
			return reply{}, err
		}
	}
	p.used = true
	p.bodyID = 0
	if answer.KeepsBody {
		p.bodyID = job.BodyID
	}
	return answer, nil
}

// receive reads one frame of a job. It adds the memory that it reserves to reserved.
func (p *process) receive(ctx context.Context, job *Job, reserved *devices.Size) (answer reply, err error) {
	sizes, err := p.readSizes()
	if err != nil {
		return answer, err
	}
	if job.EarlierOutput+sizes.total() > MaxOutput(job.Memory) {
		return answer, errTooLarge
	}
	// Twice the size is needed, because the caller makes a copy. Waiting for memory here
	// would block this worker, and the jobs that could free memory may need it.
	needed := 2 * sizes.total()
	if needed > *reserved {
		ok := budget.TryReserve(ctx, needed-*reserved)
		if !ok {
			return answer, budgetFullError(needed)
		}
		*reserved = needed
	}
	if err := p.readHeader(sizes.header, &answer); err != nil {
		return answer, err
	}
	answer.Data, err = p.readText(sizes.data)
	return answer, err
}
