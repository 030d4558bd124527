package health

import (
	"testing"
	"time"
)

func TestWhichAbandonedCallsAreAnOutage(t *testing.T) {
	// A call is its start and its end, in seconds since the device's last answer.
	type call [2]float64
	for name, c := range map[string]struct {
		calls []call
		want  bool
	}{
		"two in turn":           {[]call{{0, 2}, {2, 4}}, false},
		"three in turn":         {[]call{{0, 2}, {2, 4}, {4, 6}}, true},
		"three at once":         {[]call{{0, 2}, {0, 2}, {0, 2}}, false},
		"an impatient sender":   {[]call{{0, 0.5}, {1, 1.5}, {2, 2.5}, {3, 3.5}}, false},
		"one that hung":         {[]call{{0, 20}}, true},
		"while others answered": {[]call{{-20, 1}}, false},
	} {
		at := func(seconds float64) time.Time { return time.UnixMilli(int64(1000 * seconds)) }
		abandoned := abandonedCalls{changedAt: at(0)}
		var got bool
		for _, call := range c.calls {
			got = abandoned.add(at(call[0]), at(call[1]))
		}
		if got != c.want {
			t.Errorf("%s: the outage is %v", name, got)
		}
	}
}
