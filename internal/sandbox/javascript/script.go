// Package javascript runs a channel's scripts, inside a worker.
package javascript

import (
	"context"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
)

// Check returns a script's syntax error, if it has one, and the position of the
// wrong byte in source, counted from 1, or 0 if that is unknown.
func Check(source string) (position int, err error) {
	_, position, err = compile(source)
	return position, err
}

// Compile is a [worker.Compiler].
func Compile(source worker.Source) (worker.Runner, error) {
	program, _, err := compile(source.Text)
	return script{program: program, maxDepth: source.Depth, namedGlobals: globalsIn(source.Text)}, err
}

type script struct {
	program      *goja.Program
	maxDepth     int
	namedGlobals []string
	// These come with each job.
	vars, namespaces map[string]string
	maxBody          devices.Size
	findRow          lookup.Finder
}

// Prepare implements [worker.Runner]. It does nothing, because the body is parsed only when the script reads it.
func (script) Prepare(*devices.Message) {}

// Run implements [worker.Runner].
func (s script) Run(ctx context.Context, m *devices.Message, in worker.Input) (out worker.Output) {
	s.vars = in.Vars
	s.namespaces = in.Namespaces
	s.maxBody = in.MaxBody
	s.findRow = in.FindRow
	out.Result = s.run(ctx, m, &out)
	out.Lines = m.TakeNotes().Lines
	return out
}
