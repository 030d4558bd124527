// Package query compiles and runs the jq programs and {{ jq }} templates of
// channel files.
//
// A program sees the message and nothing else: it has no way to the
// environment, to files or to the process. What it compiles to is safe for
// concurrent use.
package query

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// Limits bound the evaluations of a message. A zero field stands for its default.
type Limits struct {
	// Time is the most that programs may bring a [devices.Message.ProgramTime] to.
	Time time.Duration
	// Depth is the deepest nesting of JSON or XML, at most 10,000.
	Depth int
}

// maxDepth is where encoding/json stops, whatever it is asked.
const maxDepth = 10_000

// DefaultLimits returns the limits that apply when none are set.
func DefaultLimits() Limits { return Limits{Time: 5 * time.Second, Depth: 1000} }

func (l Limits) withDefaults() Limits {
	defaults := DefaultLimits()
	if l.Time <= 0 {
		l.Time = defaults.Time
	}
	if l.Depth <= 0 {
		l.Depth = defaults.Depth
	}
	l.Depth = min(l.Depth, maxDepth)
	return l
}

// Compile compiles a jq program.
func Compile(source string, limits Limits) (devices.Expression, error) {
	var s Source
	s.Write(source)
	return s.Expression(limits)
}

// CompileTemplate compiles text with {{ jq }} placeholders.
func CompileTemplate(source string, limits Limits) (devices.Template, error) {
	var s Source
	s.Write(source)
	return s.Template(limits)
}

// Code returns a program in another language, which runs under the same limits.
func Code(source string, limits Limits) devices.Code { return code{source, limits.withDefaults()} }

type code struct {
	source string
	limits Limits
}

func (c code) String() string { return c.source }

func (c code) Limits() (time.Duration, int) { return c.limits.Time, c.limits.Depth }

// OutOfTime returns the error of a program, named by what, that met the time
// limit. earlier is the message's [devices.Message.ProgramTime] when it began.
func OutOfTime(what string, limit, earlier time.Duration) error {
	text := what + " ran for longer than its limit of " + units.FormatDuration(limit)
	if earlier = min(earlier, limit).Truncate(time.Millisecond); earlier > 0 {
		text += ", of which the message's earlier jq and scripts took " + units.FormatDuration(earlier)
	}
	return permanent("%s", text)
}

// brief returns the text of an error or a panic, cut short: jq and the parsers
// may quote a whole body.
func brief(cause any) string {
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
