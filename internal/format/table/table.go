// Package table turns the records of a CSV file, a sheet or a fixed-width file into rows with named values.
package table

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// MaxColumns is the limit of common spreadsheets. A limit is needed because a
// column can be one byte in a file, but takes far more memory.
const MaxColumns = 16_384

// maxSkippedLast limits skip_last_rows, because those rows are kept in memory.
const maxSkippedLast = 10_000

// A Record is one row as it is in the file. Values is valid only until the next record is read.
type Record struct {
	// Line is where the record begins, counted from 1.
	Line   int
	Values []string
}

// A Layout says how one format of table is read.
type Layout struct {
	// Records yields the records after skip_lines, up to the first error.
	Records func(context.Context, format.Input, format.Options) iter.Seq2[Record, error]
	// IsSheet says that a record is a row of cells, which leaves out the empty cells at its end.
	IsSheet bool
	// ShortRowAdvice and ExtraValueAdvice say what may help if a row has too few values, or one without a name.
	ShortRowAdvice, ExtraValueAdvice string
}

// A Row is a record below the header. It is valid only until the next row is read.
type Row struct {
	Line   int
	header *header
	values []string
}

// Object returns the row's named values, in the order of the columns.
func (r Row) Object() jsonvalue.Object {
	object := make(jsonvalue.Object, 0, len(r.header.sorted))
	for i, name := range r.header.names {
		if name != "" {
			object = append(object, jsonvalue.Member{Name: name, Value: r.value(i)})
		}
	}
	return object
}

func (r Row) value(column int) string {
	if column < len(r.values) {
		return r.values[column]
	}
	return ""
}

// appendJSON writes the row as jq would: as an object with sorted keys.
func (r Row) appendJSON(out []byte) []byte {
	out = append(out, '{')
	for n, column := range r.header.sorted {
		if n > 0 {
			out = append(out, ',')
		}
		out = jsonvalue.AppendString(out, r.header.names[column])
		out = append(out, ':')
		out = jsonvalue.AppendString(out, r.value(column))
	}
	return append(out, '}')
}

// Rows yields the rows that the options keep, up to the first error.
func (l Layout) Rows(ctx context.Context, in format.Input, o format.Options) iter.Seq2[Row, error] {
	return format.UntilError(func(yield func(Row) bool) error {
		var h *header
		// noHeader is the error for the first row, while that may be a title.
		var noHeader error
		toSkip := o.SkipFirstRows
		// recent has the records that may still turn out to be the last ones.
		var recent []Record
		for record, err := range l.Records(ctx, in, o) {
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(record.Values, IsFilled) {
				continue
			}
			if h == nil {
				h, err = newHeader(record, o, l)
			}
			if err != nil && MayBeTitle(record.Line, record.Values, o) {
				noHeader = cmp.Or(noHeader, err)
				continue
			}
			if err != nil {
				return cmp.Or(noHeader, err)
			}
			noHeader = nil
			if record.Line == h.line {
				continue
			}
			if toSkip > 0 {
				toSkip--
				continue
			}
			if o.SkipLastRows > 0 {
				recent = append(recent, Record{record.Line, slices.Clone(record.Values)})
				if len(recent) <= o.SkipLastRows {
					continue
				}
				record = recent[0]
				recent = recent[1:]
			}
			if err := h.check(record); err != nil {
				return err
			}
			if !yield(Row{record.Line, h, record.Values}) {
				return nil
			}
		}
		return noHeader
	})
}

// IsFilled reports whether a value has anything but white space.
func IsFilled(value string) bool { return strings.TrimSpace(value) != "" }

// Split implements [format.Format.Split]. Each part is a JSON object of strings.
func (l Layout) Split(ctx context.Context, in format.Input, o format.Options) iter.Seq2[[]byte, error] {
	return format.UntilError(func(yield func([]byte) bool) error {
		var part []byte
		for row, err := range l.Rows(ctx, in, o) {
			if err != nil {
				return err
			}
			part = row.appendJSON(part[:0])
			if !yield(part) {
				return nil
			}
		}
		return nil
	})
}

// Read implements [format.Format.Read]. The value is an array with an object for each row.
func (l Layout) Read(ctx context.Context, in format.Input, o format.Options) (any, error) {
	rows := []any{}
	var size devices.Size
	var encoded []byte
	for row, err := range l.Rows(ctx, in, o) {
		if err != nil {
			return nil, err
		}
		// Each row repeats the names, and a workbook is compressed. So the size of the input is no limit.
		encoded = row.appendJSON(encoded[:0])
		size += devices.Size(len(encoded))
		if size > o.MaxPart {
			return nil, row.header.errorAt(row.Line, "the rows are larger than the server's --max-body; use a split")
		}
		rows = append(rows, row.Object())
	}
	return rows, nil
}

// ParsedSize implements [format.Format.ParsedSize] for a table in text. A value takes about 60 bytes besides its text,
// and is seldom shorter than five.
func ParsedSize(body []byte) devices.Size { return 12 * devices.Size(len(body)) }

// NoRows is [format.Format.NoParts] for a table.
const NoRows = "there is no row below the header"

// Keys returns the settings of every table, followed by more.
func Keys(more ...string) []string {
	return append([]string{"columns", "skip_lines", "skip_first_rows", "skip_last_rows"}, more...)
}

// Validate checks the settings of every table. hasWidths says that each column needs a width.
func Validate(o format.Options, hasWidths bool) (problems []devices.Problem) {
	refuse := func(text string, key ...string) { problems = append(problems, format.Problem(text, key...)...) }
	for key, count := range map[string]int{"skip_lines": o.SkipLines, "skip_first_rows": o.SkipFirstRows, "skip_last_rows": o.SkipLastRows} {
		if count < 0 {
			refuse("cannot be negative; to skip none, leave it out", key)
		}
	}
	if o.SkipLastRows > maxSkippedLast {
		refuse(fmt.Sprintf("can be at most %d", maxSkippedLast), "skip_last_rows")
	}
	if o.Header != nil && !*o.Header && len(o.Columns) == 0 {
		refuse("without a header the columns need names: set columns", "header")
	}
	named := map[string]bool{}
	for i, column := range o.Columns {
		name := strings.ToLower(column.Name)
		switch {
		case name != "" && named[name]:
			refuse("a column above already has this name", "columns", strconv.Itoa(i))
		case hasWidths && column.Width < 1:
			refuse("the column needs a width of at least 1, as in {name: id, width: 8}", "columns", strconv.Itoa(i))
		case !hasWidths && column.Width != 0:
			refuse("only fixed has widths: write the name alone", "columns", strconv.Itoa(i))
		}
		named[name] = true
	}
	return problems
}
