// Package numfmt applies the number formats of a spreadsheet, such as #,##0.00 and yyyy-mm-dd.
//
// The result is what Excel shows, without the padding that aligns it. There are these exceptions:
//   - A date whose text depends on a language other than English, or on the reader's settings, is in ISO 8601.
//   - The General format gives every digit, whatever the width of the column.
//   - A fraction, and a number that its format hides, are shown in the General format.
//   - A negative number that only a colour marks gets a minus sign.
package numfmt

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxCode is the most characters that Excel allows in the code of a format.
const MaxCode = 255

// A Format is a parsed format code. The zero value is the General format.
type Format struct{ sections []section }

// Number formats a cell's number. is1904 says that dates count from 1904.
func (f Format) Number(text string, is1904 bool) (string, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "0123456789+-.eE") != "" {
		return "", fmt.Errorf("%.32q is not a number", text)
	}
	s := f.choose(value)
	digits := newDecimal(text, value)
	shown := ""
	switch {
	case s == nil:
	case s.isDate:
		return s.serialDate(value, is1904)
	default:
		shown, digits = s.number(digits)
	}
	shown = strings.TrimSpace(shown)
	if shown == "" {
		return general(text, value), nil
	}
	if value < 0 && !digits.isZero() && !f.marksNegative(s, value) {
		return "-" + shown, nil
	}
	return shown, nil
}

func general(text string, value float64) string {
	if value < 0 {
		return "-" + newDecimal(text, value).String()
	}
	return newDecimal(text, value).String()
}

// choose returns the section for a value, or nil.
func (f Format) choose(value float64) *section {
	for i := range f.sections {
		if f.sections[i].condition.accepts(value) {
			return &f.sections[i]
		}
	}
	return nil
}

// marksNegative reports whether a section has its own sign for a negative value, such as parentheses.
func (f Format) marksNegative(s *section, value float64) bool {
	isForNegatives := strings.HasPrefix(s.condition.operator, "<") && s.condition.operator != "<>" && s.condition.limit <= 0
	positive := f.choose(math.Abs(value))
	return isForNegatives && s.literals != "" && (positive == nil || positive.literals != s.literals)
}

// A condition selects a section. One without an operator accepts every value.
type condition struct {
	operator string
	limit    float64
}

func (c condition) accepts(value float64) bool {
	switch {
	case c.operator == "":
		return true
	case value < c.limit:
		return strings.Contains(c.operator, "<")
	case value > c.limit:
		return strings.Contains(c.operator, ">")
	}
	return strings.Contains(c.operator, "=")
}
