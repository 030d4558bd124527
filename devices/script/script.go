// Package script is the device that runs JavaScript on each message.
package script

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
)

// Config is the settings of a script.
type Config struct {
	Source devices.Code      `yaml:"source" required:"true" doc:"The JavaScript to run on each message. No variable is filled in here."`
	Vars   map[string]string `yaml:"vars" doc:"Text that the script reads as vars.NAME. Variables and secrets are filled in here."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	if _, fault, err := compile(c.Source.String()); err != nil {
		return []devices.Problem{{Key: []string{"source"}, Text: err.Error(), At: fault}}
	}
	return nil
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	first, _, more := strings.Cut(strings.TrimSpace(c.Source.String()), "\n")
	if more {
		first += " …"
	}
	return "JavaScript: " + first
}

// Kind returns the script kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("script", "Runs JavaScript that can change, filter, cancel, delay or fail a message.",
		Config{},
		func(c Config, env devices.Env) (devices.Processor, error) {
			program, _, err := compile(c.Source.String())
			s := &script{program: program, vars: c.Vars, maxBody: env.MaxBody}
			s.maxTime, s.maxDepth = c.Source.Limits()
			return s, err
		})
}

// An interrupt waits for a built-in function, such as a regular expression, to
// return. A run that outlasts patience is left behind as a stray, and maxStrays
// keeps those from taking every processor.
const (
	patience  = 250 * time.Millisecond
	maxStrays = 4
)

type script struct {
	program  *goja.Program
	vars     map[string]string
	maxTime  time.Duration
	maxDepth int
	maxBody  devices.Size
	strays   atomic.Int32
}

func (s *script) Process(ctx context.Context, m *devices.Message) devices.Result {
	if m.Woken {
		return devices.Pass()
	}
	if s.strays.Load() >= maxStrays {
		return devices.Cancel(errors.New("earlier runs of the script are stuck in a built-in function, such as a regular expression that backtracks; mend the script and restart the server"))
	}
	earlier, began := m.ProgramTime, time.Now()
	if earlier >= s.maxTime {
		return devices.Fail(query.OutOfTime("the script", s.maxTime, earlier))
	}
	limited, cancel := context.WithDeadline(ctx, began.Add(s.maxTime-earlier))
	defer cancel()
	// The run has a copy, which a stray can keep.
	own := *m
	done := make(chan devices.Result, 1)
	go func() { done <- s.run(limited, &own) }()

	var result devices.Result
	select {
	case result = <-done:
		*m = own
	case <-limited.Done():
		select {
		case <-done:
			*m = own
		case <-time.After(patience):
			s.strays.Add(1)
			go func() { <-done; s.strays.Add(-1) }()
		}
	}
	m.ProgramTime += time.Since(began)
	switch {
	case ctx.Err() != nil:
		return devices.Fail(fmt.Errorf("the script was stopped: %w", ctx.Err()))
	case limited.Err() != nil:
		return devices.Fail(query.OutOfTime("the script", s.maxTime, earlier))
	}
	return result
}
