package queue

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
)

func hour(h int) time.Time { return time.Date(2030, 1, 7, h, 0, 0, 0, time.UTC) }

func daily(start, hours int) config.Window {
	return config.Window{Cron: "0 " + strconv.Itoa(start) + " * * *", For: time.Duration(hours) * time.Hour, Zone: "UTC"}
}

func TestAQueueIsDisabledUntilItsOverlappingWindowsEnd(t *testing.T) {
	q := newTestQueue(t, config.Queue{Disabled: config.Disabled{Windows: []config.Window{daily(2, 2), daily(3, 3)}}})
	// The last time is earlier than the one before it, as after a correction of the clock.
	for _, h := range []int{1, 2, 5, 6, 3} {
		until, disabled := q.Disabled(hour(h))
		if want := h >= 2 && h < 6; disabled != want || (disabled && !until.Equal(hour(6))) {
			t.Errorf("at %d:00 disabled is %t, until %v", h, disabled, until)
		}
	}
}

func TestAQueueThatIsAlwaysDisabledHasNoEnd(t *testing.T) {
	until, disabled := newTestQueue(t, config.Queue{Disabled: config.Disabled{Always: true}}).Disabled(hour(1))
	if !disabled || !until.IsZero() {
		t.Errorf("disabled is %t, until %v", disabled, until)
	}
}

func TestTheFirstThrottleRuleThatAppliesGivesTheGap(t *testing.T) {
	q := newTestQueue(t, config.Queue{Throttle: []config.Throttle{
		{MinGap: time.Minute, Window: new(daily(9, 8))},
		{MinGap: time.Second},
	}})
	for _, c := range []struct {
		at, until int
		gap       time.Duration
	}{
		{at: 8, until: 9, gap: time.Second},
		{at: 9, until: 17, gap: time.Minute},
		{at: 17, until: 24 + 9, gap: time.Second},
	} {
		if p := q.timetable.at(hour(c.at)); p.gap != c.gap || !p.until.Equal(hour(c.until)) {
			t.Errorf("at %d:00 the gap is %v until %v", c.at, p.gap, p.until)
		}
	}
}

func TestAnInvalidWindowIsAnError(t *testing.T) {
	settings := config.Queue{Throttle: []config.Throttle{{Window: &config.Window{Cron: "sometimes", For: time.Hour}}}}
	if _, err := newTimetable(settings); err == nil {
		t.Error("there is no error")
	}
}
