package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
	_ "time/tzdata" // a worker starts before other packages are initialized, and may need the local zone

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/javascript"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/internal/worker"
)

// The languages that a worker runs.
const (
	languageJQ         = "jq"
	languageReplyJQ    = "reply jq"
	languageJavaScript = "javascript"
)

// Every program that evaluates jq can be its own worker, a user's test included.
func init() { //nolint:gochecknoinits // no main function could cover them all
	registerTreeTypes()
	worker.ServeIfWorker(map[string]worker.Compiler{languageJQ: compileInWorker, languageReplyJQ: compileInWorker, languageJavaScript: javascript.Compile})
}

// ErrLimit is in the error of a program that met its limit of time or memory.
var ErrLimit = errors.New("a program met a limit")

type limitError string

func (e limitError) Error() string { return string(e) }
func (limitError) Unwrap() error   { return ErrLimit }

func metLimit(format string, args ...any) error {
	return devices.Permanent(limitError(fmt.Sprintf(format, args...)))
}

// outOfTime is the error of a program, named by what, that met the time
// limit. earlier is the message's [devices.Message.ProgramTime] when it began.
func outOfTime(what string, limit, earlier time.Duration) error {
	text := what + " ran for longer than its limit of " + units.FormatDuration(limit)
	earlier = min(earlier, limit).Truncate(time.Millisecond)
	if earlier > 0 {
		text += ", of which the message's earlier jq and scripts took " + units.FormatDuration(earlier)
	}
	return metLimit("%s", text)
}

func tooMuchOutput(what string, limits Limits) error {
	return metLimit("%s gave the device results above %s, which is a quarter of its limit of memory", what, units.FormatSize(worker.MaxOutput(limits.Memory)))
}

// runInWorker runs a job within the limits, and adds its time to the message's. what names the program in errors.
func runInWorker(ctx context.Context, what string, job worker.Job, limits Limits, m *devices.Message) (worker.Output, error) {
	earlier := m.ProgramTime
	if earlier >= limits.Time {
		return worker.Output{}, outOfTime(what, limits.Time, earlier)
	}
	job.Memory, job.Time = limits.Memory, limits.Time-earlier
	job.ID, job.TraceID, job.Key, job.IdempotencyKey, job.Attempt = m.ID, m.TraceID, m.Key, m.IdempotencyKey, m.Attempt
	output, took, err := worker.Run(ctx, job)
	m.ProgramTime += took
	switch {
	case errors.Is(err, worker.ErrTime):
		err = outOfTime(what, limits.Time, earlier)
	case errors.Is(err, worker.ErrMemory):
		err = metLimit("%s needed more than its limit of %s of memory", what, units.FormatSize(limits.Memory))
	case errors.Is(err, worker.ErrOutput):
		err = tooMuchOutput(what, limits)
	case errors.Is(err, worker.ErrKilled):
		err = metLimit("%s was killed on each of its tries, as happens when the system has less than its limit of %s of memory to give", what, units.FormatSize(limits.Memory))
	}
	return output, err
}

type bodyIDView struct{}

// A bodyID names one version of a body.
type bodyID uint64

// Footprint implements the method that [devices.Message.Footprint] asks for.
func (bodyID) Footprint() devices.Size { return 0 }

var lastBodyID atomic.Uint64

// resultFromWorker runs the program on input, which is m or has part of its body.
func (e *expression) resultFromWorker(ctx context.Context, m, input *devices.Message, f form) (result, error) {
	job := worker.Job{Program: e.program, Input: worker.Input{Form: int(f)}}
	if f == asValue {
		job.EarlierOutput = m.ProgramOutput
	}
	if e.readsMeta() {
		job.Meta = input.Meta
	}
	if e.readsBody() {
		id, _ := input.View(bodyIDView{}, func([]byte) (any, error) { return bodyID(lastBodyID.Add(1)), nil })
		job.Body, job.BodyID = input.Body(), uint64(id.(bodyID))
		job.Needs = e.needs(job.Body)
	}
	output, err := runInWorker(ctx, "jq", job, e.limits, m)
	if err == nil && output.Outcome == devices.Failed {
		err = permanent("%s", output.Reason)
	}
	return result{output.Type, output.Data}, err
}

// needs estimates the memory that the program takes with a body, before it has done anything.
func (e *expression) needs(body []byte) devices.Size {
	const perTag = 150
	size := 2*devices.Size(len(body)) + parsedSize(body)
	if slices.Contains(e.variables, runVariable) {
		size += devices.Size(perTag * bytes.Count(body, []byte("<")))
	}
	return size
}

// A jqRunner is an expression inside a worker.
type jqRunner struct{ *expression }

func compileInWorker(source worker.Source) (worker.Runner, error) {
	e, err := compile(source.Text, source.Language, Limits{Depth: source.Depth})
	return jqRunner{e}, err
}

// Prepare implements [worker.Runner]. The message keeps each error for the run.
func (r jqRunner) Prepare(m *devices.Message) {
	if !r.reads.isEmpty() {
		_, _ = r.reader.input(m)
	}
	if slices.Contains(r.variables, runVariable) {
		_, _ = r.reader.xml(m)
	}
}

// Run implements [worker.Runner].
func (r jqRunner) Run(ctx context.Context, m *devices.Message, in worker.Input) worker.Output {
	got, err := r.resultHere(ctx, m, form(in.Form))
	if err != nil {
		return worker.Output{Result: devices.Fail(err)}
	}
	return worker.Output{Result: devices.Pass(), Type: got.kind, Data: got.data}
}
