package engine_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

func TestADelayedMessageReturnsAheadOfAStuckBacklogThatFillsTheWindow(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch {
		case string(m.Body()) != "late":
			return devices.Cancel(errors.New("503"))
		case !m.Woken:
			return devices.Delay(time.Now().Add(3 * time.Second))
		}
		return devices.Pass()
	})
	r.send("", "late")
	r.await(counts{Delayed: 1})
	// The last ones come one at a time, so that they fill the window completely.
	for part := range slices.Chunk(numbers(10_050), 1000) {
		r.send("", part...)
	}
	for _, body := range numbers(30) {
		r.send("", body)
	}
	r.await(counts{Processed: 1, Queued: 10_080})
}
