// Package humanize formats numbers, sizes, times and errors for people to read.
package humanize

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Number groups the digits of a count: 1,234,567.
func Number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count returns a number with its noun, such as "2 messages". The plural adds an s.
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Size formats a number of bytes in B, KB or MB.
func Size(bytes int32) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/(1<<20))
}

// Micros formats a duration that is given in microseconds.
func Micros(micros int64) string {
	switch {
	case micros < 100:
		return "<0.1 ms"
	case micros < 10_000:
		return fmt.Sprintf("%.1f ms", float64(micros)/1e3)
	case micros < 1_000_000:
		return fmt.Sprintf("%d ms", micros/1000)
	}
	return fmt.Sprintf("%.1f s", float64(micros)/1e6)
}

// Relative formats a distance from now, such as "in 3 days". A negative one is in the past.
func Relative(ahead time.Duration) string {
	var span string
	switch d := ahead.Abs(); {
	case d < time.Second:
		return "just now"
	case d < time.Minute:
		span = fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		span = fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		span = fmt.Sprintf("%d h", d/time.Hour)
	default:
		span = fmt.Sprintf("%d days", d/(24*time.Hour))
	}
	if ahead > 0 {
		return "in " + span
	}
	return span + " ago"
}

// Exact formats a time in UTC, to the millisecond.
func Exact(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000 UTC") }

// Sentence adds a capital letter and a full stop to the text of an error.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

// Figure formats a number with at most three significant digits: 0.25, 12.5, 1.2k.
func Figure(v float64) string {
	suffix := ""
	for _, larger := range []string{"k", "M", "G"} {
		if v >= 999.5 {
			v /= 1000
			suffix = larger
		}
	}
	if v > 0 && v < 0.01 {
		return "<0.01"
	}
	if v < 1 {
		v = math.Round(v*100) / 100
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + suffix
}

// Rate formats a number of messages a second.
func Rate(perSecond float64) string { return Figure(perSecond) + "/s" }

// Seconds formats a duration that is given in seconds, in the unit that suits it.
func Seconds(s float64) string {
	switch {
	case s < 1:
		return Figure(s*1000) + " ms"
	case s < 600:
		return Figure(s) + " s"
	case s < 36000:
		return Figure(s/60) + " min"
	}
	return Figure(s/3600) + " h"
}
