package schedule_test

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/schedule"
)

const day = 24 * time.Hour

func window(t *testing.T, expression string, length time.Duration) schedule.Window {
	t.Helper()
	return schedule.Window{Start: parse(t, expression, "Europe/Berlin"), For: length}
}

func TestWindowAt(t *testing.T) {
	office, night := window(t, "0 9 * * *", 8*time.Hour), window(t, "0 1 * * *", 3*time.Hour)
	for _, c := range []struct {
		window schedule.Window
		now    string
		open   bool
		change string
	}{
		{office, "2026-01-05T08:59:59.999+01:00", false, "2026-01-05T09:00:00+01:00"},
		{office, "2026-01-05T09:00:00+01:00", true, "2026-01-05T17:00:00+01:00"},
		{office, "2026-01-05T17:00:00+01:00", false, "2026-01-06T09:00:00+01:00"},
		{night, "2026-03-29T04:30:00+02:00", true, "2026-03-29T05:00:00+02:00"},
		{night, "2026-10-25T02:30:00+01:00", true, "2026-10-25T03:00:00+01:00"},
		{window(t, "* * * * *", 30*day), "2026-01-01T00:00:30Z", true, "2026-01-31T00:00:00Z"},
	} {
		if open, change := c.window.At(at(t, c.now)); open != c.open || !change.Equal(at(t, c.change)) {
			t.Errorf("at %s: got %t until %v, want %t until %s", c.now, open, change, c.open, c.change)
		}
	}
}

func TestOpenUntil(t *testing.T) {
	type windows = []schedule.Window
	morning := window(t, "0 9 * * *", 3*time.Hour)
	for name, c := range map[string]struct {
		windows windows
		open    bool
		until   string
	}{
		"none":           {nil, false, ""},
		"closed":         {windows{window(t, "0 11 * * *", time.Hour)}, false, ""},
		"a gap":          {windows{morning, window(t, "1 12 * * *", time.Hour)}, true, "2026-01-05T12:00:00+01:00"},
		"a run":          {windows{window(t, "30 12 * * *", time.Hour), window(t, "0 12 * * *", time.Hour), morning}, true, "2026-01-05T13:30:00+01:00"},
		"many openings":  {windows{window(t, "* 9-17 * * *", time.Minute)}, true, "2026-01-05T18:00:00+01:00"},
		"the week":       {windows{window(t, "0 0 * * MON-FRI", day)}, true, "2026-01-10T00:00:00+01:00"},
		"the longer day": {windows{window(t, "@daily", day)}, true, "2026-10-25T23:00:00+01:00"},
		"always":         {windows{window(t, "* * * * *", time.Minute)}, true, ""},
		"always, amply":  {windows{window(t, "* * * * *", 30*day)}, true, ""},
	} {
		if until, open := schedule.OpenUntil(at(t, "2026-01-05T10:00:00+01:00"), c.windows...); open != c.open || !until.Equal(at(t, c.until)) {
			t.Errorf("%s: got %t until %v, want %t until %q", name, open, until, c.open, c.until)
		}
	}
}
