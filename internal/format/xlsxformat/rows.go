package xlsxformat

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/table"
	"github.com/sluice-engine/sluice/internal/units"
)

// A row is a row of a sheet that has values.
type row struct {
	table.Record
	// cellErr describes the first cell without a usable value.
	cellErr error
}

// A rowReader reads the rows of one sheet.
type rowReader struct {
	workbook *workbook
	options  format.Options
	row      row
	// previous is the number of the last complete row, and column that of the last cell. Both count from 1.
	previous, column int
	// rowSize and sheetSize count the bytes of the values. A shared string counts each time it is used.
	rowSize, sheetSize devices.Size
	buffer             []byte
}

// rows yields the rows with values after skip_lines, up to the first error.
func (w *workbook) rows(ctx context.Context, of sheet, o format.Options) iter.Seq2[row, error] {
	return format.UntilError(func(yield func(row) bool) error {
		if of.part == "" {
			return damaged("the part with the sheet %.64q is missing", of.name)
		}
		r := &rowReader{workbook: w, options: o}
		err := w.scan(ctx, of.part, "worksheet", maxContent(w.size), func(s *scanner, e element) {
			if e.name == "sheetData" {
				r.readRows(ctx, s, yield)
			}
		})
		switch {
		case err == nil, errors.Is(err, errStopped):
			return nil
		case r.row.Line > r.previous:
			return fmt.Errorf("row %d: %w", r.row.Line, err)
		case r.previous > 0:
			return fmt.Errorf("after row %d: %w", r.previous, err)
		}
		return err
	})
}

func (r *rowReader) readRows(ctx context.Context, s *scanner, yield func(row) bool) {
	for e := range s.children() {
		if e.name != "row" {
			continue
		}
		s.fail(ctx.Err())
		r.readRow(s, e)
		if s.err != nil {
			return
		}
		r.previous = r.row.Line
		if hasValues(r.row) && !yield(r.row) {
			s.fail(errStopped)
		}
	}
}

func (r *rowReader) readRow(s *scanner, start element) {
	r.row = row{Record: table.Record{Values: r.row.Values[:0]}}
	r.column = 0
	r.rowSize = 0
	number := start.get("r")
	isNumbered := number != ""
	if !isNumbered {
		number = strconv.Itoa(r.previous + 1)
	}
	s.fail(r.setNumber(number))
	for e := range s.children() {
		if e.name != "c" {
			continue
		}
		letters, digits := splitReference(e.get("r"))
		// A row without a number takes it from its first cell.
		if !isNumbered && r.column == 0 && digits != "" {
			s.fail(r.setNumber(digits))
		}
		s.fail(r.moveTo(letters, digits))
		c := r.readCell(s, e)
		if s.err == nil && r.row.Line > r.options.SkipLines {
			s.fail(r.add(c))
		}
	}
}

func (r *rowReader) setNumber(text string) error {
	number, err := strconv.Atoi(text)
	switch {
	case err != nil || number < 1 || number > maxRows:
		return fmt.Errorf("the row number %.32q is not between 1 and the limit of %d", text, maxRows)
	case number <= r.previous:
		return damaged("row %d is repeated or out of order", number)
	}
	r.row.Line = number
	return nil
}

// splitReference splits a reference such as B7.
func splitReference(reference string) (letters, digits string) {
	letters = strings.TrimRight(reference, "0123456789")
	return letters, reference[len(letters):]
}

// moveTo sets the column of a cell. A cell without a reference follows the one before it.
func (r *rowReader) moveTo(letters, digits string) error {
	column := r.column + 1
	if letters != "" {
		column = columnNumber(letters)
	}
	number, err := strconv.Atoi(digits)
	switch {
	case column > table.MaxColumns:
		return fmt.Errorf("a cell is beyond the limit of %d columns", table.MaxColumns)
	case column == 0, digits != "" && (err != nil || number != r.row.Line):
		return damaged("%.32q is not a cell of this row", letters+digits)
	case column <= r.column:
		return damaged("the cell %s%d is repeated or out of order", letters, r.row.Line)
	}
	r.column = column
	return nil
}

// columnNumber returns 0 for text that is not letters. It stops counting above the last column.
func columnNumber(letters string) (number int) {
	for _, c := range strings.ToUpper(letters) {
		if c < 'A' || c > 'Z' {
			return 0
		}
		number = min(number*26+int(c-'A')+1, table.MaxColumns+1)
	}
	return number
}

func columnLetters(number int) (letters string) {
	for ; number > 0; number = (number - 1) / 26 {
		letters = string(rune('A'+(number-1)%26)) + letters
	}
	return letters
}

// add puts a cell's value in the current column.
func (r *rowReader) add(c cell) error {
	value, err := r.workbook.value(c)
	if err != nil {
		// The row must still count as one with values. yieldRecords keeps this text from reaching a message.
		value = "#ERROR"
		if r.row.cellErr == nil {
			r.row.cellErr = fmt.Errorf("row %d, column %s: %w", r.row.Line, columnLetters(r.column), err)
		}
	}
	if value == "" {
		return nil
	}
	// Each column counts as a byte, like a delimiter, so that empty columns are limited too.
	size := devices.Size(len(value) + r.column - len(r.row.Values))
	r.rowSize += size
	r.sheetSize += size
	if r.rowSize > r.options.MaxPart {
		return fmt.Errorf("the row is larger than the limit of %s, which is the server's --max-body", units.FormatSize(r.options.MaxPart))
	}
	if limit := maxContent(r.workbook.size); r.sheetSize > limit {
		return fmt.Errorf("the sheet's values together are larger than the limit of %s for a file of this size", units.FormatSize(limit))
	}
	for len(r.row.Values) < r.column-1 {
		r.row.Values = append(r.row.Values, "")
	}
	r.row.Values = append(r.row.Values, value)
	return nil
}
