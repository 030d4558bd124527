package engine_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// openNow is a window that opened in this minute and stays open for the given time from now.
func openNow(d time.Duration) string {
	now := time.Now().In(time.FixedZone("", 9*3600))
	length := (now.Sub(now.Truncate(time.Minute)) + d).Milliseconds()
	return fmt.Sprintf(`{cron: "%d %d * * *", for: %dms, zone: Asia/Tokyo}`, now.Minute(), now.Hour(), length)
}

// closedNow is a window that is half a day away.
func closedNow() string {
	return fmt.Sprintf(`{cron: "0 %d * * *", for: 1h}`, time.Now().UTC().Add(12*time.Hour).Hour())
}

func TestTheGapCountsMessagesInEveryModeOverAllLanes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	const n, gap = 12, 40 * time.Millisecond
	for _, mode := range []string{"regular", "batch", "synchronous"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(fmt.Sprintf("mode: %s, concurrency: 4, throttle: [{min_gap: 1h, window: %s}, {min_gap: %s}]",
				mode, closedNow(), gap), one))
			starts := make(chan time.Time, n)
			r.script("one", func(context.Context, *devices.Message) devices.Result {
				starts <- time.Now()
				return devices.Pass()
			})
			began := time.Now()
			r.send("", numbers(n)...)
			for i := range n {
				if took := (<-starts).Sub(began); took < time.Duration(i)*gap {
					t.Fatalf("message %d started after %s", i, took)
				}
			}
		})
	}
}

func TestTheGapSurvivesARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	const gap = 1500 * time.Millisecond
	r := newRig(t, channel(fmt.Sprint("throttle: [{min_gap: ", gap, "}]"), one))
	began := time.Now()
	r.send("", "1", "2")
	r.awaitCalls("one", 1)
	r.restart()
	r.awaitCalls("one", 2)
	if time.Since(began) < gap {
		t.Errorf("the second message started after %s", time.Since(began))
	}
}

func TestAQueueResumesWhenItsWindowCloses(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	for _, settings := range []string{"disabled: [%s]", "throttle: [{min_gap: 1h, window: %s}]", "mode: synchronous, disabled: [%s]"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			end := time.Now().Add(2 * time.Second)
			r := newRig(t, channel("empty_sleep: 1h, "+fmt.Sprintf(settings, openNow(2*time.Second+time.Millisecond)), one))
			r.send("", "1", "2", "3")
			r.awaitCalls("one", 2)
			if time.Now().Before(end) {
				t.Error("the messages did not wait for the window's end")
			}
			r.await(counts{Processed: 3})
		})
	}
}

func TestADisabledQueueTakesMessagesIn(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("disabled: true", one))
	enginetest.Enqueue(t, r.q, "", "by the API")
	r.send("", "by the source")
	r.awaitOwner("sluice")
	r.await(counts{Queued: 2})
	r.wantSeen("one")
	r.restart(channel("disabled: ["+closedNow()+"]", one))
	r.await(counts{Processed: 2})
}
