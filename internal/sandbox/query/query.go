// Package query compiles and runs the jq programs and {{ jq }} templates of
// channel files.
//
// A program sees the message and its channel's [Scope]. It has no access to the
// environment, to files or to the process. A compiled program is safe for
// concurrent use.
//
// A program that is known to be cheap runs inside the node. Any other, and every
// script, runs in a worker process, so that running out of memory ends only that worker.
package query

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
)

// Limits apply to the programs that run on one message. A zero field means its default.
type Limits struct {
	// Time is the maximum of [devices.Message.ProgramTime].
	Time time.Duration
	// Depth is the deepest nesting of JSON or XML, at most 10,000.
	Depth int
	// Memory is the most that one run of a program may take, with the parsed body.
	Memory devices.Size
}

// DefaultLimits returns the limits that apply when none are set.
func DefaultLimits() Limits {
	return Limits{Time: 5 * time.Second, Depth: 1000, Memory: 512 * devices.MB}
}

func (l Limits) withDefaults() Limits {
	defaults := DefaultLimits()
	if l.Time <= 0 {
		l.Time = defaults.Time
	}
	if l.Depth <= 0 {
		l.Depth = defaults.Depth
	}
	if l.Memory <= 0 {
		l.Memory = defaults.Memory
	}
	l.Depth = min(l.Depth, jsonvalue.MaxDepth)
	return l
}

// A Scope is what all the programs of one channel share.
type Scope struct {
	// Namespaces are the XML namespaces, by prefix.
	Namespaces map[string]string
	Tables     lookup.Tables
	// Library has the definitions that [Scope.Import] has added.
	Library Library
}

// Compile compiles a jq program.
func Compile(source string, limits Limits) (devices.Expression, error) {
	var s Source
	s.Write(source)
	return s.Expression(limits)
}

// IsPlainPath reports whether a compiled program only looks up keys, as .order.id does.
func IsPlainPath(program devices.Expression) bool {
	e, ours := program.(*expression)
	return ours && e.path != nil
}

// CompileTemplate compiles text with {{ jq }} placeholders.
func CompileTemplate(source string, limits Limits) (devices.Template, error) {
	var s Source
	s.Write(source)
	return s.Template(limits)
}

// truncated returns the start of the text of an error or a panic, because jq and the
// parsers may quote a whole body.
func truncated(cause any) string {
	const limit = 200
	text := fmt.Sprint(cause)
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

func permanent(format string, args ...any) error {
	return devices.Permanent(fmt.Errorf(format, args...))
}
