package csvformat

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// write writes an array of objects, or one object. By default there is a header, except
// for one object with the setting columns: that is a row to append to a file.
func write(value any, o format.Options) ([]byte, error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	rows := make([]jsonvalue.Object, len(list))
	for i, item := range list {
		row, ok := item.(jsonvalue.Object)
		if !ok {
			return nil, fmt.Errorf("CSV needs an object or an array of objects, but row %d is not an object", i+1)
		}
		rows[i] = row
	}
	names, columnOf := columnsOf(rows, o.Columns)
	hasHeader := isList || len(o.Columns) == 0
	if o.Header != nil {
		hasHeader = *o.Header
	}
	w := newWriter(o)
	if hasHeader && len(names) > 0 {
		w.writeRow(names)
	}
	cells := make([]string, len(names))
	for i, row := range rows {
		clear(cells)
		found := false
		for _, member := range row {
			if column, wanted := columnOf[member.Name]; wanted {
				cells[column] = jsonvalue.Text(member.Value)
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("row %d has none of the columns", i+1)
		}
		w.writeRow(cells)
		if devices.Size(len(w.out)) > o.MaxPart {
			return nil, errors.New("the CSV is larger than the server's --max-body")
		}
	}
	return w.out, nil
}

// columnsOf returns the names from the setting, or else every key of the rows in the order of its first use.
func columnsOf(rows []jsonvalue.Object, setting []format.Column) (names []string, columnOf map[string]int) {
	columnOf = map[string]int{}
	for i, column := range setting {
		names = append(names, column.Name)
		columnOf[column.Name] = i
	}
	if names != nil {
		return names, columnOf
	}
	for _, row := range rows {
		for _, member := range row {
			if _, known := columnOf[member.Name]; !known {
				columnOf[member.Name] = len(names)
				names = append(names, member.Name)
			}
		}
	}
	return names, columnOf
}

// A writer is not encoding/csv, because with CRLF that changes the line ends within a value.
type writer struct {
	delimiter, lineEnd string
	keepFormulas       bool
	out                []byte
}

func newWriter(o format.Options) *writer {
	w := &writer{lineEnd: "\n", keepFormulas: o.KeepFormulas, out: []byte{}}
	w.delimiter, _ = parseDelimiter(o.Delimiter)
	if o.CRLF {
		w.lineEnd = "\r\n"
	}
	return w
}

func (w *writer) writeRow(cells []string) {
	for i, cell := range cells {
		if i > 0 {
			w.out = append(w.out, w.delimiter...)
		}
		if !w.keepFormulas && isFormula(cell) {
			cell = "'" + cell
		}
		// Every usual delimiter is quoted, because a spreadsheet may divide the row at another one than ours.
		isEmptyRow := len(cells) == 1 && cell == ""
		if isEmptyRow || strings.ContainsAny(cell, "\"\r\n"+usualDelimiters) || strings.Contains(cell, w.delimiter) {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		w.out = append(w.out, cell...)
	}
	w.out = append(w.out, w.lineEnd...)
}

var (
	formulaStart = regexp.MustCompile(`^[\s\p{Z}]*[-=+@＝＋－＠]`)
	// signedNumber matches a number or a telephone number. It has no name, so it can call nothing.
	signedNumber = regexp.MustCompile(`^\s*[-+][\d\s().,/+-]*([eE][-+]?\d+)?$`)
)

func isFormula(cell string) bool {
	return formulaStart.MatchString(cell) && !signedNumber.MatchString(cell)
}
