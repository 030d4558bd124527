package web

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// formatNumber groups the digits of a count: 1,234,567.
func formatNumber(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// formatCount gives a number with its noun, whose plural ends in s.
func formatCount(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatNumber(n) + " " + noun
}

func formatSize(bytes int32) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/(1<<20))
}

func formatMicros(micros int64) string {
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

// formatRelative words a time that is ahead of now, or past if ahead is negative.
func formatRelative(ahead time.Duration) string {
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

func formatExact(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000 UTC") }

// sentence gives an error's text a capital and a full stop.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
