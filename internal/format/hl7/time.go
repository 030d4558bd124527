package hl7

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// timePattern matches HL7's DTM, and the older TS with its precision. Its groups are the digits, the fraction and the zone.
	timePattern = regexp.MustCompile(`^(\d{4}(?:\d\d){0,5})(\.\d+)?([-+]\d{4})?(?:\^[YLDHMS]?)?$`)
	// rfcPattern matches RFC 3339, also without its zone or its last parts. Its groups are the date, the time, the fraction and the zone.
	rfcPattern = regexp.MustCompile(`^(\d{4}(?:-\d\d){0,2})(?:[Tt ](\d\d(?::\d\d){0,2})(\.\d+)?([Zz]|[-+]\d\d:?\d\d)?)?$`)
)

const (
	digitsLayout = "20060102150405"
	dateDigits   = len("20060102")
)

// TimeToRFC3339 converts a timestamp. A year, a month or a day stays that, and a time gets its seconds.
// A time without a zone gets its offset in the given one, or none if that is nil.
func TimeToRFC3339(text string, zone *time.Location) (string, error) {
	match := timePattern.FindStringSubmatch(strings.TrimSpace(text))
	t, ok := parseDigits(match, zone)
	if !ok {
		return "", fmt.Errorf("%.40q is not an HL7 time, such as 20260304130500+0100", text)
	}
	digits, fraction, offset := match[1], match[2], match[3]
	if len(digits) <= dateDigits {
		return t.Format("2006-01-02"[:len(digits)*3/2-2]), nil
	}
	local := t.Format("2006-01-02T15:04:05") + fraction
	switch {
	case offset != "":
		return local + offset[:3] + ":" + offset[3:], nil
	case zone != nil:
		return local + t.Format("-07:00"), nil
	}
	return local, nil
}

// parseDigits checks a match of [timePattern].
func parseDigits(match []string, zone *time.Location) (time.Time, bool) {
	if match == nil || (match[2] != "" && len(match[1]) < len(digitsLayout)) {
		return time.Time{}, false
	}
	if _, err := time.Parse("-0700", match[3]); err != nil && match[3] != "" {
		return time.Time{}, false
	}
	if zone == nil || match[3] != "" || len(match[1]) <= dateDigits {
		zone = time.UTC
	}
	t, err := time.ParseInLocation(digitsLayout[:len(match[1])], match[1], zone)
	if err == nil && !strings.HasPrefix(t.Format(digitsLayout), match[1]) {
		// The clocks have skipped this time, so the sender's still has the old offset.
		_, offset := t.AddDate(0, 0, -1).Zone()
		return parseDigits(match, time.FixedZone("", offset))
	}
	return t, err == nil
}

// TimeFromRFC3339 is the reverse of [TimeToRFC3339]. HL7 has at most four digits of a fraction.
func TimeFromRFC3339(text string) (string, error) {
	invalid := fmt.Errorf("%.40q is not a date or a time, such as 2026-03-04T13:05:00+01:00", text)
	match := rfcPattern.FindStringSubmatch(text)
	if match == nil || (match[2] != "" && len(match[1]) < len(time.DateOnly)) {
		return "", invalid
	}
	digits := strings.NewReplacer("-", "", ":", "").Replace(match[1] + match[2])
	offset := strings.NewReplacer(":", "", "Z", "+0000", "z", "+0000").Replace(match[4])
	converted := digits + match[3][:min(len(match[3]), len(".0000"))] + offset
	if _, ok := parseDigits(timePattern.FindStringSubmatch(converted), nil); !ok {
		return "", invalid
	}
	return converted, nil
}
