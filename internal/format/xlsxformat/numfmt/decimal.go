package numfmt

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// significantDigits is the precision that Excel shows.
const significantDigits = 15

// A decimal is a number without its sign. It is rounded as text, so that 1.005 gives 1.01 as it does in Excel.
type decimal struct {
	// digits has no zeros at either end, so it is empty for 0.
	digits string
	// point is how many digits are before the decimal point. It may be negative, or beyond the digits.
	point int
}

// newDecimal keeps all digits of an integer that is written out, because it may be a long id from another program.
func newDecimal(text string, value float64) decimal {
	text = strings.TrimLeft(text, "+-0")
	if !strings.ContainsAny(text, ".eE") {
		return decimal{strings.TrimRight(text, "0"), len(text)}
	}
	// The shortest text that gives the same value has at most 17 digits.
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(math.Abs(value), 'e', -1, 64), "e")
	exponent, _ := strconv.Atoi(power)
	d := decimal{strings.TrimRight(strings.Replace(mantissa, ".", "", 1), "0"), exponent + 1}
	return d.round(significantDigits - d.point)
}

func (d decimal) isZero() bool { return d.digits == "" }

// round rounds half up to a number of decimal places.
func (d decimal) round(places int) decimal {
	keep := d.point + places
	switch {
	case keep >= len(d.digits):
		return d
	case keep < 0:
		return decimal{}
	case d.digits[keep] < '5':
		return decimal{strings.TrimRight(d.digits[:keep], "0"), d.point}
	}
	digits := []byte(strings.TrimRight(d.digits[:keep], "9"))
	if len(digits) == 0 {
		return decimal{"1", d.point + 1}
	}
	digits[len(digits)-1]++
	return decimal{string(digits), d.point}
}

// split returns the digits before and after the point. Both are empty for 0.
func (d decimal) split() (integer, fraction string) {
	switch {
	case d.isZero():
		return "", ""
	case d.point <= 0:
		return "", strings.Repeat("0", -d.point) + d.digits
	case d.point >= len(d.digits):
		return d.digits + strings.Repeat("0", d.point-len(d.digits)), ""
	}
	return d.digits[:d.point], d.digits[d.point:]
}

// String returns the General format. It has an exponent only in place of more than 20 zeros.
func (d decimal) String() string {
	const maxZeros = 20
	if d.isZero() {
		return "0"
	}
	if d.point < -maxZeros || d.point > len(d.digits)+maxZeros {
		return fmt.Sprintf("%sE%+d", decimal{d.digits, 1}, d.point-1)
	}
	integer, fraction := d.split()
	switch {
	case fraction == "":
		return integer
	case integer == "":
		return "0." + fraction
	}
	return integer + "." + fraction
}
