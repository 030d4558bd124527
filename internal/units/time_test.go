package units_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/units"
)

func TestParseTimeRange(t *testing.T) {
	// This is a Wednesday, 14:00:30.5 in UTC.
	now := time.Date(2026, 3, 4, 15, 0, 30, 5e8, time.FixedZone("", 3600))
	show := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return strings.TrimPrefix(at.UTC().Format("2006-01-02 15:04:05.999"), "2026-")
	}
	for typed, want := range map[string]string{
		"|":                                "|",
		"5 min|now":                        "03-04 13:55:30|03-04 14:00:30.5",
		"2\u00a0h ago |just now":           "03-04 12:00:30|03-04 14:00:30.5",
		"3 days ago|1 Hour 30 minutes":     "03-01 14:00:30|03-04 12:30:30",
		"1h30m|20 s":                       "03-04 12:30:30|03-04 14:00:10",
		"1.5d|500ms":                       "03-03 02:00:30|03-04 14:00:30",
		"13:42|":                           "03-04 13:42:00|",
		"9:05|14:30":                       "03-04 09:05:00|03-04 14:30:00",
		"23:00|01:00":                      "03-03 23:00:00|03-04 01:00:00",
		"15:00|16:00":                      "03-03 15:00:00|03-03 16:00:00",
		"2d|13:00":                         "03-02 14:00:30|03-04 13:00:00",
		"13:42|13:42":                      "03-04 13:42:00|03-04 13:43:00",
		"13:42:07 UTC|14:50+01:00":         "03-04 13:42:07|03-04 13:50:00",
		"2026-03-01 09:00|17:00":           "03-01 09:00:00|03-01 17:00:00",
		"09:00|2026-03-01 17:00":           "03-01 09:00:00|03-01 17:00:00",
		"09:00|9999-01-01":                 "03-04 09:00:00|9999-01-01 00:00:00",
		"2026-03-01|2026-03-01":            "03-01 00:00:00|03-02 00:00:00",
		"2026-03-01|2026-03-02":            "03-01 00:00:00|03-02 00:00:00",
		"Mon 18:00 UTC|Tue 06:00":          "03-02 18:00:00|03-03 06:00:00",
		"Wed 18:00 UTC|":                   "02-25 18:00:00|",
		"Mon 29 Dec 18:00 UTC|":            "2025-12-29 18:00:00|",
		"2026-03-01 15:30:00 +0100|":       "03-01 14:30:00|",
		"2026-03-01t14:30z|":               "03-01 14:30:00|",
		"|2026-03-01 15:30:00.25+01":       "|03-01 14:30:00.25",
		"14:00:00.120 UTC|14:00:00.120":    "03-04 14:00:00.12|03-04 14:00:00.121",
		"2026-03-01 14:30:00.123 UTC|2 d ": "03-01 14:30:00.123|03-02 14:00:30",
	} {
		since, until, _ := strings.Cut(typed, "|")
		from, to, err := units.ParseTimeRange(since, until, now)
		if got := show(from) + "|" + show(to); got != want || err != nil {
			t.Errorf("%q gives %s and %v, want %s", typed, got, err, want)
		}
	}
	for _, typed := range []string{"5", "1 month", "25:00", "01/02/2026", "2026-02-30", "13:42 CET", "-5 min", "in 5 min", "Mon"} {
		_, _, err := units.ParseTimeRange("", typed, now)
		if err == nil || !strings.Contains(err.Error(), `"until"`) || !strings.Contains(err.Error(), typed) {
			t.Errorf("%q gives the error %v", typed, err)
		}
	}
}
