package web

import (
	"slices"
	"strconv"
	"testing"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/route"
)

func TestTimelineGroupsSteps(t *testing.T) {
	got := route.Map(timeline(route.Map([]record.Step{
		{Device: "a"}, {Device: "b"},
		{Attempt: 1, Device: "c"}, {Attempt: 1, Device: "d"}, {Attempt: 2, Device: "d"},
		{Outcome: record.Omitted}, {By: admin}, {By: admin}, {Attempt: 9, Device: "d"},
	}, func(s record.Step) timelineStep { return timelineStep{Step: s} })),
		func(e stepGroup) string { return e.Kind + " " + strconv.Itoa(len(e.Steps)) })
	if want := []string{"ahead 2", "attempt 2", "attempt 1", "omitted 1", "operator 1", "operator 1", "attempt 1"}; !slices.Equal(got, want) {
		t.Errorf("the groups are %q, want %q", got, want)
	}
}
