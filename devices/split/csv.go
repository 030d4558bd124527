package split

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/internal/format/plaintext"
)

// maxColumns is the limit of common spreadsheets. A limit is needed because a
// column can be one byte in the file, but takes far more memory in the CSV
// reader.
const maxColumns = 16_384

// usualDelimiters are the delimiters that a file is likely to have if it does
// not use the configured one.
const usualDelimiters = ",;\t|"

func parseDelimiter(setting string) (delimiter rune, ok bool) {
	if strings.EqualFold(setting, "tab") || setting == `\t` {
		return '\t', true
	}
	r, size := utf8.DecodeRuneInString(cmp.Or(setting, ","))
	isOneCharacter := size >= len(setting) && r != utf8.RuneError
	isReserved := strings.ContainsRune("\"\x00\r\n", r) || unicode.IsLetter(r) || unicode.IsDigit(r)
	return r, isOneCharacter && !isReserved
}

// A sheet is CSV text that starts at its header.
type sheet struct {
	text []byte
	// linesAbove counts the file's lines before text.
	linesAbove int
	delimiter  rune
	// explicit is true if the settings or the file name the delimiter.
	explicit bool
}

// csvRows checks the whole text first, so a file gives either all of its rows
// or none.
func csvRows(ctx context.Context, text []byte, c Config) (parts, error) {
	s := newSheet(text, c)
	if err := cmp.Or(s.checkLineEnd(), s.checkDelimiter(), s.checkWidth()); err != nil {
		return parts{}, err
	}
	all := parts{emptyReason: "there is no row below the header"}
	if c.SkipFirstRows > 0 || c.SkipLastRows > 0 {
		all.emptyReason += ", except the skipped ones"
	}
	rows := s.kept(c.SkipFirstRows, c.SkipLastRows)
	var h *header
	for r, err := range rows {
		switch {
		case err != nil:
		case h == nil:
			h, err = newHeader(r)
		default:
			all.count++
			err = h.check(r)
		}
		if err != nil {
			return parts{}, err
		}
		if err := ctx.Err(); err != nil {
			return parts{}, err
		}
	}
	all.bodies = func(yield func([]byte, error) bool) {
		for r := range rows { // the text was checked above, so there is no error
			if r.line == h.line {
				continue
			}
			if !yield(h.object(r)) {
				return
			}
		}
	}
	return all, nil
}

// newSheet skips what comes before the header: the lines that skip_lines names,
// empty rows, and the "sep=;" line with which a file declares its delimiter to
// a spreadsheet.
func newSheet(text []byte, c Config) sheet {
	s := sheet{text: text, explicit: c.Delimiter != ""}
	s.delimiter, _ = parseDelimiter(c.Delimiter)
	for line := range bytes.Lines(text) {
		declared, declares := bytes.CutPrefix(bytes.ToLower(bytes.Trim(line, "\"\r\n")), []byte("sep="))
		delimiter, ok := parseDelimiter(string(declared))
		if declares && ok {
			s.delimiter = delimiter
			s.explicit = true
		} else if s.linesAbove >= c.SkipLines && len(bytes.Trim(line, " \r\n"+usualDelimiters)) > 0 {
			break
		}
		s.text = s.text[len(line):]
		s.linesAbove++
	}
	return s
}

// unquoted yields the characters outside of quotes, with their offsets.
func (s sheet) unquoted(yield func(int, rune) bool) {
	quoted := false
	for i, r := range string(s.text) {
		if r == '"' {
			quoted = !quoted
			continue
		}
		if quoted {
			continue
		}
		if !yield(i, r) {
			return
		}
	}
}

// checkLineEnd refuses rows that end in a carriage return alone, in a file that has line feeds too.
func (s sheet) checkLineEnd() error {
	for i, r := range s.unquoted {
		if r == '\n' {
			break
		}
		if r == '\r' && i+1 < len(s.text) && s.text[i+1] != '\n' {
			return errorAt(s.linesAbove+1, "the header ends in a carriage return alone; save the file with LF or CRLF line ends")
		}
	}
	return nil
}

// checkDelimiter refuses a header that seems to use another delimiter.
// Otherwise each row would be read as one wide column.
func (s sheet) checkDelimiter() error {
	own := 0
	others := [len(usualDelimiters)]int{}
	for _, r := range s.unquoted {
		if r == '\n' {
			break
		}
		if r == s.delimiter {
			own++
		} else if i := strings.IndexRune(usualDelimiters, r); i >= 0 {
			others[i]++
		}
	}
	most := slices.Max(others[:])
	if most == 0 || most < own || (s.explicit && own > 0) {
		return nil
	}
	other := strconv.Quote(string(usualDelimiters[slices.Index(others[:], most)]))
	return errorAt(s.linesAbove+1, "the header looks divided by %s, not %q; set delimiter: %[1]s, or skip_lines if this line is a title, or quote a name that holds it",
		other, string(s.delimiter))
}

func (s sheet) checkWidth() error {
	columns := 1
	for i, r := range s.unquoted {
		switch r {
		case '\n':
			columns = 1
		case s.delimiter:
			columns++
			if columns > maxColumns {
				return errorAt(s.linesAbove+plaintext.LineOf(s.text, i), "the row has more than %d columns", maxColumns)
			}
		}
	}
	return nil
}

// isSpaced reports whether the header has a space after each delimiter, as
// hand-written files often do.
func (s sheet) isSpaced() bool {
	line, _, _ := bytes.Cut(s.text, []byte("\n"))
	delimiters := bytes.Count(line, []byte(string(s.delimiter)))
	return delimiters > 0 && !unicode.IsSpace(s.delimiter) && delimiters == bytes.Count(line, []byte(string(s.delimiter)+" "))
}

// A row is one CSV record. Its values are valid only until the next row is
// read.
type row struct {
	line   int
	values []string
}

// rows yields the rows that are not empty, up to the first error.
func (s sheet) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		reader := csv.NewReader(bytes.NewReader(s.text))
		reader.Comma = s.delimiter
		reader.FieldsPerRecord = -1
		reader.ReuseRecord = true
		reader.TrimLeadingSpace = s.isSpaced()
		for {
			values, err := reader.Read()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(row{}, s.explain(err))
				}
				return
			}
			if !slices.ContainsFunc(values, filled) {
				continue
			}
			line, _ := reader.FieldPos(0)
			if !yield(row{s.linesAbove + line, values}, nil) {
				return
			}
		}
	}
}

// kept yields the header and the rows below it. It leaves out the given numbers
// of rows at the start and at the end.
func (s sheet) kept(first, last int) iter.Seq2[row, error] {
	end := math.MaxInt
	if last > 0 {
		end = -last
		for range s.rows() {
			end++
		}
	}
	return func(yield func(row, error) bool) {
		n := 0
		for r, err := range s.rows() {
			isHeader := n == 0
			inRange := n > first && n < end
			n++
			if err == nil && !isHeader && !inRange {
				continue
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func (s sheet) explain(err error) error {
	const advice = `put the whole value in quotes, with no space around them, and write a quote within it as ""`
	fault, ok := errors.AsType[*csv.ParseError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, csv.ErrBareQuote):
		return errorAt(s.linesAbove+fault.Line, "a value has a quote but does not begin with one; %s", advice)
	default:
		return errorAt(s.linesAbove+fault.StartLine, "a quote is not closed, or text follows it; %s", advice)
	}
}

func filled(value string) bool { return strings.TrimSpace(value) != "" }

// A header names the columns. A column without a name is left out, and must be
// empty.
type header struct {
	line  int
	names []string
	// needed counts the columns up to the last that has a name.
	needed int
	// firstLine and firstWidth describe the first row below the header.
	firstLine, firstWidth int
}

func newHeader(r row) (*header, error) {
	h := &header{line: r.line}
	columns := map[string]int{}
	for i, name := range r.values {
		name = strings.TrimSpace(name)
		if earlier, taken := columns[name]; taken {
			return nil, errorAt(r.line, "columns %d and %d are both named %.64q; rename one", earlier, i+1, name)
		}
		if name != "" {
			columns[name] = i + 1
			h.needed = i + 1
		}
		h.names = append(h.names, name)
	}
	return h, nil
}

func (h *header) check(r row) error {
	width := len(r.values)
	advice := "quote a value that holds the delimiter"
	if h.firstLine == 0 {
		h.firstLine = r.line
		h.firstWidth = width
		advice += ", or set skip_lines if there is a title above the header"
	}
	if width < h.needed {
		return errorAt(r.line, "the row ends after column %d, but the header on line %d has %d; give every row all of its columns, or set skip_last_rows if it is a footer", width, h.line, h.needed)
	}
	for i, value := range r.values {
		if (i >= h.needed || h.names[i] == "") && filled(value) {
			return errorAt(r.line, "column %d has a value, but no name in the header on line %d; name the column, or %s", i+1, h.line, advice)
		}
	}
	// Empty columns after the header's end are harmless if every row has them. If
	// only some rows do, an extra delimiter may have shifted the values.
	if width != h.firstWidth && max(width, h.firstWidth) > len(h.names) {
		return errorAt(r.line, "the row has %d columns, but line %d has %d and the header %d; %s", width, h.firstLine, h.firstWidth, len(h.names), advice)
	}
	// With one column a value may equal the name by chance, unless it has a byte order mark.
	mayBeHeader := h.needed > 1 || strings.HasPrefix(r.values[0], "\uFEFF")
	if mayBeHeader && slices.EqualFunc(r.values[:h.needed], h.names[:h.needed], isName) {
		return errorAt(r.line, "the header is repeated, as when files are joined; remove this line")
	}
	return nil
}

func isName(value, name string) bool {
	return strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")) == name
}

// object writes a checked row as JSON.
func (h *header) object(r row) ([]byte, error) {
	object := map[string]any{}
	for i, name := range h.names[:h.needed] {
		if name != "" {
			object[name] = r.values[i]
		}
	}
	return gojq.Marshal(object)
}
