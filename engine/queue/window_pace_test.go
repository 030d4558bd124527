package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

func TestAPaceSpacesOnlyItsOwnMessages(t *testing.T) {
	pace := record.Pace{Job: 1, Gap: time.Second}
	w := newWindow(limits{maxEntries: 100, perKey: 10, maxRunningBytes: 1 << 20})
	w.advance(messages.Page{Through: 6, Refs: []record.Ref{
		{ID: 1, Key: "a", Pace: pace}, {ID: 2, Key: "b", Pace: pace}, {ID: 3, Key: "a", Pace: pace},
		{ID: 4, Key: "b"}, {ID: 5, Key: "c"}, {ID: 6, Key: "d", Pace: record.Pace{Job: 2, Gap: time.Hour}},
	}})
	now := time.Unix(1000, 0)
	for _, want := range [][]int64{{1, 5, 6}, {2, 4}, {3}} {
		var got []int64
		for taken := w.take(now, 1, 0); taken != nil; taken = w.take(now, 1, 0) {
			got = append(got, taken[0].ID)
			w.finish(taken, nil, nil)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("at %v the window gave %v, want %v", now, got, want)
		}
		now = now.Add(pace.Gap)
		if alarm := w.nextAlarm(); len(w.entries) > 0 && !alarm.Equal(now) {
			t.Fatalf("the next alarm is at %v, want %v", alarm, now)
		}
	}
}
