package health

import (
	"testing"
	"time"
)

func TestFailuresCountAsRepeatedUntilTheNextIsOverdue(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		times []time.Duration
		want  time.Duration
	}{
		"one":                      {[]time.Duration{0}, 0},
		"many at once":             {[]time.Duration{0, s / 100, s / 10, s / 5}, 0},
		"two":                      {[]time.Duration{0, s}, 0},
		"quick retries":            {[]time.Duration{0, 2 * s, 4 * s}, 5 * s},
		"a commit that fails late": {[]time.Duration{0, 60 * s, 120 * s}, 92 * s},
		"one more after an outage": {[]time.Duration{0, 2 * s, 4 * s, 64 * s}, 5 * s},
		"far apart":                {[]time.Duration{0, s, time.Hour}, 0},
	} {
		var failures recentFailures
		var got time.Duration
		start := time.Now()
		for _, at := range c.times {
			got = failures.add(start.Add(at))
		}
		if got != c.want {
			t.Errorf("%s: the next failure is overdue after %s, want %s", name, got, c.want)
		}
	}
}
