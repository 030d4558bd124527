// Package fixedformat reads tables whose columns have fixed widths.
package fixedformat

import (
	"context"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/lines"
	"github.com/sluice-engine/sluice/internal/format/table"
)

// Format returns the fixed-width format.
func Format() *format.Format {
	layout := table.Layout{
		Records:          records,
		ShortRowAdvice:   "set short_lines: true if lines lose the spaces at their ends",
		ExtraValueAdvice: "the line is longer than the widths together, so correct them or the charset",
	}
	return &format.Format{
		Name: "fixed", Title: "fixed-width text", Part: "fixed-width row", NoParts: "there is no row",
		Split: layout.Split, Read: layout.Read, ParsedSize: table.ParsedSize, Validate: validate, ReadKeys: table.Keys("short_lines"),
	}
}

func validate(_ format.Use, o format.Options) []devices.Problem {
	if len(o.Columns) == 0 {
		return format.Problem("fixed needs the names and widths of its columns, as in columns: [{name: id, width: 8}]", "columns")
	}
	return table.Validate(o, true)
}

// records yields each line's values, without the spaces that pad them.
func records(_ context.Context, in format.Input, o format.Options) iter.Seq2[table.Record, error] {
	return format.UntilError(func(yield func(table.Record) bool) error {
		r := lines.NewReader(in, o.MaxPart)
		var record table.Record
		for r.Next() {
			if r.Number <= o.SkipLines {
				continue
			}
			record = table.Record{Line: r.Number, Values: divide(string(r.Text), o, record.Values[:0])}
			if !yield(record) {
				return nil
			}
		}
		return r.Err
	})
}

// divide appends a line's values. A line that is too short gets fewer values than there are columns, and one that
// is too long gets one more. Package table refuses both, unless the row is skipped.
func divide(line string, o format.Options, values []string) []string {
	for _, column := range o.Columns {
		if line == "" && !o.ShortLines {
			return values
		}
		end := 0
		for n := 0; n < column.Width && end < len(line); n++ {
			_, size := utf8.DecodeRuneInString(line[end:])
			end += size
		}
		values = append(values, strings.Trim(line[:end], " "))
		line = line[end:]
	}
	if table.IsFilled(line) {
		values = append(values, line)
	}
	return values
}
