package numfmt

import (
	"slices"
	"strconv"
	"strings"
)

// finishNumber finds the scale and the grouping, and removes the commas that set them.
func (s *section) finishNumber() {
	var kept []token
	for i, t := range s.tokens {
		followsDigit := len(kept) > 0 && kept[len(kept)-1].kind == digit
		switch {
		case t.kind == comma && followsDigit && i+1 < len(s.tokens) && s.tokens[i+1].kind == digit:
			s.grouped = true
			continue
		case t.kind == comma && followsDigit:
			s.scale -= 3
			continue
		case t.kind == percent:
			s.scale += 2
		case t.kind == slash && followsDigit && startsWithDenominator(s.tokens[i+1:]):
			// Without tokens, the value is shown in the General format.
			s.tokens = nil
			return
		}
		kept = append(kept, t)
	}
	s.tokens = kept
}

func startsWithDenominator(tokens []token) bool {
	return len(tokens) > 0 && strings.IndexAny(tokens[0].text, "0123456789#?") == 0
}

// number returns the text without a sign, and the value that it shows.
func (s *section) number(d decimal) (string, decimal) {
	d.point += s.scale
	if s.has(wholeValue) || !s.has(digit) {
		var text strings.Builder
		for _, t := range s.tokens {
			if t.kind == wholeValue {
				t.text = d.String()
			}
			text.WriteString(t.text)
		}
		return text.String(), d
	}
	if i := indexOf(s.tokens, exponent); i >= 0 {
		return scientific(s.tokens[:i], s.tokens[i], s.tokens[i+1:], d), d
	}
	before, after := splitAtPoint(s.tokens)
	d = d.round(countDigits(after))
	integer, fraction := d.split()
	return fillInteger(before, integer, s.grouped) + fillFraction(after, fraction), d
}

func scientific(mantissa []token, marker token, powerTokens []token, d decimal) string {
	before, after := splitAtPoint(mantissa)
	// With several digits before the point, the power is a multiple of their number.
	step := max(countDigits(before), 1)
	powerOf := func(d decimal) int {
		if d.isZero() {
			return 0
		}
		first := d.point - 1
		return first - (first%step+step)%step
	}
	d = d.round(countDigits(after) - powerOf(d))
	power := powerOf(d)
	d.point -= power
	integer, fraction := d.split()
	sign := strings.TrimSuffix(marker.text[1:], "-")
	if power < 0 {
		sign = "-"
		power = -power
	}
	text := fillInteger(before, integer, false) + fillFraction(after, fraction)
	return text + marker.text[:1] + sign + fillInteger(powerTokens, strconv.Itoa(power), false)
}

// splitAtPoint returns the tokens before the decimal point, and the rest.
func splitAtPoint(tokens []token) (before, after []token) {
	i := indexOf(tokens, point)
	if i < 0 {
		return tokens, nil
	}
	return tokens[:i], tokens[i:]
}

func countDigits(tokens []token) (count int) {
	for _, t := range tokens {
		if t.kind == digit {
			count++
		}
	}
	return count
}

// fillInteger puts digits in the placeholders. The first placeholder takes all digits that have no other.
func fillInteger(tokens []token, digits string, grouped bool) string {
	placeholders := countDigits(tokens)
	if i := slices.Index(tokens, token{digit, "0"}); i >= 0 {
		digits = strings.Repeat("0", max(countDigits(tokens[i:])-len(digits), 0)) + digits
	}
	var text strings.Builder
	for _, t := range tokens {
		if t.kind != digit {
			text.WriteString(t.text)
			continue
		}
		placeholders--
		for len(digits) > placeholders {
			text.WriteByte(digits[0])
			digits = digits[1:]
			if grouped && digits != "" && len(digits)%3 == 0 {
				text.WriteByte(',')
			}
		}
	}
	// Digits are left only if there is no placeholder, as in .00.
	return text.String() + digits
}

func fillFraction(tokens []token, digits string) string {
	var text strings.Builder
	for _, t := range tokens {
		switch {
		case t.kind == digit && digits != "":
			text.WriteByte(digits[0])
			digits = digits[1:]
		case t.kind != digit || t.text == "0":
			text.WriteString(t.text)
		}
	}
	return text.String()
}
