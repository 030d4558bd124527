// Package csvformat reads CSV as spreadsheets and people write it, and writes it.
package csvformat

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/lines"
	"github.com/sluice-engine/sluice/internal/format/table"
)

// Format returns the CSV format.
func Format() *format.Format {
	layout := Layout()
	return &format.Format{
		Name: "csv", Title: "CSV", Part: "CSV row", NoParts: table.NoRows,
		Split: layout.Split, Read: layout.Read, Write: write, ParsedSize: table.ParsedSize, Validate: validate,
		ReadKeys:  table.Keys("delimiter", "lazy_quotes", "header"),
		WriteKeys: []string{"delimiter", "columns", "header", "crlf", "keep_formulas"},
	}
}

// Layout returns the reader of CSV tables.
func Layout() table.Layout {
	return table.Layout{
		Records:          records,
		ShortRowAdvice:   "give every row all of its columns",
		ExtraValueAdvice: "name the column, or quote a value that holds the delimiter",
	}
}

func validate(use format.Use, o format.Options) []devices.Problem {
	if use == format.Writing {
		// The widths are for the format that is read.
		o.Columns = slices.Clone(o.Columns)
		for i := range o.Columns {
			o.Columns[i].Width = 0
		}
	}
	problems := table.Validate(o, false)
	if _, ok := parseDelimiter(o.Delimiter); !ok {
		const text = `write one character that is not a letter, a digit, a quote or a line break, such as ";", or the word tab`
		problems = append(problems, format.Problem(text, "delimiter")...)
	}
	return problems
}

// parseDelimiter returns a comma for the empty setting.
func parseDelimiter(setting string) (delimiter string, ok bool) {
	if strings.EqualFold(setting, "tab") || setting == `\t` {
		return "\t", true
	}
	delimiter = cmp.Or(setting, ",")
	r, size := utf8.DecodeRuneInString(delimiter)
	isOneCharacter := size == len(delimiter) && r != utf8.RuneError
	isReserved := strings.ContainsRune("\"\x00\r\n", r) || unicode.IsLetter(r) || unicode.IsDigit(r)
	return delimiter, isOneCharacter && !isReserved
}

func records(_ context.Context, in format.Input, o format.Options) iter.Seq2[table.Record, error] {
	return format.UntilError(func(yield func(table.Record) bool) error {
		d, err := findDialect(in, o)
		if err != nil {
			return err
		}
		r := d.newReader(in, o)
		for r.next() {
			if !yield(r.record) {
				return nil
			}
		}
		return r.err
	})
}

// A reader reads records. It is not encoding/csv, because that changes the line ends within a quoted value,
// does not read lines that end in CR, and has no limit on a record's size.
type reader struct {
	dialect
	lines  *lines.Reader
	lazy   bool
	limit  devices.Size
	record table.Record
	err    error
	// rest is what is left of the current line, and value is the buffer for a quoted value.
	rest  string
	value []byte
	// size counts the bytes of the current record.
	size int
}

// next reads a record, and reports whether there is one.
func (r *reader) next() bool {
	r.size = 0
	if !r.nextLine() {
		return false
	}
	r.record = table.Record{Line: r.lines.Number, Values: r.record.Values[:0]}
	for more := true; more; {
		if len(r.record.Values) == table.MaxColumns {
			r.err = format.ErrorAt(r.record.Line, "the row has more than %d columns", table.MaxColumns)
			return false
		}
		value := r.readValue()
		if r.err != nil {
			return false
		}
		r.record.Values = append(r.record.Values, value)
		r.rest, more = strings.CutPrefix(r.rest, r.delimiter)
	}
	return true
}

func (r *reader) nextLine() bool {
	found := r.lines.Next()
	r.err = r.lines.Err
	r.rest = string(r.lines.Text)
	r.size += len(r.rest) + len(r.lines.End)
	return found
}

const quoteAdvice = `set lazy_quotes: true, or put the whole value in quotes, with no space around them, and write a quote within it as ""`

// readValue reads a value, and leaves rest at the delimiter after it or at the end of the line.
func (r *reader) readValue() string {
	if r.spaced {
		r.rest = strings.TrimLeft(r.rest, " ")
	}
	if strings.HasPrefix(r.rest, `"`) {
		return r.readQuoted()
	}
	value := r.readPlain()
	if !r.lazy && strings.Contains(value, `"`) {
		r.err = format.ErrorAt(r.lines.Number, "a value has a quote but does not begin with one; %s", quoteAdvice)
	}
	return value
}

func (r *reader) readPlain() string {
	value, _, _ := strings.Cut(r.rest, r.delimiter)
	r.rest = r.rest[len(value):]
	return value
}

func (r *reader) readQuoted() string {
	start := r.rest
	firstLine := r.lines.Number
	hasStrayQuote := false
	r.value = r.value[:0]
	r.rest = r.rest[1:]
	for r.err == nil {
		text, after, found := strings.Cut(r.rest, `"`)
		r.value = append(r.value, text...)
		r.rest = after
		switch {
		case !found && hasStrayQuote:
			// The first quote did not begin a quoted value, as in: "Big" monitor.
			r.rest = start
			return r.readPlain()
		case !found:
			r.continueOnNextLine(firstLine)
		case after == "" || strings.HasPrefix(after, r.delimiter):
			return string(r.value)
		case after[0] == '"':
			r.value = append(r.value, '"')
			r.rest = after[1:]
		case r.lazy && firstLine == r.lines.Number:
			r.value = append(r.value, '"')
			hasStrayQuote = true
		case firstLine == r.lines.Number:
			r.err = format.ErrorAt(firstLine, "text follows a closing quote; %s", quoteAdvice)
		default:
			r.err = unclosedQuote(firstLine)
		}
	}
	return ""
}

// continueOnNextLine keeps the line end as part of a quoted value, and reads the next line.
func (r *reader) continueOnNextLine(firstLine int) {
	r.value = append(r.value, r.lines.End...)
	found := r.nextLine()
	switch {
	case r.err != nil:
	case !found:
		r.err = unclosedQuote(firstLine)
	case devices.Size(r.size) > r.limit:
		r.err = lines.TooLong(firstLine, "row, which may have a quote that is not closed,", r.limit)
	}
}

func unclosedQuote(line int) error {
	return format.ErrorAt(line, `a quote is not closed; end the value with a quote, and write a quote within it as ""`)
}

// endsInCR reports whether the first line end outside of quotes is a CR alone.
// Such a file may still have LF within its quoted values.
func endsInCR(sample []byte) bool {
	quoted := false
	for i, c := range sample {
		switch {
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '\r' || c == '\n'):
			return !bytes.HasPrefix(bytes.TrimLeft(sample[i:], "\r"), []byte("\n"))
		}
	}
	return false
}
