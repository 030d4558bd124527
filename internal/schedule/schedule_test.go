package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/schedule"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	if text == "" {
		return time.Time{}
	}
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return moment
}

func parse(t *testing.T, expression, zone string) schedule.Schedule {
	t.Helper()
	s, err := schedule.Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestNext(t *testing.T) {
	const berlin, newYork, lordHowe, havana = "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Havana"
	// Each of a case's moments is the next after the one before it.
	for name, c := range map[string]struct{ expression, zone, moments string }{
		"UTC by default":      {"@daily", "", "2026-01-01T00:00:00+01:00 2026-01-01T00:00:00Z 2026-01-02T00:00:00Z"},
		"within a second":     {"* * * * *", "", "2026-01-01T00:00:59.999Z 2026-01-01T00:01:00Z 2026-01-01T00:02:00Z"},
		"weekdays":            {" 0  9 * * mon-FRI ", berlin, "2026-01-02T09:00:00+01:00 2026-01-05T09:00:00+01:00"},
		"either day":          {"0 0 13 * FRI", "", "2026-01-08T00:00:00Z 2026-01-09T00:00:00Z 2026-01-13T00:00:00Z"},
		"leap days":           {"0 0 29 2 *", berlin, "2096-02-29T00:00:00+01:00 2104-02-29T00:00:00+01:00"},
		"a leap year's end":   {"0 12 * * *", berlin, "2040-12-30T12:00:00+01:00 2040-12-31T12:00:00+01:00 2041-01-01T12:00:00+01:00"},
		"an interval":         {"@every 5s", berlin, "2026-01-01T00:00:03.5Z 2026-01-01T00:00:05Z 2026-01-01T00:00:10Z"},
		"Berlin, spring":      {"30 2 * * *", berlin, "2026-03-28T02:30:00+01:00 2026-03-29T03:00:00+02:00 2026-03-30T02:30:00+02:00"},
		"several skipped":     {"0,30 2,3 * * *", berlin, "2026-03-29T01:00:00+01:00 2026-03-29T03:00:00+02:00 2026-03-29T03:30:00+02:00"},
		"Berlin, autumn":      {"30 2 * * *", berlin, "2026-10-25T00:00:00+02:00 2026-10-25T02:30:00+02:00 2026-10-26T02:30:00+01:00"},
		"from the repeat":     {"30 2 * * *", berlin, "2026-10-25T02:10:00+01:00 2026-10-26T02:30:00+01:00"},
		"hourly, spring":      {"30 * * * *", berlin, "2026-03-29T01:30:00+01:00 2026-03-29T03:30:00+02:00"},
		"hourly, autumn":      {"@hourly", berlin, "2026-10-25T02:00:00+02:00 2026-10-25T02:00:00+01:00 2026-10-25T03:00:00+01:00"},
		"New York, spring":    {"0 2 * * SUN", newYork, "2026-03-01T02:00:00-05:00 2026-03-08T03:00:00-04:00 2026-03-15T02:00:00-04:00"},
		"New York, autumn":    {"0 1,2 * * *", newYork, "2026-11-01T00:00:00-04:00 2026-11-01T01:00:00-04:00 2026-11-01T02:00:00-05:00"},
		"Lord Howe, spring":   {"15,45 2 * * *", lordHowe, "2026-10-04T01:00:00+10:30 2026-10-04T02:30:00+11:00 2026-10-04T02:45:00+11:00"},
		"Lord Howe, autumn":   {"45 1 * * *", lordHowe, "2026-04-05T01:00:00+11:00 2026-04-05T01:45:00+11:00 2026-04-06T01:45:00+10:30"},
		"no midnight":         {"@daily", havana, "2026-03-07T00:00:00-05:00 2026-03-08T01:00:00-04:00 2026-03-09T00:00:00-04:00"},
		"two midnights":       {"@daily", havana, "2026-10-31T00:00:00-04:00 2026-11-01T00:00:00-04:00 2026-11-02T00:00:00-05:00"},
		"back into yesterday": {"30 23 * * *", "America/Santiago", "2026-04-04T23:00:00-03:00 2026-04-04T23:30:00-03:00 2026-04-05T23:30:00-04:00"},
		"a skipped day":       {"0 9 * * *", "Pacific/Apia", "2011-12-29T09:00:00-10:00 2011-12-31T00:00:00+14:00 2011-12-31T09:00:00+14:00"},
	} {
		s, moments := parse(t, c.expression, c.zone), strings.Fields(c.moments)
		for i, want := range moments[1:] {
			if got := s.Next(at(t, moments[i])); !got.Equal(at(t, want)) {
				t.Errorf("%s: after %s got %v, want %s", name, moments[i], got, want)
			}
		}
	}
}

func TestTheZeroScheduleNeverFires(t *testing.T) {
	now := at(t, "2026-01-01T00:00:00Z")
	open, change := schedule.Window{For: time.Hour}.At(now)
	if next := (schedule.Schedule{}).Next(now); !next.IsZero() || open || !change.IsZero() {
		t.Errorf("it fires at %v, and its window gives %t, %v", next, open, change)
	}
}
