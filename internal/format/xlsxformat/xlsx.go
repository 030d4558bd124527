// Package xlsxformat reads one sheet of an Excel workbook as a table.
//
// It uses archive/zip and encoding/xml directly. The usual library, excelize, keeps unzipped parts in memory or in
// temporary files, and its row iterator ends without an error at damaged XML, which would lose rows.
// Here a sheet is streamed, and only the shared strings and the number formats stay in memory.
package xlsxformat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/table"
)

// Format returns the workbook format.
func Format() *format.Format {
	layout := Layout()
	return &format.Format{
		Name: "xlsx", Title: "Excel workbook", Part: "sheet row", NoParts: table.NoRows,
		Split: layout.Split, Read: layout.Read, ParsedSize: parsedSize, Validate: validate,
		ReadKeys: table.Keys("sheet", "header"),
	}
}

// Layout returns the reader of sheets.
func Layout() table.Layout {
	return table.Layout{
		Records:          records,
		IsSheet:          true,
		ExtraValueAdvice: "name the column (a merged cell names only its first column)",
	}
}

func validate(_ format.Use, o format.Options) []devices.Problem { return table.Validate(o, false) }

// parsedSize estimates from the unzipped XML, where a cell takes about a third of the memory of its value.
func parsedSize(body []byte) devices.Size {
	a, err := openArchive(io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))))
	if err != nil {
		// Read refuses this body before it unzips anything.
		return 0
	}
	return 3 * a.xmlSize()
}

func records(ctx context.Context, in format.Input, o format.Options) iter.Seq2[table.Record, error] {
	return format.UntilError(func(yield func(table.Record) bool) error {
		w, err := openWorkbook(ctx, in.Bytes)
		if err != nil {
			return err
		}
		s, err := w.chooseSheet(ctx, o)
		if err != nil {
			return err
		}
		return yieldRecords(w.rows(ctx, s, o), o.SkipLastRows, yield)
	})
}

// yieldRecords stops at a cell without a usable value, unless skip_last_rows leaves out its row.
// Package table holds back that many rows, so the error can wait until the row is known not to be one of them.
func yieldRecords(rows iter.Seq2[row, error], skipLast int, yield func(table.Record) bool) error {
	var cellErr error
	rowsAfter := 0
	for r, err := range rows {
		if err != nil {
			return err
		}
		if cellErr == nil {
			cellErr = r.cellErr
		} else {
			rowsAfter++
		}
		if cellErr != nil && rowsAfter >= skipLast {
			return fmt.Errorf("%w; set skip_lines or skip_last_rows if the row is a title or a footer", cellErr)
		}
		if !yield(r.Record) {
			return nil
		}
	}
	return nil
}

func hasValues(r row) bool { return slices.ContainsFunc(r.Values, table.IsFilled) }
