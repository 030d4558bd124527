package units

import (
	"errors"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

type durationUnit struct {
	name   string
	length time.Duration
}

// durationUnits returns the units, longest first.
func durationUnits() []durationUnit {
	return []durationUnit{
		{"d", 24 * time.Hour}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second},
		{"ms", time.Millisecond}, {"us", time.Microsecond}, {"ns", time.Nanosecond},
	}
}

var (
	errDuration     = errors.New("write a number and a unit (ms, s, m, h or d), such as 250ms, 5s or 1h30m")
	errDurationUnit = errors.New("add a unit: ms, s, m, h or d")
)

// ParseDuration reads a duration such as 250ms, 1.5s, 30d or 1h30m. A day is
// 24 hours, and only 0 needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "-") {
		return 0, errNegative
	}
	if number, rest := cutNumber(text); number != nil && rest == "" && number.Sign() == 0 {
		return 0, nil
	}
	units := durationUnits()
	total := new(big.Rat)
	for {
		number, rest := cutNumber(text)
		if number == nil {
			return 0, errDuration
		}
		if rest == "" {
			return 0, errDurationUnit
		}
		text = strings.TrimLeftFunc(rest, unicode.IsLetter)
		name := strings.Replace(rest[:len(rest)-len(text)], "µ", "u", 1)
		i := slices.IndexFunc(units, func(u durationUnit) bool { return u.name == name })
		if i < 0 {
			return 0, errDuration
		}
		total.Add(total, number.Mul(number, big.NewRat(int64(units[i].length), 1)))
		if text == "" {
			nanoseconds, err := floorToInt64(total)
			return time.Duration(nanoseconds), err
		}
	}
}

// FormatDuration writes d exactly, without its zero parts: 1h30m, 30d, 0s.
// ParseDuration can read the result unless d is negative.
func FormatDuration(d time.Duration) string {
	if d == 0 {
		return "0s"
	}
	var out strings.Builder
	if d < 0 {
		out.WriteByte('-')
	}
	d = d.Abs()
	for _, unit := range durationUnits() {
		if count := d / unit.length; count > 0 {
			out.WriteString(strconv.FormatInt(int64(count), 10) + unit.name)
			d %= unit.length
		}
	}
	return out.String()
}
