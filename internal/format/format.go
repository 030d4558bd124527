// Package format is the contract of a body format, such as XML or CSV.
//
// Each format is one package below this one, and package formats lists them. jq,
// scripts, split, convert, templates, the console, tests and replays all use that list.
package format

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A Format is what Sluice can do with one kind of body. A function is nil if the format cannot do that.
// Unless a comment says otherwise, text is UTF-8 without a byte order mark.
type Format struct {
	// Name is used in channel files, and Title in texts for people.
	Name, Title string

	// Declared returns the charset that a body names for itself, or "". It gets the first bytes, undecoded.
	Declared func(start []byte) string
	// Declare returns text that names the charset. It returns text of another format unchanged.
	Declare func(text []byte, charset string) []byte

	// Print formats text for reading, and changes only white space. cut says that text is the start of a body.
	// It returns nil if the text is not in this format.
	Print func(text string, cut bool) []Span
	// Outline returns text by section and field, or nil if it is not in this format. It may get bytes that are not UTF-8.
	Outline func(text string) []Section
	// MediaType returns the HTTP media type of text, or "" if the text is not in this format.
	MediaType func(text []byte) string
	// Comparable returns text as a value of package jsonvalue. It returns false if the text is not in this format.
	Comparable func(text []byte, cut bool) (any, bool)
	// Path names a location in a result of Comparable. Each step is a member's name or an index.
	Path func(steps []any) string
	// Changes replaces Comparable and Path for a format whose values are plain texts. The path of each
	// difference is one string. It returns false unless both texts are in this format.
	Changes func(before, after []byte, afterCut bool) (iter.Seq[jsonvalue.Difference], bool)
	// ByValue says that two texts mean the same if Comparable gives equal values.
	ByValue bool

	// Parse returns the document that Functions work on. depth is the deepest nesting allowed.
	Parse func(text []byte, depth int) (any, error)
	// ParseBytes replaces Parse for a format that decodes only the values that are read.
	ParseBytes func(body []byte, in charset.Charset) (any, error)
	// ParsedSize estimates the memory that Parse or Read needs for a body. ReadSize is set if Read needs much more.
	ParsedSize, ReadSize func(body []byte) devices.Size
	Functions            []Function
	Filters              []Filter

	// IsTemplate reports whether the text around a template's placeholders is in this format.
	IsTemplate func(literals []string) bool
	// Escapes returns a function for each placeholder of a template.
	Escapes func(Template) []Escape

	// Split yields the parts of the input, up to the first error. A part is valid only until the next one.
	// Its memory must not grow with the number of parts.
	Split func(context.Context, Input, Options) iter.Seq2[[]byte, error]
	// SplitsBytes says that the parts keep the bytes of an input whose charset extends ASCII.
	SplitsBytes bool
	// Part names one part, as in "CSV row". NoParts explains why there are none.
	Part, NoParts string

	// Read and Write convert to and from an ordered value of package jsonvalue.
	Read  func(context.Context, Input, Options) (any, error)
	Write func(value any, o Options) ([]byte, error)

	// ReadKeys are the settings that Split and Read use, and WriteKeys are those that Write uses.
	ReadKeys, WriteKeys []string
	// Validate checks the settings for one use of the format.
	Validate func(Use, Options) []devices.Problem
}

// A Use is one of the things that a device does with a format.
type Use int

// The uses.
const (
	Splitting Use = iota
	Reading
	Writing
)

// A Function reads the body from jq and from scripts. It takes one string.
type Function struct {
	Name string
	// Check refuses an argument that no body could make valid. It is called when a channel is loaded.
	Check func(argument string) error
	// CheckKey refuses a constant key that a program with this function looks up, if no result has it. It may be nil.
	CheckKey func(key string) error
	// Call gets a result of [Format.Parse], which it must not change, and the channel's XML namespaces.
	// It returns nil, a bool, a float64, a string, or a []any or a map[string]any of those.
	Call func(ctx context.Context, document any, argument string, namespaces map[string]string) (any, error)
	// Growth is how many times larger than its input a result can be, if the work is in proportion to the input too.
	// It is 0 if that is not so. A program then runs in a worker.
	Growth int
}

// A Filter is a function of its input and its arguments alone. A script passes the input as the first argument.
type Filter struct {
	Name                       string
	MinArguments, MaxArguments int
	// Check refuses a first argument that is a constant string and can never be valid. It may be nil.
	Check func(argument string) error
	Call  func(input any, arguments []any) (any, error)
	// Growth is as in [Function].
	Growth int
}

// A Section is a part of an outline, such as an HL7 segment.
type Section struct {
	Path, Title string
	Fields      []Field
}

// A Field is a value in an outline, with the path that reads it.
type Field struct {
	Path, Name, Value string
	Parts             []Field
}

// A Template is the text of a template, and what is known about its placeholders.
type Template struct {
	// Literals are the texts around the placeholders, so there is one more of them.
	Literals     []string
	Placeholders []Placeholder
	// Declared is false if the format was recognized from the literals, and the channel does not name it.
	Declared bool
}

// A Placeholder describes the jq between {{ and }}.
type Placeholder struct {
	// Filters are the functions and formats that it uses, such as tojson and @html.
	// Last is the one that gives its result, if there is one.
	Filters []string
	Last    string
	// Strings are its string constants.
	Strings []string
	// IsBody says that it gives the whole body.
	IsBody bool
}

// An Escape returns the text that stands for a value at one position in a template.
type Escape func(devices.Value) (string, error)

// Unescaped is the [Escape] that changes nothing.
func Unescaped(value devices.Value) (string, error) { return value.Data, nil }

// An Input is a body or a file.
type Input struct {
	Bytes *io.SectionReader
	// Charset is that of the bytes, if they are text.
	Charset charset.Charset
	// IsMarked says that they begin with a byte order mark.
	IsMarked bool
}

// GivesUTF8Parts reports whether even a format that splits bytes gives UTF-8, whatever the parts declare.
func (in Input) GivesUTF8Parts() bool { return in.IsMarked || !in.Charset.ExtendsASCII() }

// Text returns a new reader of the whole input as UTF-8. It fails at bytes that are not text.
func (in Input) Text() io.Reader {
	return in.Charset.NewReader(io.NewSectionReader(in.Bytes, 0, in.Bytes.Size()))
}

// A Span is a piece of printed text. Its class is key, string, literal or empty.
type Span struct{ Class, Text string }

// maxIndent keeps the printed form of a deeply nested body in proportion to its size.
const maxIndent = 20

// Newline returns a line break and the indentation for a depth.
func Newline(depth int) string { return "\n" + strings.Repeat("  ", min(depth, maxIndent)) }

// ErrorAt returns an error about a line of the input, counted from 1.
func ErrorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// UntilError makes an iterator from a function that stops at its first error.
// That function must return nil as soon as yield returns false.
func UntilError[T any](each func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := each(func(item T) bool { return yield(item, nil) })
		if err != nil {
			var zero T
			yield(zero, err)
		}
	}
}
