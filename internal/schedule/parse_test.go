package schedule_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/schedule"
)

func TestRefusalsSayWhatToWrite(t *testing.T) {
	for _, c := range []struct{ expression, zone, want string }{
		{"", "", "found 0"},
		{"0 0 2 * * *", "", "found 6"},
		{"TZ=UTC", "", "zone: Europe/Berlin"},
		{"CRON_TZ=Asia/Tokyo 0 9 * * *", "", "zone: Europe/Berlin"},
		{"0 0 30 2 *", "", "never fires"},
		{"0 0 31 4,6 *", "", "never fires"},
		{"0 0 * * 7", "", "0 or SUN"},
		{"0 0 * * 0-7", "", "0 or SUN"},
		{"0 0 * * 1-7", "", "write 1-6,0"},
		{"0 22-6 * * *", "", "write 22-23,0-6"},
		{"0 0 * * SAT-MON", "", "write 6,0-1"},
		{"60 * * * *", "", "0 to 59"},
		{", * * * *", "", "the minute"},
		{"*-5 * * * *", "", "the minute"},
		{"*/0 * * * *", "", "step from 1 to 60"},
		{"*/90 * * * *", "", "step from 1 to 60"},
		{"0 0 L * *", "", "1 to 31"},
		{"0 0 1 JANUARY *", "", "JAN to DEC"},
		{"@reboot", "", "@daily"},
		{"@every", "", "whole seconds"},
		{"@every 0s", "", "whole seconds"},
		{"@every 1500ms", "", "whole seconds"},
		{"@daily", "Local", "Europe/Berlin"},
		{"@daily", "localtime", "Europe/Berlin"},
		{"@daily", "Europe/Atlantis", "unknown time zone"},
	} {
		if _, err := schedule.Parse(c.expression, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %q: got %v, want an error with %q", c.expression, c.zone, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"TZ=UTC", "*/5 9-17 1,15 jan-jun MON", "0 0 29 2 ?", "@every 1d", "@weekly"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		now := at(t, "2026-03-29T00:59:30Z")
		if s, err := schedule.Parse(expression, "Europe/Berlin"); err == nil && !s.Next(now).After(now) {
			t.Errorf("%q was accepted, and next fires at %v", expression, s.Next(now))
		}
	})
}
