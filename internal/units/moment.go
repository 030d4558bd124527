package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseMoment reads the setting with the given name: a time, which is in UTC
// unless it says otherwise, or how long ago that was. No text is the zero time.
func ParseMoment(name, text string) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	if ago, err := ParseDuration(text); err == nil {
		return time.Now().Add(-ago).Truncate(time.Second), nil
	}
	written := strings.Replace(strings.TrimSuffix(strings.ToUpper(text), " UTC"), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, written); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is a time such as 2026-03-01 14:30 or 2026-03-01T14:30:00Z, or an age such as 15m or 2d, not %.64q", name, text)
}
