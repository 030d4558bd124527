package queue

import (
	"time"

	"github.com/sluice-engine/sluice/internal/units"
)

// earlier returns the earlier of two times. The zero time means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// alarmAt returns a channel that receives a value at the given time, or never if that is zero.
func alarmAt(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}

func formatAge(since, now time.Time) string {
	return units.FormatDuration(now.Sub(since).Truncate(time.Second))
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
