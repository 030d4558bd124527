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

	"github.com/sluice-engine/sluice/internal/plaintext"
)

// maxColumns is a spreadsheet's limit. The CSV reader takes far more memory
// for a column than the one byte that it can cost in a file.
const maxColumns = 16_384

// usualDelimiters are those that a file in the wrong dialect is likely to have.
const usualDelimiters = ",;\t|"

func parseDelimiter(setting string) (delimiter rune, ok bool) {
	if strings.EqualFold(setting, "tab") || setting == `\t` {
		return '\t', true
	}
	r, size := utf8.DecodeRuneInString(cmp.Or(setting, ","))
	return r, size >= len(setting) && r != '"' && r != utf8.RuneError && !strings.ContainsRune("\x00\r\n", r) &&
		!unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// A sheet is CSV text, from its header on.
type sheet struct {
	text []byte
	// above counts the file's lines before text.
	above     int
	delimiter rune
	// chosen says that the delimiter is not merely the default.
	chosen bool
}

// csvRows checks the whole text first, so that a file gives all of its rows or none.
func csvRows(ctx context.Context, text []byte, c Config) (parts, error) {
	s := newSheet(text, c)
	if err := cmp.Or(s.checkLineEnd(), s.checkDelimiter(), s.checkWidth()); err != nil {
		return parts{}, err
	}
	all := parts{whyNone: "there is no row below the header"}
	if c.SkipFirstRows > 0 || c.SkipLastRows > 0 {
		all.whyNone += ", but for those to skip"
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
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return parts{}, err
		}
	}
	all.bodies = func(yield func([]byte, error) bool) {
		for r := range rows { // the same text again, so without an error
			if r.line != h.line && !yield(h.object(r)) {
				return
			}
		}
	}
	return all, nil
}

// newSheet passes over what stands above the header: the lines to skip, empty
// rows, and the "sep=;" line by which a file tells a spreadsheet its delimiter.
func newSheet(text []byte, c Config) sheet {
	s := sheet{text: text, chosen: c.Delimiter != ""}
	s.delimiter, _ = parseDelimiter(c.Delimiter)
	for line := range bytes.Lines(text) {
		declared, declares := bytes.CutPrefix(bytes.ToLower(bytes.Trim(line, "\"\r\n")), []byte("sep="))
		if delimiter, ok := parseDelimiter(string(declared)); declares && ok {
			s.delimiter, s.chosen = delimiter, true
		} else if s.above >= c.SkipLines && len(bytes.Trim(line, " \r\n"+usualDelimiters)) > 0 {
			break
		}
		s.text, s.above = s.text[len(line):], s.above+1
	}
	return s
}

// unquoted yields the characters that stand outside of quotes, with their offsets.
func (s sheet) unquoted(yield func(int, rune) bool) {
	quoted := false
	for i, r := range string(s.text) {
		if r == '"' {
			quoted = !quoted
		} else if !quoted && !yield(i, r) {
			return
		}
	}
}

// checkLineEnd refuses rows that end in a carriage return alone, in a file that has line feeds too.
func (s sheet) checkLineEnd() error {
	for i, r := range s.unquoted {
		if r == '\n' {
			break
		} else if r == '\r' && i+1 < len(s.text) && s.text[i+1] != '\n' {
			return faultAt(s.above+1, "the header ends in a carriage return alone; save the file with LF or CRLF line ends")
		}
	}
	return nil
}

// checkDelimiter refuses a header that looks divided by something else, since
// its rows could pass for one wide column.
func (s sheet) checkDelimiter() error {
	own, others := 0, [len(usualDelimiters)]int{}
	for _, r := range s.unquoted {
		if r == '\n' {
			break
		} else if r == s.delimiter {
			own++
		} else if i := strings.IndexRune(usualDelimiters, r); i >= 0 {
			others[i]++
		}
	}
	most := slices.Max(others[:])
	if most == 0 || most < own || s.chosen && own > 0 {
		return nil
	}
	other := strconv.Quote(string(usualDelimiters[slices.Index(others[:], most)]))
	return faultAt(s.above+1, "the header looks divided by %s, not %q; set delimiter: %[1]s, or skip_lines if this line is a title, or quote a name that holds it",
		other, string(s.delimiter))
}

func (s sheet) checkWidth() error {
	columns := 1
	for i, r := range s.unquoted {
		switch r {
		case '\n':
			columns = 1
		case s.delimiter:
			if columns++; columns > maxColumns {
				return faultAt(s.above+plaintext.LineOf(s.text, i), "the row has more than %d columns", maxColumns)
			}
		}
	}
	return nil
}

// isSpaced reports whether the header has a space after each delimiter, as typed files do.
func (s sheet) isSpaced() bool {
	line, _, _ := bytes.Cut(s.text, []byte("\n"))
	delimiters := bytes.Count(line, []byte(string(s.delimiter)))
	return delimiters > 0 && !unicode.IsSpace(s.delimiter) && delimiters == bytes.Count(line, []byte(string(s.delimiter)+" "))
}

// A row's values last until the next row is read.
type row struct {
	line   int
	values []string
}

// rows yields the rows that are not empty, up to the first error.
func (s sheet) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		reader := csv.NewReader(bytes.NewReader(s.text))
		reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = s.delimiter, -1, true
		reader.TrimLeadingSpace = s.isSpaced()
		for {
			values, err := reader.Read()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(row{}, s.explain(err))
				}
				return
			}
			if line, _ := reader.FieldPos(0); slices.ContainsFunc(values, filled) && !yield(row{s.above + line, values}, nil) {
				return
			}
		}
	}
}

// kept yields the header, and the rows below it less so many of the first and of the last.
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
			if (err != nil || n == 0 || n > first && n < end) && !yield(r, err) {
				return
			}
			n++
		}
	}
}

func (s sheet) explain(err error) error {
	const advice = `put the whole value in quotes, with no space around them, and write a quote within it as ""`
	switch fault, ok := errors.AsType[*csv.ParseError](err); {
	case !ok:
		return err
	case errors.Is(err, csv.ErrBareQuote):
		return faultAt(s.above+fault.Line, "a value has a quote but does not begin with one; %s", advice)
	default:
		return faultAt(s.above+fault.StartLine, "a quote is not closed, or text follows it; %s", advice)
	}
}

func filled(value string) bool { return strings.TrimSpace(value) != "" }

// A header names the columns. One without a name is left out, and must stay empty.
type header struct {
	line  int
	names []string
	// needed counts the columns up to the last that has a name.
	needed int
	// firstLine and firstWidth are of the first row below the header.
	firstLine, firstWidth int
}

func newHeader(r row) (*header, error) {
	h, columns := &header{line: r.line}, map[string]int{}
	for i, name := range r.values {
		name = strings.TrimSpace(name)
		if earlier, taken := columns[name]; taken {
			return nil, faultAt(r.line, "columns %d and %d are both named %.64q; rename one", earlier, i+1, name)
		} else if name != "" {
			columns[name], h.needed = i+1, i+1
		}
		h.names = append(h.names, name)
	}
	return h, nil
}

func (h *header) check(r row) error {
	width, advice := len(r.values), "quote a value that holds the delimiter"
	if h.firstLine == 0 {
		h.firstLine, h.firstWidth = r.line, width
		advice += ", or set skip_lines if a title stands above the header"
	}
	if width < h.needed {
		return faultAt(r.line, "the row ends after column %d, but the header on line %d has %d; give every row all of its columns, or set skip_last_rows if it is a footer", width, h.line, h.needed)
	}
	for i, value := range r.values {
		if (i >= h.needed || h.names[i] == "") && filled(value) {
			return faultAt(r.line, "column %d has a value, but no name in the header on line %d; name the column, or %s", i+1, h.line, advice)
		}
	}
	// Empty columns past the header's end are harmless on every row. On some
	// only, they may come of a stray delimiter that has shifted the values.
	if width != h.firstWidth && max(width, h.firstWidth) > len(h.names) {
		return faultAt(r.line, "the row has %d columns, but line %d has %d and the header %d; %s", width, h.firstLine, h.firstWidth, len(h.names), advice)
	}
	if (h.needed > 1 || strings.HasPrefix(r.values[0], "\uFEFF")) && slices.EqualFunc(r.values[:h.needed], h.names[:h.needed], isName) {
		return faultAt(r.line, "the header is repeated, as when files are joined; remove this line")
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
