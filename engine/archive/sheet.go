package archive

import (
	"io"
	"time"
)

// A Sheet writes CSV that a spreadsheet opens safely.
type Sheet struct{ out *csvWriter }

// NewSheet starts a file with a row of headings.
func NewSheet(w io.Writer, header ...string) Sheet { return Sheet{newCSVWriter(w, header...)} }

// Row writes one row. No cell can become a formula.
func (s Sheet) Row(cells ...string) error { return s.out.row(cells) }

// Finish writes what is still buffered.
func (s Sheet) Finish() error { return s.out.Finish() }

// SheetTime formats a time for a cell, in UTC. The zero time gives an empty cell.
func SheetTime(t time.Time) string { return formatTime(t) }
