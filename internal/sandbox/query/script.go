package query

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
)

// Code returns a program in a language other than jq. It runs under the same limits.
func Code(source string, limits Limits, scope Scope) devices.Code {
	return code{source, limits.withDefaults(), scope}
}

type code struct {
	source string
	limits Limits
	scope  Scope
}

func (c code) String() string { return c.source }

func (c code) Limits() (time.Duration, int) { return c.limits.Time, c.limits.Depth }

// A script is JavaScript that runs in workers.
type script struct {
	program *worker.Program
	limits  Limits
	input   worker.Input
}

// Script returns the processor that runs a result of [Code] as JavaScript.
func Script(source devices.Code, vars map[string]string, maxBody devices.Size) devices.Processor {
	c := source.(code)
	return script{
		program: &worker.Program{Source: worker.Source{Language: languageJavaScript, Text: c.source, Depth: c.limits.Depth}},
		limits:  c.limits,
		input:   worker.Input{Vars: vars, MaxBody: maxBody, Namespaces: c.scope.Namespaces, FindRow: c.scope.Tables.Find},
	}
}

func (s script) Process(ctx context.Context, m *devices.Message) devices.Result {
	if m.Woken {
		return devices.Pass()
	}
	job := worker.Job{Program: s.program, Input: s.input, Body: m.Body(), Needs: 4 * devices.Size(len(m.Body()))}
	job.Meta = m.Meta
	output, err := runInWorker(ctx, "the script", job, s.limits, m)
	for _, line := range output.Lines {
		m.Log(line.Level, line.Text)
	}
	switch {
	case devices.IsPermanent(err):
		return devices.Fail(err)
	case err != nil:
		return devices.Fail(fmt.Errorf("the script was stopped: %w", err))
	}
	if output.SetsMeta {
		m.Meta = output.Meta
	}
	switch devices.Type(output.Type) {
	case "":
	case devices.TypeBinary:
		m.SetBytes([]byte(output.Data))
	default:
		formats.SetText(m, []byte(output.Data))
	}
	return output.Result
}
