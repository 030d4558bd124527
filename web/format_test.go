package web

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
)

func TestFormats(t *testing.T) {
	for _, tc := range [][2]string{
		{formatNumber(999), "999"},
		{formatNumber(1234567), "1,234,567"},
		{formatNumber(-123456), "-123,456"},
		{formatCount(1000, "message"), "1,000 messages"},
		{formatSize(1536), "1.5 KB"},
		{formatMicros(1250_000), "1.2 s"},
		{formatMicros(42_500), "42 ms"},
		{formatRelative(-time.Millisecond), "just now"},
		{formatRelative(-90 * time.Second), "1 min ago"},
		{formatRelative(72 * time.Hour), "in 3 days"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %q, want %q", tc[0], tc[1])
		}
	}
}

func TestTimelineGroupsSteps(t *testing.T) {
	got := each(timeline(each([]record.Step{
		{Device: "a"}, {Device: "b"},
		{Attempt: 1, Device: "c"}, {Attempt: 1, Device: "d"}, {Attempt: 2, Device: "d"},
		{Outcome: record.Omitted}, {By: admin}, {By: admin}, {Attempt: 9, Device: "d"},
	}, func(s record.Step) event { return event{Step: s} })), func(e episode) string { return e.Kind + " " + strconv.Itoa(len(e.Steps)) })
	if want := []string{"ahead 2", "attempt 2", "attempt 1", "omitted 1", "operator 1", "operator 1", "attempt 1"}; !slices.Equal(got, want) {
		t.Errorf("the episodes are %q, want %q", got, want)
	}
}
