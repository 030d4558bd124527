package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime parses a time, which is in UTC unless it has an offset, or a duration, which means that
// long ago. Empty text gives the zero time. name is the setting's name, for the error.
func ParseTime(name, text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := ParseDuration(text); err == nil {
		return time.Now().Add(-ago).Truncate(time.Second), nil
	}
	written := strings.TrimSuffix(strings.ToUpper(text), " UTC")
	written = strings.Replace(written, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, written); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is a time such as 2026-03-01 14:30 or 2026-03-01T14:30:00Z, or an age such as 15m or 2d, not %.64q", name, text)
}
