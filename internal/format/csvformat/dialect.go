package csvformat

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/lines"
	"github.com/sluice-engine/sluice/internal/format/table"
)

// usualDelimiters are the delimiters that a file may have without a setting.
const usualDelimiters = ",;\t|"

// sampleRows is how many rows at the start of a file decide which delimiter fits.
const sampleRows = 50

// A dialect is how one file is written.
type dialect struct {
	delimiter string
	// spaced says that a space follows each delimiter, as in many hand-written files.
	spaced bool
	// linesAbove counts the lines before the first row.
	linesAbove int
}

func newLineReader(in format.Input, o format.Options) *lines.Reader {
	r := lines.NewReader(in, o.MaxPart)
	r.EndsInCR = r.EndsInCR || endsInCR(r.Sample())
	return r
}

// newReader returns a reader that starts at the first row.
func (d dialect) newReader(in format.Input, o format.Options) *reader {
	r := &reader{dialect: d, lines: newLineReader(in, o), lazy: o.LazyQuotes, limit: o.MaxPart}
	for range d.linesAbove {
		r.lines.Next()
	}
	return r
}

// findDialect reads the start of a file. It skips the lines that skip_lines names, empty rows,
// and the "sep=;" line with which a file declares its delimiter to a spreadsheet.
func findDialect(in format.Input, o format.Options) (d dialect, err error) {
	stated := o.Delimiter
	o.SkipLines = max(o.SkipLines, titleLines(in, o))
	r := newLineReader(in, o)
	for r.Next() {
		declared, declares := bytes.CutPrefix(bytes.ToLower(bytes.Trim(r.Text, `"`)), []byte("sep="))
		if _, ok := parseDelimiter(string(declared)); declares && ok {
			stated = string(declared)
		} else if r.Number > o.SkipLines && len(bytes.Trim(r.Text, " "+usualDelimiters)) > 0 {
			break
		}
		d.linesAbove++
	}
	if r.Err != nil {
		return d, r.Err
	}
	first := string(r.Text)
	if stated == "" {
		d.delimiter, err = d.chooseDelimiter(first, in, o)
	} else {
		d.delimiter, _ = parseDelimiter(stated)
		err = d.checkDelimiter(first, in, o)
	}
	d.spaced = len(o.Columns) == 0 && isSpaced(first, d.delimiter)
	return d, err
}

// titleLines counts the lines above the header that the settings name. It is 0 if they name none, or it is not found.
func titleLines(in format.Input, o format.Options) int {
	if o.Header == nil || !*o.Header || len(o.Columns) == 0 {
		return 0
	}
	delimiter, _ := parseDelimiter(o.Delimiter)
	r := newLineReader(in, o)
	for r.Next() {
		values := strings.FieldsFunc(string(r.Text), func(c rune) bool { return strings.ContainsRune(`"`+delimiter+usualDelimiters, c) })
		if r.Number > o.SkipLines && !table.MayBeTitle(r.Number, values, o) {
			if table.MayBeTitle(1, values, o) {
				return 0 // this line is too far down, and is no header either
			}
			return r.Number - 1
		}
	}
	return 0
}

func isSpaced(header, delimiter string) bool {
	count := strings.Count(header, delimiter)
	return count > 0 && strings.TrimSpace(delimiter) != "" && count == strings.Count(header, delimiter+" ")
}

// A trial is the first rows of a file, as one delimiter divides them.
type trial struct {
	delimiter string
	// widths counts the columns of each row, and lines has its line.
	widths, lines []int
	// fitting counts the rows that have the columns of the first.
	fitting int
}

// trials tries each usual delimiter. It returns first those that divide the first row, and then the others.
func (d dialect) trials(firstLine string, in format.Input, o format.Options) (dividing, others []trial) {
	o.LazyQuotes = true // a stray quote gets its own error later
	for _, delimiter := range strings.Split(usualDelimiters, "") {
		d.delimiter = delimiter
		d.spaced = isSpaced(firstLine, delimiter)
		t := trial{delimiter: delimiter}
		r := d.newReader(in, o)
		for len(t.widths) < sampleRows && r.next() {
			t.add(r.record)
		}
		if len(t.widths) > 0 && t.widths[0] > 1 {
			dividing = append(dividing, t)
		} else {
			others = append(others, t)
		}
	}
	return dividing, others
}

func (t *trial) add(r table.Record) {
	if !slices.ContainsFunc(r.Values, table.IsFilled) {
		return
	}
	t.widths = append(t.widths, len(r.Values))
	t.lines = append(t.lines, r.Line)
	width := t.widths[0]
	if len(r.Values) >= width && !slices.ContainsFunc(r.Values[width:], table.IsFilled) {
		t.fitting++
	}
}

// chooseDelimiter returns the delimiter that divides the first row. If several do, the following rows must decide.
func (d dialect) chooseDelimiter(firstLine string, in format.Input, o format.Options) (string, error) {
	dividing, others := d.trials(firstLine, in, o)
	if len(dividing) == 0 {
		return ",", checkOneColumn(others, o)
	}
	score := func(t trial) int {
		if t.widths[0] < len(o.Columns) {
			return 0
		}
		return t.fitting
	}
	slices.SortStableFunc(dividing, func(a, b trial) int { return score(b) - score(a) })
	best := dividing[0]
	hasRows := len(best.widths) > 1 || len(o.Columns) > 0
	if len(dividing) > 1 && hasRows && score(dividing[1]) == score(best) {
		return "", format.ErrorAt(best.lines[0], "the rows can be divided by %q or by %q; set delimiter", best.delimiter, dividing[1].delimiter)
	}
	return best.delimiter, nil
}

// checkOneColumn refuses a file whose first row has one column, if most other rows have several.
// That row is then a title, and each row would be read as one wide value.
func checkOneColumn(trials []trial, o format.Options) error {
	if len(o.Columns) == 1 {
		return nil
	}
	for _, t := range trials {
		first := slices.IndexFunc(t.widths, func(width int) bool { return width > 1 })
		if first < 0 {
			continue
		}
		later := t.widths[first:]
		undivided := len(slices.DeleteFunc(slices.Clone(later), func(width int) bool { return width > 1 }))
		if len(later) > 1 && 2*undivided < len(later) {
			return format.ErrorAt(t.lines[0], "this row has one column, but the rows from line %d are divided by %q; "+
				"set skip_lines: %d if there is a title above the header, or set columns", t.lines[first], t.delimiter, t.lines[first]-1)
		}
	}
	return nil
}

// checkDelimiter refuses a first row that lacks the stated delimiter and has another.
// Otherwise each row would be read as one wide value.
func (d dialect) checkDelimiter(firstLine string, in format.Input, o format.Options) error {
	if strings.Contains(firstLine, d.delimiter) || len(o.Columns) == 1 {
		return nil
	}
	dividing, _ := d.trials(firstLine, in, o)
	if len(dividing) == 0 || slices.ContainsFunc(dividing, func(t trial) bool { return t.delimiter == d.delimiter }) {
		return nil
	}
	other := strconv.Quote(dividing[0].delimiter)
	return format.ErrorAt(dividing[0].lines[0], "the header looks divided by %s, not %q; "+
		"set delimiter: %[1]s, or skip_lines if this line is a title, or quote a name that holds it", other, d.delimiter)
}
