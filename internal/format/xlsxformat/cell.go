package xlsxformat

import (
	"errors"
	"strings"
)

// A cell is what the XML says about one cell.
type cell struct {
	// kind is the attribute t, and style the attribute s.
	kind, style string
	text        string
	// hasText tells an empty text from a missing one.
	hasText, hasFormula bool
}

var errNotCalculated = errors.New("the formula has no saved result; open the workbook in a spreadsheet program and save it")

func (r *rowReader) readCell(s *scanner, start element) cell {
	c := cell{kind: start.get("t"), style: start.get("s")}
	isInline := false
	for e := range s.children() {
		switch {
		case e.name == "f":
			c.hasFormula = true
		case e.name == "v" && !isInline:
			r.buffer = s.appendText(r.buffer[:0])
			c.hasText = true
		case e.name == "is":
			r.buffer = appendRichText(r.buffer[:0], s)
			c.hasText = true
			c.kind = "inlineStr"
			isInline = true
		}
	}
	if c.hasText {
		c.text = string(r.buffer)
	}
	return c
}

// value returns the text that the sheet shows for a cell.
func (w *workbook) value(c cell) (string, error) {
	if c.hasFormula && !w.hasResult(c) {
		return "", errNotCalculated
	}
	if c.isString() {
		return unescape(c.text), nil
	}
	text := strings.TrimSpace(c.text)
	switch {
	case text == "" && c.kind == "e":
		return "", damaged("the cell has an error without a name")
	case text == "", c.kind == "e":
		return text, nil
	case c.kind == "s":
		return w.strings.get(text)
	case c.kind == "b":
		return boolean(text)
	case c.kind != "" && c.kind != "n" && c.kind != "d":
		return "", damaged("the cell has the unknown type %.32q", c.kind)
	}
	f, err := w.styles.format(c.style)
	if err != nil {
		return "", err
	}
	if c.kind == "d" {
		return f.Date(text, w.is1904), nil
	}
	return f.Number(text, w.is1904)
}

func (c cell) isString() bool { return c.kind == "str" || c.kind == "inlineStr" }

// hasResult reports whether a formula's result was saved. A library that cannot calculate saves nothing.
// Or it saves 0 or an empty string, and asks for a calculation when the workbook is opened.
func (w *workbook) hasResult(c cell) bool {
	text := strings.TrimSpace(c.text)
	if w.needsCalculation && text == "0" && (c.kind == "" || c.kind == "n") {
		return false
	}
	if w.needsCalculation && c.text == "" {
		return false
	}
	return text != "" || c.hasText && c.isString()
}

func boolean(text string) (string, error) {
	switch strings.ToLower(text) {
	case "1", "true":
		return "TRUE", nil
	case "0", "false":
		return "FALSE", nil
	}
	return "", damaged("%.32q is not a boolean", text)
}
