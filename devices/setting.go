package devices

import (
	"context"
	"time"
)

// A Size is a number of bytes, written 512KB or 20MB in a channel file.
type Size int64

// The units of size. Each is 1,024 times the one before.
const (
	KB Size = 1 << (10 * (iota + 1))
	MB
	GB
	TB
)

// A Secret is a setting whose value is redacted wherever it would be shown.
type Secret string

// Code is a program in a language that the device compiles itself. The loader
// does not replace ${…} in it. A config field of this type is nil if the file
// leaves it out.
type Code interface {
	// String returns the program as written.
	String() string
	// Limits returns the server's limits on a program: the maximum of
	// [Message.ProgramTime], and the maximum nesting depth of the JSON that it
	// handles.
	Limits() (run time.Duration, depth int)
}

// An Expression is a jq program, compiled when its channel is loaded. A config
// field of this type is nil if the file leaves it out. Errors that come from
// the message or the program are [Permanent].
type Expression interface {
	// Eval returns the program's one result: nil, bool, int, float64, *big.Int,
	// json.Number, string, []any or map[string]any. ok is false if it gave
	// nothing. More than one result is an error.
	Eval(ctx context.Context, m *Message) (value any, ok bool, err error)
	// Test returns the result of a condition, which must be a boolean.
	Test(ctx context.Context, m *Message) (bool, error)
	// Value returns the result as metadata: a string as text, a number as its
	// digits, the rest as JSON. ok is false if it gave nothing or null.
	Value(ctx context.Context, m *Message) (value Value, ok bool, err error)
	// String returns the program as written.
	String() string
}

// A Template is text with {{ jq }} placeholders, compiled when its channel is
// loaded. A config field of this type is nil if the file leaves it out. Errors
// that come from the message or the template are [Permanent].
type Template interface {
	// Render fills in the placeholders. Each value goes through escape, unless
	// that is nil. A string is inserted as it is, and any other value as JSON. A
	// placeholder that gives null or nothing is an error.
	Render(ctx context.Context, m *Message, escape Escape) (string, error)
	// Literals returns the text around the placeholders. There is one more piece
	// than there are placeholders, so a constant has one piece.
	Literals() []string
	// String returns the template as written.
	String() string
}

// An Escape makes a placeholder's value safe for its position in the text, or
// returns an error. before is the text that has been rendered so far.
type Escape func(before, value string) (string, error)
