package archive

import (
	"bufio"
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// A spreadsheet that splits at semicolons or tabs begins a cell after those, and after a line break.
	formula = regexp.MustCompile(`(^|[;\t\r\n])([ \p{Z}"]*[-=+@＝＋－＠])`)
	// A plain number is one that a spreadsheet shows and saves as it is.
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,10})(\.\d{1,4})?$`)
	numeric     = regexp.MustCompile(`^ *\d*\.?\d+([eE][-+]?\d+)? *$`)
)

// escapeCell puts an apostrophe before what a spreadsheet would run as a formula, or round as a number.
func escapeCell(text string) string {
	switch {
	case plainNumber.MatchString(text):
		return text
	case numeric.MatchString(text):
		return "'" + text
	case !strings.ContainsAny(text, "-=+@＝＋－＠"):
		return text
	}
	return formula.ReplaceAllString(text, "$1'$2")
}

type csvWriter struct {
	out    *csv.Writer
	fields []string
}

// NewCSV returns a writer of one row for each message, with a column for each of the fields and none for bodies or metadata.
func NewCSV(w io.Writer, fields []string) Writer {
	header := []string{"id", "received_utc", "tried_utc", "state", "key", "attempts", "device", "reason", "size", "trace_id", "source_id"}
	for _, name := range fields {
		header = append(header, "field."+name)
	}
	t := newCSVWriter(w, header...)
	t.fields = fields
	return t
}

// newCSVWriter starts a file for spreadsheets, with a row of headings.
func newCSVWriter(w io.Writer, header ...string) *csvWriter {
	buffer := bufio.NewWriterSize(w, bufferSize)
	_, _ = buffer.WriteString("\uFEFF") // without it, Excel does not read UTF-8
	t := &csvWriter{out: csv.NewWriter(buffer)}
	t.out.UseCRLF = true
	_ = t.row(header) // the buffer keeps an error for the next write
	return t
}

func (t *csvWriter) Write(r *Record) error {
	row := []string{
		r.ID, formatTime(r.ReceivedAt), formatTime(r.TriedAt), r.State, r.Key, strconv.Itoa(int(r.Attempts)),
		r.Device, r.Reason, strconv.Itoa(int(r.Size)), r.TraceID, r.SourceID,
	}
	for _, name := range t.fields {
		row = append(row, r.Fields[name])
	}
	return t.row(row)
}

func (t *csvWriter) row(row []string) error {
	for i, text := range row {
		row[i] = escapeCell(text)
	}
	return t.out.Write(row)
}

// formatTime writes a time in the form that spreadsheets recognize.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime)
}

func (t *csvWriter) Finish() error {
	t.out.Flush()
	return t.out.Error()
}
