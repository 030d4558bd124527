package web

import (
	"fmt"
	"math"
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

// formatID gives no text for 0, which nothing has as its id.
func formatID(id int64) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}

// formatFigure gives a number in three digits at most: 0.25, 12.5, 1.2k.
func formatFigure(v float64) string {
	suffix := ""
	for _, larger := range []string{"k", "M", "G"} {
		if v >= 999.5 {
			v, suffix = v/1000, larger
		}
	}
	if v > 0 && v < 0.01 {
		return "<0.01"
	} else if v < 1 {
		v = math.Round(v*100) / 100
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + suffix
}

func formatRate(perSecond float64) string { return formatFigure(perSecond) + "/s" }

func formatSeconds(s float64) string {
	switch {
	case s < 1:
		return formatFigure(s*1000) + " ms"
	case s < 600:
		return formatFigure(s) + " s"
	case s < 36000:
		return formatFigure(s/60) + " min"
	}
	return formatFigure(s/3600) + " h"
}
