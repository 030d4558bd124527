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
	// body is the [Job.BodyID] of the body that the worker has kept, or 0.
	body uint64
	// used says that it has run a job before.
	used bool
	// idle ends it when it has had no job for a while.
	idle *time.Timer
}

func start(ctx context.Context, memory devices.Size) (*process, error) {
	program, err := executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, flag, strconv.FormatInt(int64(memory), 10))
	command.Args[0] = os.Args[0]
	// One thread is for the job, and one for the guard. The race detector would sleep for a second at the end.
	// A job that ran beside the collector could outrun it on a busy machine, and be ended for its garbage.
	command.Env = append(os.Environ(), "GODEBUG=gcstoptheworld=1", "GOMAXPROCS=2", "GOTRACEBACK=none", "GORACE=atexit_sleep_ms=0")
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
	defer context.AfterFunc(ctx, p.kill)()
	for line := ""; line != greeting; {
		if line, err = p.in.ReadString('\n'); err != nil {
			return nil, fmt.Errorf("it ended at its start: %s", p.end())
		}
	}
	return p, nil
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have exited
}

// end stops the worker if it still runs, and returns how it ended.
func (p *process) end() *os.ProcessState {
	p.kill()
	_ = p.command.Wait() // the state says the same
	return p.command.ProcessState
}

// errTooLarge is an output above [MaxOutput].
var errTooLarge = errors.New("the output is too large")

// A noRoom is an output of so many bytes, for which the node's budget has no room now.
type noRoom devices.Size

func (noRoom) Error() string { return "there is no room for the output" }

// exchange has the worker run a job. reserved is the room that the caller has for its output. After an error the worker is unusable.
func (p *process) exchange(ctx context.Context, job *Job, reserved devices.Size) (answer reply, err error) {
	r := request{Source: job.Program.Source, Input: job.Input, Time: job.Time, SameBody: job.BodyID != 0 && job.BodyID == p.body}
	body := job.Body
	if r.SameBody {
		body = nil
	}
	if err := p.send(r, body, ""); err != nil {
		return answer, err
	}
	sizes, err := p.await()
	if err != nil {
		return answer, err
	}
	if job.EarlierOutput+sizes.total() > MaxOutput(job.Memory) {
		return answer, errTooLarge
	}
	// The caller makes a copy. To wait for room here would keep the worker from those who could free some.
	if needed := 2 * sizes.total(); needed > reserved && !budget.TryReserve(ctx, needed-reserved) {
		return answer, noRoom(needed)
	}
	if err := p.readHeader(sizes.header, &answer); err != nil {
		return answer, err
	}
	answer.Data, err = p.readText(sizes.data)
	p.used, p.body = true, 0
	if answer.KeepsBody {
		p.body = job.BodyID
	}
	return answer, err
}
