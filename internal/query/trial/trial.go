// Package trial runs a jq expression that someone has typed, in a process of its own.
//
// jq can be stopped between two steps, but one step can take gigabytes, and Go
// cannot cap the memory of a goroutine. So the program starts itself again,
// without its environment, and only that copy is lost to such an expression.
package trial

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// Flag is the only argument of the copy. A program that sees it must call [Serve].
const Flag = "--jq-trial"

// The bounds of one trial. [Run] keeps to the last three, and leaves the others to its caller.
const (
	MaxExpression = 4 * devices.KB
	MaxBody       = 8 * devices.MB
	MaxResult     = 32 * devices.KB
	MaxMemory     = 256 * devices.MB
	MaxTime       = 2 * time.Second
)

// startTime is what a busy machine is given to start the copy and hand it the message.
const startTime = 10 * time.Second

// A Question is an expression, and all that it may see.
type Question struct {
	JQ, ID, Key string
	Attempt     int
	Body        []byte
	Meta        devices.Metadata
}

// An Answer is what came of a [Question]. It is zero if the expression gave nothing.
type Answer struct {
	// Result is JSON, and Type is its type as jq names it. Cut says that only its first [MaxResult] bytes are here.
	Result, Type string
	Cut          bool
	// Error is a mistake in the expression, its failure on this message, or the bound that it passed.
	Error string
}

// The exit codes of a copy that has stopped itself. Go's runtime uses 2.
const (
	exitMemory = 3
	exitTime   = 4
)

// Run answers q. Its error is never the expression's fault. The end of ctx ends the copy.
func Run(ctx context.Context, q Question) (a Answer, err error) {
	program, err := os.Executable()
	if err != nil {
		return a, err
	}
	var in, out bytes.Buffer
	if err := gob.NewEncoder(&in).Encode(q); err != nil {
		return a, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTime+MaxTime)
	defer cancel()
	worker := exec.CommandContext(ctx, program, Flag)
	// One thread is for jq, and one for the watch over it. The race detector would sleep for a second at the end.
	worker.Env = []string{"GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0"}
	worker.Stdin, worker.Stdout = &in, &out
	err = worker.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		err = gob.NewDecoder(&out).Decode(&a)
		return a, err
	case ctx.Err() != nil:
		return a, ctx.Err()
	case !exited:
		return a, err
	case exit.ExitCode() == exitMemory:
		a.Error = fmt.Sprintf("jq needed more than the %s of memory that it has here", units.FormatSize(MaxMemory))
	case exit.ExitCode() == exitTime:
		a.Error = fmt.Sprintf("jq ran for longer than the %s that it has here", MaxTime)
	default:
		a.Error = fmt.Sprintf("jq's process ended without an answer (%v), as it does when the system refuses it memory", exit)
	}
	return a, nil
}
