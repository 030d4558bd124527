// Package javascript runs a channel's scripts, inside a worker.
package javascript

import (
	"context"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/worker"
)

// Check returns a script's mistake, if it has one, and the byte of source at fault, counted from 1, or 0 if that is not known.
func Check(source string) (fault int, err error) {
	_, fault, err = compile(source)
	return fault, err
}

// Compile is a [worker.Compiler].
func Compile(source worker.Source) (worker.Runner, error) {
	program, _, err := compile(source.Text)
	return script{program: program, maxDepth: source.Depth}, err
}

type script struct {
	program  *goja.Program
	maxDepth int
	// vars and maxBody come with each job.
	vars    map[string]string
	maxBody devices.Size
}

// Prepare implements [worker.Runner]. A script parses the body only if it asks for it.
func (script) Prepare(*devices.Message) {}

// Run implements [worker.Runner].
func (s script) Run(ctx context.Context, m *devices.Message, in worker.Input) (out worker.Output) {
	s.vars, s.maxBody = in.Vars, in.MaxBody
	out.Result = s.run(ctx, m, &out)
	out.Lines = m.TakeNotes().Lines
	return out
}
