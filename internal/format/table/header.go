package table

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
)

// maxName limits the name of a column, because every row repeats it.
const maxName = 4096

// A header names the columns. A column without a name is left out.
type header struct {
	// line is 0 if the file has no header, and the names come from the setting columns.
	line  int
	names []string
	// sorted has the indexes of the named columns, sorted by name.
	sorted []int
	// needed counts the columns up to the last that has a name.
	needed int
	Layout
	// firstLine and firstWidth describe the first row that was checked.
	firstLine, firstWidth int
}

// newHeader returns the header of a table, given its first record that is not empty.
func newHeader(first Record, o format.Options, layout Layout) (*header, error) {
	h := &header{Layout: layout}
	if isHeader(first, o) {
		if err := h.readNames(first, o); err != nil {
			return nil, err
		}
	} else {
		for _, column := range o.Columns {
			h.names = append(h.names, column.Name)
		}
	}
	for i, name := range h.names {
		if name != "" {
			h.sorted = append(h.sorted, i)
			h.needed = i + 1
		}
	}
	slices.SortFunc(h.sorted, func(a, b int) int { return cmp.Compare(h.names[a], h.names[b]) })
	return h, nil
}

// isHeader reports whether the first record is a header. With the setting columns it is one if it has any of their names.
func isHeader(first Record, o format.Options) bool {
	if o.Header != nil {
		return *o.Header
	}
	return len(o.Columns) == 0 || slices.ContainsFunc(o.Columns, func(c format.Column) bool { return indexOfName(first.Values, c.Name) >= 0 })
}

// maxTitleLines is how many lines may be above a header without skip_lines.
const maxTitleLines = 20

// MayBeTitle reports whether a row may be skipped in the search for a header whose names the settings give.
func MayBeTitle(line int, values []string, o format.Options) bool {
	if o.Header == nil || !*o.Header || line > o.SkipLines+maxTitleLines {
		return false
	}
	return slices.ContainsFunc(o.Columns, func(c format.Column) bool { return c.Name != "" && indexOfName(values, c.Name) < 0 })
}

func indexOfName(values []string, name string) int {
	return slices.IndexFunc(values, func(value string) bool { return name != "" && isName(value, name) })
}

func isName(value, name string) bool {
	return strings.EqualFold(strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")), name)
}

var (
	// dataPattern matches a number, a date or a time, which are more often values than names.
	dataPattern = regexp.MustCompile(`^[-+]?\d[\d.,:/ T-]*$`)
	yearPattern = regexp.MustCompile(`^(19|20)\d\d$`)
)

func (h *header) readNames(first Record, o format.Options) error {
	h.line = first.Line
	for _, value := range first.Values {
		h.names = append(h.names, strings.TrimSpace(value))
	}
	for _, column := range o.Columns {
		i := indexOfName(first.Values, column.Name)
		if i >= 0 {
			h.names[i] = column.Name
		} else if column.Name != "" {
			return h.errorAt(h.line, "the header has no column %.64q; correct columns, or set header: false if this row is data", column.Name)
		}
	}
	columns := map[string]int{}
	mayBeData := o.Header == nil && len(o.Columns) == 0
	for i, name := range h.names {
		earlier, taken := columns[name]
		switch {
		case name == "":
			continue
		case mayBeData && dataPattern.MatchString(name) && !yearPattern.MatchString(name):
			return h.errorAt(h.line, "column %d is named %.64q, which looks like a value; "+
				"set columns if the file has no header, skip_lines if this is a title, or header: true", i+1, name)
		case taken:
			return h.errorAt(h.line, "columns %d and %d are both named %.64q; rename one, or set columns and skip_lines", earlier, i+1, name)
		case len(name) > maxName:
			return h.errorAt(h.line, "the name of column %d is longer than the limit of %d bytes", i+1, maxName)
		}
		columns[name] = i + 1
	}
	return nil
}

func (h *header) errorAt(line int, text string, args ...any) error {
	return fmt.Errorf("%s: %s", h.place(line), fmt.Sprintf(text, args...))
}

func (h *header) place(line int) string {
	if h.IsSheet {
		return fmt.Sprintf("row %d", line)
	}
	return fmt.Sprintf("line %d", line)
}

// origin says where the names come from.
func (h *header) origin() string {
	if h.line == 0 {
		return "the setting columns"
	}
	return "the header on " + h.place(h.line)
}

// check refuses a record whose values may be in the wrong columns.
func (h *header) check(r Record) error {
	width := len(r.Values)
	if h.firstLine == 0 {
		h.firstLine = r.Line
		h.firstWidth = width
	}
	if width < h.needed && !h.IsSheet {
		return h.errorAt(r.Line, "the row ends after column %d, but %s has %d; %s, or set skip_last_rows if it is a footer%s",
			width, h.origin(), h.needed, h.ShortRowAdvice, h.titleAdvice(r))
	}
	for i, value := range r.Values {
		// The setting columns leaves a column out on purpose, where a header may only have lost a name.
		isLeftOut := h.line == 0 && i < len(h.names)
		hasName := i < h.needed && h.names[i] != ""
		if !hasName && !isLeftOut && IsFilled(value) {
			return h.errorAt(r.Line, "column %d has a value, but no name in %s; %s%s", i+1, h.origin(), h.ExtraValueAdvice, h.titleAdvice(r))
		}
	}
	// Empty columns after the header's end are harmless if every row has them. If
	// only some rows do, an extra delimiter may have shifted the values.
	if width != h.firstWidth && max(width, h.firstWidth) > len(h.names) && !h.IsSheet {
		return h.errorAt(r.Line, "the row has %d columns, but line %d has %d and the header %d; %s", width, h.firstLine, h.firstWidth, len(h.names), h.ExtraValueAdvice)
	}
	// With one column a value may equal the name by chance, unless it has a byte order mark.
	mayBeHeader := h.line != 0 && width >= h.needed && (h.needed > 1 || strings.HasPrefix(r.Values[0], "\uFEFF"))
	if mayBeHeader && slices.EqualFunc(r.Values[:h.needed], h.names[:h.needed], isName) {
		return h.errorAt(r.Line, "the header is repeated, as when files are joined; remove it here")
	}
	return nil
}

// titleAdvice suggests skip_lines if the header may be a title: the record is the first, or the header has one name.
func (h *header) titleAdvice(r Record) string {
	if r.Line == 1 || (r.Line != h.firstLine && len(h.sorted) > 1) {
		return ""
	}
	return fmt.Sprintf("; set skip_lines: %d if all above it is a title", r.Line-1)
}
