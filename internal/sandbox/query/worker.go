package query

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	_ "time/tzdata" // a worker starts before other packages are initialized, and may need the local zone

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/sandbox/javascript"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
	"github.com/sluice-engine/sluice/internal/units"
)

// The languages that a worker runs.
const (
	languageJQ         = "jq"
	languageReplyJQ    = "reply jq"
	languagePollJQ     = "poll jq"
	languageJavaScript = "javascript"
)

// Any binary that imports this package can be started as a worker, including a user's test binary.
func init() { //nolint:gochecknoinits // no main function could cover them all
	registerTreeTypes()
	worker.ServeIfWorker(map[string]worker.Compiler{
		languageJQ:         compileInWorker,
		languageReplyJQ:    compileInWorker,
		languagePollJQ:     compileInWorker,
		languageJavaScript: javascript.Compile,
	})
}

// ErrLimit is wrapped by the error of a program that exceeded its time or memory limit.
var ErrLimit = errors.New("a program met a limit")

type limitError string

func (e limitError) Error() string { return string(e) }
func (limitError) Unwrap() error   { return ErrLimit }

func limitExceeded(format string, args ...any) error {
	return devices.Permanent(limitError(fmt.Sprintf(format, args...)))
}

// timeLimitError returns the error of a program, named by what, that exceeded the time
// limit. earlier is the message's [devices.Message.ProgramTime] when it began.
func timeLimitError(what string, limit, earlier time.Duration) error {
	text := what + " ran for longer than its limit of " + units.FormatDuration(limit)
	earlier = min(earlier, limit).Truncate(time.Millisecond)
	if earlier > 0 {
		text += ", of which the message's earlier jq and scripts took " + units.FormatDuration(earlier)
	}
	return limitExceeded("%s", text)
}

func outputLimitError(what string, limits Limits) error {
	size := units.FormatSize(worker.MaxOutput(limits.Memory))
	return limitExceeded("%s gave the device results above %s, which is a quarter of its limit of memory", what, size)
}

// runInWorker runs a job within the limits, and adds its time to the message's. what names the program in errors.
func runInWorker(ctx context.Context, what string, job worker.Job, limits Limits, m *devices.Message) (worker.Output, error) {
	earlier := m.ProgramTime
	if earlier >= limits.Time {
		return worker.Output{}, timeLimitError(what, limits.Time, earlier)
	}
	job.Memory = limits.Memory
	job.Time = limits.Time - earlier
	job.ID = m.ID
	job.TraceID = m.TraceID
	job.Key = m.Key
	job.IdempotencyKey = m.IdempotencyKey
	job.Attempt = m.Attempt
	output, took, err := worker.Run(ctx, job)
	m.ProgramTime += took
	switch {
	case errors.Is(err, worker.ErrTime):
		err = timeLimitError(what, limits.Time, earlier)
	case errors.Is(err, worker.ErrMemory):
		err = limitExceeded("%s needed more than its limit of %s of memory", what, units.FormatSize(limits.Memory))
	case errors.Is(err, worker.ErrOutput):
		err = outputLimitError(what, limits)
	case errors.Is(err, worker.ErrKilled):
		err = limitExceeded("%s was killed on each of its tries, as happens when the system has less than its limit of %s of memory to give",
			what, units.FormatSize(limits.Memory))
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
	job := worker.Job{Program: e.program, Input: worker.Input{Form: int(f), Namespaces: e.namespaces, FindRow: e.findRow}}
	if f == asValue {
		job.EarlierOutput = m.ProgramOutput
	}
	if e.readsMeta() {
		job.Meta = input.Meta
	} else if input.Charset() != "" {
		job.Meta = devices.Metadata{devices.CharsetEntry: devices.Text(input.Charset())}
	}
	if e.readsBody() {
		id, _ := input.View(bodyIDView{}, func([]byte) (any, error) { return bodyID(lastBodyID.Add(1)), nil })
		job.Body = input.Body()
		job.BodyID = uint64(id.(bodyID))
		job.Needs = e.estimateMemory(job.Body)
	}
	output, err := runInWorker(ctx, "jq", job, e.limits, m)
	if err == nil && output.Outcome == devices.Failed {
		err = permanent("%s", output.Reason)
	}
	return result{output.Type, output.Data}, err
}

// estimateMemory estimates the memory that the program takes with a body, before it has done anything.
func (e *expression) estimateMemory(body []byte) devices.Size {
	size := 2*devices.Size(len(body)) + jsonvalue.ParsedSize(body)
	for _, f := range e.functions {
		size += f.Format.ParsedSize(body)
	}
	return size
}

// A jqRunner is an expression inside a worker.
type jqRunner struct{ *expression }

func compileInWorker(source worker.Source) (worker.Runner, error) {
	tree, err := parse(source.Text)
	if err != nil {
		return nil, err
	}
	e, err := build(tree, source, Limits{Depth: source.Depth}.withDefaults())
	return jqRunner{e}, err
}

// Prepare implements [worker.Runner]. It ignores errors: the message caches them, and Run reports them.
func (r jqRunner) Prepare(m *devices.Message) {
	if !r.reads.isEmpty() {
		_, _ = r.reader.input(m)
	}
	for _, f := range r.functions {
		_, _ = formats.Document(f.Format, m, r.limits.Depth)
	}
}

// Run implements [worker.Runner].
func (r jqRunner) Run(ctx context.Context, m *devices.Message, in worker.Input) worker.Output {
	// A worker runs one job at a time.
	r.namespaces = in.Namespaces
	r.findRow = in.FindRow
	got, err := r.resultInProcess(ctx, m, form(in.Form))
	if err != nil {
		return worker.Output{Result: devices.Fail(err)}
	}
	return worker.Output{Result: devices.Pass(), Type: got.kind, Data: got.data}
}
