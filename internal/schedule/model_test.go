package schedule_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

// values are the values that a field allows. An empty list means *.
type values []int

func (v values) allow(n int) bool { return len(v) == 0 || slices.Contains(v, n) }

func (v values) String() string {
	if len(v) == 0 {
		return "*"
	}
	var items []string
	for _, n := range v {
		items = append(items, strconv.Itoa(n))
	}
	return strings.Join(items, ",")
}

// A model is a slow, simple scheduler that reads the clock every minute.
type model struct {
	minutes, hours, weekdays values
	zone                     *time.Location
}

func (m model) matches(wall time.Time) bool {
	return m.minutes.allow(wall.Minute()) && m.hours.allow(wall.Hour()) && m.weekdays.allow(int(wall.Weekday()))
}

func (m model) reading(t time.Time) time.Time {
	t = t.In(m.zone)
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
}

// firings fires for each matching clock time that is reached or skipped for the
// first time. If the hour is *, it fires whenever the clock shows a matching time.
func (m model) firings(from, to time.Time) (moments []time.Time) {
	reached := m.reading(from)
	for now := from.Add(time.Minute); now.Before(to); now = now.Add(time.Minute) {
		wall, fires := m.reading(now), false
		for reached.Before(wall) {
			reached = reached.Add(time.Minute)
			fires = fires || m.matches(reached)
		}
		if len(m.hours) == 0 {
			fires = m.matches(wall)
		}
		if fires {
			moments = append(moments, now)
		}
	}
	return moments
}

func TestSchedulesAndWindowsAgreeWithTheModelAroundClockChanges(t *testing.T) {
	zones := []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Havana", "America/Santiago"}
	proptest.Check(t, func(t *rapid.T) {
		some := func(label string, from ...int) values {
			return rapid.SliceOfN(rapid.SampledFrom(from), 0, 3).Draw(t, label)
		}
		m := model{minutes: some("minutes", 0, 1, 15, 30, 45, 59), hours: some("hours", 2, 1, 0, 23, 3, 12), weekdays: some("weekdays", 0, 6, 1)}
		zone := rapid.SampledFrom(zones).Draw(t, "zone")
		s, err := schedule.Parse(m.minutes.String()+" "+m.hours.String()+" * * "+m.weekdays.String(), zone)
		if err != nil {
			t.Fatal(err)
		}
		if m.zone, err = time.LoadLocation(zone); err != nil {
			t.Fatal(err)
		}
		month := rapid.SampledFrom([]time.Month{time.February, time.July}).Draw(t, "month")
		_, jump := time.Date(rapid.IntRange(2024, 2045).Draw(t, "year"), month, 1, 0, 0, 0, 0, m.zone).ZoneBounds()
		firings := m.firings(jump.Add(-3*day), jump.Add(9*day))
		w := schedule.Window{Start: s, For: time.Duration(rapid.IntRange(1, 48*60).Draw(t, "minutes open")) * time.Minute}

		for offset := -3 * time.Hour; offset <= 3*time.Hour; offset += 450 * time.Second {
			now := jump.Add(offset)
			i := slices.IndexFunc(firings, now.Before)
			if got := s.Next(now); !got.Equal(firings[i]) {
				t.Fatalf("after %v: got %v, want %v", now, got, firings[i])
			}
			wantOpen, wantChange := false, firings[i]
			if i > 0 && firings[i-1].Add(w.For).After(now) {
				wantOpen, wantChange = true, firings[i-1].Add(w.For)
			}
			if open, change := w.At(now); open != wantOpen || !change.Equal(wantChange) {
				t.Fatalf("at %v: got %t until %v, want %t until %v", now, open, change, wantOpen, wantChange)
			}
		}
	})
}
